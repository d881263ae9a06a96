package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/pflag"

	"github.com/cpjoin/cpjoin/pkg/snapshot"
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
func (f *snapshotFlags) path(env *environment) (_ string, err error) {
	dir := f.dir
	switch {
	case f.skip && dir != "":
		return "", errors.New("--no-snapshot and --snapshot-dir contradict each other; pass only one")
	case f.skip:
		return "", nil
	case dir == "":
		if dir, err = defaultSnapshotDir(); err != nil {
			return "", err
		}
	}
	if f.dir != "" {
		if err := writable(dir); err != nil {
			return "", fmt.Errorf("--snapshot-dir: no snapshot can be saved in %s: %w", dir, err)
		}
	}
	server := ""
	if config, err := env.kube.ToRESTConfig(); err == nil { // a bad kubeconfig is reported as it is used
		server = config.Host
	}
	return filepath.Abs(filepath.Join(dir, snapshot.NewName(server, time.Now())))
}

func defaultSnapshotDir() (string, error) {
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("there is no default place for the etcd snapshot, so pass --snapshot-dir: %w", err)
	}
	return filepath.Join(home, ".kube", "cpjoin", "snapshots"), nil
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
