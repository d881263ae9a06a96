//go:build linux

package rescue

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

const (
	stateFormat = 1
	stateName   = "state.json"
	// staging holds new files until they are in place.
	staging = home + "/staging"
)

// state is what one run leaves for the next. It is a stored format.
type state struct {
	Format int `json:"format"`
	// Work has begun, and has not ended.
	Work *work `json:"work,omitempty"`
	// Restored has put its data in place, but the API's objects are still to be tidied.
	Restored *work `json:"restored,omitempty"`
	// Stopped has taken the machine out of the control plane.
	Stopped *work `json:"stopped,omitempty"`
}

// work is a round's changes to the machine, in the order of its fields. It is complete in itself, so that the next run
// can finish it whatever the machine looks like by then.
type work struct {
	Remedy remedy `json:"remedy"`
	Node   string `json:"node"`
	// Dir takes what is moved aside, each under its own path.
	Dir string `json:"dir"`

	// Park lists manifests that are moved aside before their pods are killed, so that not even a reboot starts them.
	Park []string `json:"park,omitempty"`
	// Kill names the static pods that end, with the kubelet stopped.
	Kill []podName `json:"kill,omitempty"`
	// Committed means that there is no way back.
	Committed bool     `json:"committed,omitempty"`
	Aside     []string `json:"aside,omitempty"`
	// Cleared means that all of those have moved, so what is at their paths now is new.
	Cleared bool `json:"cleared,omitempty"`
	// MoveIn moves directories into place, and Place copies files there.
	MoveIn []transfer `json:"moveIn,omitempty"`
	Place  []transfer `json:"place,omitempty"`

	// Snapshot is the checksum of the file that is restored, if any, and Peers are the members that were left out.
	Snapshot string `json:"snapshot,omitempty"`
	Peers    []peer `json:"peers,omitempty"`
	// Announcement is what a stopped machine tells the others.
	Announcement announcement `json:"announcement,omitzero"`
}

type podName struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
}

type transfer struct {
	From string `json:"from"`
	To   string `json:"to"`
}

// aside is where a path goes.
func (w *work) aside(path string) string { return filepath.Join(w.Dir, path) }

// holds reports that a stopped machine is still as the stop left it: not removed, and not joined again.
func (a announcement) holds() bool {
	return modified(a.Until) == a.Modified && a.Modified != 0 && !exists(kubeadm.ManifestPath(kubeadm.APIServer)) &&
		!exists(kubeadm.ManifestPath(kubeadm.Etcd))
}

// modified is zero for a file that is missing.
func modified(path string) int64 {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return info.ModTime().UnixNano()
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func readState(dir string) (s state, err error) {
	name := filepath.Join(dir, stateName)
	text, err := os.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return s, nil
	} else if err == nil {
		err = json.Unmarshal(text, &s)
	}
	if err == nil && s.Format != stateFormat {
		err = fmt.Errorf("it has format %d, which needs a newer cpjoin", s.Format)
	}
	if err != nil {
		return s, fmt.Errorf("reading %s, which an earlier rescue has left: %w", name, err)
	}
	return s, nil
}

func (s state) save(dir string) error {
	name := filepath.Join(dir, stateName)
	s.Format = stateFormat
	text, err := json.MarshalIndent(s, "", "  ")
	if err := errors.Join(err, os.MkdirAll(dir, 0o700)); err != nil {
		return err
	}
	if err := errors.Join(os.WriteFile(name+".new", text, 0o600), flush(name+".new")); err != nil {
		return err
	}
	return errors.Join(os.Rename(name+".new", name), flush(dir))
}
