package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/rand"
)

// snapshotFlags are shared by the commands that change etcd.
type snapshotFlags struct {
	dir  string
	skip bool
}

func (f *snapshotFlags) addTo(flags *pflag.FlagSet) {
	flags.StringVar(&f.dir, "snapshot-dir", "",
		"Where to save the etcd snapshot, which holds the cluster's Secrets (default ~/.kube/cpjoin/snapshots)")
	flags.BoolVar(&f.skip, "no-snapshot", false, "Change etcd without saving a snapshot first")
}

// path returns a name for a new snapshot, or "" if none is wanted.
func (f *snapshotFlags) path() (string, error) {
	dir := f.dir
	switch {
	case f.skip && dir != "":
		return "", errors.New("--no-snapshot and --snapshot-dir contradict each other; pass only one")
	case f.skip:
		return "", nil
	case dir == "":
		home, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("there is no default place for the etcd snapshot, so pass --snapshot-dir: %w", err)
		}
		dir = filepath.Join(home, ".kube", "cpjoin", "snapshots")
	}
	if f.dir != "" {
		if err := writable(dir); err != nil {
			return "", fmt.Errorf("--snapshot-dir: no snapshot can be saved in %s: %w", dir, err)
		}
	}
	return filepath.Abs(filepath.Join(dir,
		fmt.Sprintf("etcd-%s-%s.db", time.Now().UTC().Format("20060102T150405Z"), rand.String(4))))
}

// writable fails unless a file can be made in dir.
// It tries the nearest directory that exists, so that a dry run makes none.
func writable(dir string) error {
	probe, err := os.CreateTemp(dir, ".cpjoin-")
	if parent := filepath.Dir(dir); errors.Is(err, fs.ErrNotExist) && parent != dir {
		if _, missing := os.Stat(dir); missing != nil {
			return writable(parent)
		}
	}
	if err != nil {
		return err
	}
	return errors.Join(probe.Close(), os.Remove(probe.Name()))
}
