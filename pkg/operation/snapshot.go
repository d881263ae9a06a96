package operation

import (
	"context"
	"fmt"

	"github.com/cpjoin/cpjoin/pkg/etcd"
)

// SnapshotStep comes before a plan's first change to etcd. It sets saved to the path once the file is whole.
func SnapshotStep(client *etcd.Client, path string, saved *string) Step {
	return Step{
		Description: "save and verify a snapshot of etcd, which holds the cluster's Secrets, at " + path,
		Do: func(ctx context.Context) error {
			if err := client.Snapshot(ctx, path); err != nil && ctx.Err() != nil {
				return err
			} else if err != nil {
				return fmt.Errorf("%w; choose another place with --snapshot-dir", err)
			}
			*saved = path
			return nil
		},
	}
}

// SnapshotNotice is the line that tells where a snapshot was saved.
func SnapshotNotice(path string) string {
	return "etcd snapshot: " + path + " (it holds the cluster's Secrets: keep it safe, or delete it)"
}
