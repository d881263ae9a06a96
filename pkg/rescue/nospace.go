//go:build linux

package rescue

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/etcd"
	"github.com/cpjoin/cpjoin/pkg/filter"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/snapshot"
)

// noSpaceSteps reach every member from here. No client is spared its wait, since none can write anyway.
func (r *Run) noSpaceSteps(f *facts, dir string) []operation.Step {
	own, _ := f.etcd.status.ByPeerURL(f.etcd.peerURL)
	step := func(description string, do func(context.Context, *etcd.Client) error) operation.Step {
		return operation.Step{Description: description, Do: func(ctx context.Context) error {
			client, err := f.connectEtcd()
			if err != nil {
				return err
			}
			defer client.Close()
			return do(ctx, client)
		}}
	}
	path := filepath.Join(dir, snapshot.NewName("", f.now))
	steps := []operation.Step{
		step("save and verify a snapshot, at "+path, func(ctx context.Context, client *etcd.Client) error {
			source, err := client.Snapshot(ctx, path)
			if r.noteAside(dir); err != nil {
				return err
			}
			return snapshot.Record{
				Cluster: snapshot.Cluster{CAs: snapshot.FingerprintsOf(f.files[f.config.PKI("ca.crt")].Data)},
				Time:    f.now.UTC().Truncate(time.Second), EtcdVersion: source.Version,
			}.Save(path)
		}),
		step("compact etcd's history", func(ctx context.Context, client *etcd.Client) error {
			return client.Compact(ctx, own)
		}),
	}
	steps[1].Commit = true
	healthy := filter.Where(f.etcd.status.Members, func(m etcd.Member) bool { return m.Problem == "" })
	for _, member := range filter.Last(healthy, func(m etcd.Member) bool { return m.Leader }) {
		steps = append(steps, step("defragment member "+member.String(),
			func(ctx context.Context, client *etcd.Client) error {
				// Each member compacts in its own time, and what it has yet to free would be copied.
				if err := client.AwaitCompacted(ctx, member); err != nil {
					return err
				}
				return client.Defragment(ctx, member)
			}))
	}
	return append(steps, step("disarm the alarm", func(ctx context.Context, client *etcd.Client) error {
		status, err := client.Status(ctx)
		for _, member := range status.Members {
			if quota := member.QuotaOr(f.etcd.quotaFlag); quota > 0 && member.DBSize > quota-quota/20 {
				return fmt.Errorf("member %s still holds %s, and its quota is %s; delete objects, which works under "+
					"the alarm, or raise --quota-backend-bytes in each machine's etcd.yaml; then run rescue again",
					member, check.Megabytes(member.DBSize), check.Megabytes(quota))
			}
		}
		if err != nil {
			return err
		}
		return client.DisarmNoSpace(ctx, own)
	}))
}
