package migrate

import (
	"context"
	"slices"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

// checkRestarts holds back every repair unless the whole control plane is well. The rest of the migration goes on.
func (j *job) checkRestarts(ctx context.Context) error {
	repairing := slices.DeleteFunc(slices.Clone(j.nodes), func(n *node) bool { return len(n.repairs) == 0 })
	if len(repairing) == 0 {
		return nil
	}
	obstacles, err := j.inspectControlPlane(ctx)
	if err != nil {
		return err
	}
	for _, n := range repairing {
		var findings check.Findings
		for _, obstacle := range obstacles {
			obstacle.Problem = "its endpoint annotations need repair, but its static pods cannot restart: " +
				obstacle.Problem
			findings = append(findings, obstacle)
		}
		if !j.Blocks(findings) {
			n.repairChange = n.designRepairChange()
			findings, err = n.repairChange.Check(ctx)
			if err != nil {
				return err
			}
		}
		n.holdBackRepairs(findings)
	}
	return nil
}

// holdBackRepairs drops the node's repairs if a finding blocks.
func (n *node) holdBackRepairs(findings check.Findings) {
	for i := range findings {
		findings[i].Node = n.Name
	}
	if !n.job.Blocks(findings) {
		n.notes = append(n.notes, findings...)
		return
	}
	n.obstacles, n.repairs, n.repairChange = append(n.obstacles, findings...), nil, nil
}

// inspectControlPlane enters every control-plane node, chosen or not, and reports what forbids a restart.
// The others serve while one restarts.
func (j *job) inspectControlPlane(ctx context.Context) (check.Findings, error) {
	peers := j.State.ControlPlane()
	for _, n := range j.nodes {
		if len(n.repairs) > 0 && !slices.Contains(peers, n.Node) {
			peers = append(peers, n.Node)
		}
	}
	for _, peer := range peers {
		findings, err := j.Enter(ctx, peer)
		for i := range findings {
			findings[i].Problem = "control-plane node " + peer.Name + " is out of reach, as " + findings[i].Problem
		}
		if err != nil || len(findings) > 0 {
			return findings, err
		}
		peer.Files, err = peer.Host.Read(ctx, 1, kubeadm.ManifestsDir)
		if err != nil {
			return nil, err
		}
		peer.Manifests, err = staticpod.ParseManifests(peer.Files, j.State.Config.Components())
		if err != nil {
			return check.EndpointAnnotation.Block(peer.Name, "on "+peer.Name+", "+err.Error(),
				"put that manifest right first"), ctx.Err()
		}
	}
	return j.ControlPlane.ConnectForRestart(ctx, j.State.Config, peers)
}
