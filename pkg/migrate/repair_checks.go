package migrate

import (
	"context"
	"slices"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/controlplane"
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
			obstacle.Problem = "its endpoint annotations need repair, but its static pods cannot restart: " + obstacle.Problem
			findings = append(findings, obstacle)
		}
		if j.session.Waivers.Apply(findings).Blocking() == 0 {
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
	if n.session.Waivers.Apply(findings).Blocking() == 0 {
		n.notes = append(n.notes, findings...)
		return
	}
	n.obstacles, n.repairs, n.repairChange = append(n.obstacles, findings...), nil, nil
}

// inspectControlPlane enters the nodes that are not chosen too: they stand in for the one that restarts.
func (j *job) inspectControlPlane(ctx context.Context) (check.Findings, error) {
	j.controlPlane.Config = j.state.Config
	names := []string{}
	for _, peer := range j.state.ControlPlane() {
		names = append(names, peer.Name)
	}
	for _, n := range j.nodes {
		if len(n.repairs) > 0 && !slices.Contains(names, n.Name) {
			names = append(names, n.Name)
		}
	}
	for _, name := range names {
		on, machine, findings, err := j.session.Reach(ctx, j.state, name)
		if on == nil {
			for i := range findings {
				findings[i].Problem = "control-plane node " + name + " is out of reach, as " + findings[i].Problem
			}
			return findings, err
		}
		files, err := on.Read(ctx, 1, kubeadm.ManifestsDir)
		if err != nil {
			return nil, err
		}
		manifests, incomplete := staticpod.ParseManifests(files, j.state.Config.Components())
		if incomplete != nil {
			return check.EndpointAnnotation.Block(name, "on "+name+", "+incomplete.Error(), "put that manifest right first"), nil //nolint:nilerr // it is a finding
		}
		peer := controlplane.Peer{Node: j.state.Nodes[name].Node, Host: on, Machine: machine, Manifests: manifests}
		j.controlPlane.Peers = append(j.controlPlane.Peers, peer)
	}
	return j.controlPlane.Connect(ctx)
}
