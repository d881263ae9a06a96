package operation

import (
	"context"
	"errors"
	"fmt"

	"github.com/cpjoin/cpjoin/pkg/etcd"
	"github.com/cpjoin/cpjoin/pkg/host"
)

// SnapshotStep returns the step that saves a snapshot, to go before a plan's first change to etcd.
// It sets saved to the path once the file is whole.
func SnapshotStep(client *etcd.Client, path string, saved *string) Step {
	return Step{
		Description: "save and verify a snapshot of etcd, which holds the cluster's Secrets, at " + path,
		Snapshot:    path,
		Do: func(ctx context.Context) error {
			if err := client.Snapshot(ctx, path); err != nil && ctx.Err() != nil {
				return err
			} else if errors.Is(err, host.ErrNoSpace) {
				return fmt.Errorf(
					"%w; free that much in /var/lib or /var/tmp on one of those nodes, beyond 256 MiB and the 15%% "+
						"that a kubelet keeps free, or take a snapshot yourself and pass --no-snapshot", err)
			} else if err != nil {
				return fmt.Errorf("%w; choose another place with --snapshot-dir", err)
			}
			*saved = path
			return nil
		},
	}
}

// SnapshotNotice is the line that tells where a snapshot was saved, if one was.
func SnapshotNotice(path string) []string {
	if path == "" {
		return nil
	}
	return []string{"etcd snapshot: " + path + " (it holds the cluster's Secrets: keep it safe, or delete it)"}
}
