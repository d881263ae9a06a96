package change

import (
	"context"
	"fmt"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/rehearse"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

// entriesPerLook is how many entries are added to etcd's log between two looks for a new snapshot.
const entriesPerLook = 2500

// MakeReplaySafe has the node's etcd member write a raft snapshot, if a start from its present one would be unsafe:
// see rehearse.Replay. etcd has no call for that, so its log is lengthened with entries that change nothing.
func (t Target) MakeReplaySafe(ctx context.Context, around *ControlPlane, current, next staticpod.Manifests) error {
	if next[kubeadm.Etcd] == nil {
		return nil
	}
	start := rehearse.StaticPods{Host: t.Node.Host, Current: current, Next: next}
	before, err := start.EtcdReplay(ctx)
	if err != nil || !before.Unsafe {
		return err
	}
	for added := 0; added <= before.Interval+entriesPerLook; added += entriesPerLook {
		if err := around.Etcd.LengthenLog(ctx, current.EtcdPeerURL(), entriesPerLook); err != nil {
			return err
		}
		switch now, err := start.EtcdReplay(ctx); {
		case err != nil:
			return err
		case now.Snapshot == before.Snapshot:
		case now.WrongVoters:
			return fmt.Errorf("etcd on %[1]s is wrong about which members vote, so a restart could lose the quorum; "+
				"replace that member: `kubectl cpjoin remove %[1]s`, then `kubectl cpjoin node %[1]s`, "+
				"or, if it is the only one, save a snapshot and restore it with `kubectl-cpjoin rescue --snapshot`",
				t.Node.Name)
		default:
			return nil
		}
	}
	return fmt.Errorf("etcd on %s wrote no file in member/snap within its --snapshot-count of %d entries, "+
		"and needs one before it restarts; look for errors in its log", t.Node.Name, before.Interval)
}
