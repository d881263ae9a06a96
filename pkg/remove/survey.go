package remove

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/guard"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

// survey goes on wherever it still can, so that the user sees every finding at once.
func (j *job) survey(ctx context.Context) error {
	name := j.options.Name
	if len(j.otherNodes()) == 0 {
		j.report(check.LastControlPlane.Block(name, "the cluster has no other control-plane node",
			"add one with `kubectl cpjoin node` first; to take the whole cluster down, use `kubeadm reset`"))
		return nil
	}
	if err := j.session.Show("start helper pods and inspect the nodes", func() error { return j.inspectNodes(ctx) }); err != nil || len(j.peers) == 0 {
		return err
	}
	return j.session.Show("check etcd, the endpoint and what depends on the node", func() error {
		if err := j.inspectEtcd(ctx); err != nil {
			return err
		}
		if j.hasNothingToRemove() {
			return nil
		}
		j.learn()
		j.checkJournal()
		j.checkNode()
		// The endpoint decides which static pods stop, and so which pods stay.
		if err := j.checkEndpoint(ctx); err != nil {
			return err
		}
		if err := j.readPods(ctx); err != nil {
			return err
		}
		group, ctx := errgroup.WithContext(ctx)
		group.Go(func() error { return j.checkFiles(ctx) })
		group.Go(func() error { return j.designKubeletMove(ctx) })
		group.Go(func() error { return j.checkDependents(ctx) })
		return group.Wait()
	})
}

func (j *job) inspectNodes(ctx context.Context) error {
	others := j.otherNodes()
	peers, problems := make([]*machine, len(others)), make([]check.Findings, len(others))
	group, ctx := errgroup.WithContext(ctx)
	for i, node := range others {
		group.Go(func() (err error) {
			peers[i], problems[i], err = j.inspect(ctx, node)
			return err
		})
	}
	if j.alive {
		group.Go(func() error { return j.inspectTarget(ctx) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	j.peers = slices.DeleteFunc(peers, func(p *machine) bool { return p == nil || p.Manifests[kubeadm.APIServer] == nil })
	if len(j.peers) > 0 {
		// Other nodes may be down too. etcd says whether enough of them are left.
		j.report(asWarnings(slices.Concat(problems...)))
		return nil
	}
	j.report(slices.Concat(problems...), check.LastControlPlane.Block(j.options.Name, "no other control-plane node can be reached and has an API server",
		"bring another one back, or add one with `kubectl cpjoin node`"))
	return nil
}

func (j *job) inspectTarget(ctx context.Context) error {
	target, findings, err := j.inspect(ctx, j.node)
	for i := range findings {
		if findings[i].Check == check.HelperStart || findings[i].Check == check.HelperExec {
			findings[i].Cure += "; if the machine has just died, run this again once its Node is NotReady, within a minute"
		}
	}
	j.report(findings)
	if target == nil {
		return err
	}
	j.target, j.guard = target, guard.New(target.Host, guardName)
	found, err := guard.List(ctx, target.Host)
	delete(found, guardName)
	j.foreignGuards = slices.Sorted(maps.Keys(found))
	return err
}

func (j *job) inspect(ctx context.Context, node *cluster.Node) (*machine, check.Findings, error) {
	on, facts, findings, err := j.session.Reach(ctx, j.state, node.Name)
	if on == nil {
		return nil, findings, err
	}
	config := j.state.Config
	ca, cert, key := config.StackedEtcdClientFiles()
	files, err := on.Read(ctx, 1, kubeadm.ManifestsDir, config.PKI("apiserver.crt"), config.PKI("ca.crt"), ca, cert, key)
	if err != nil {
		return nil, nil, err
	}
	manifests := staticpod.Manifests{}
	for _, component := range config.Components() {
		if pod, err := staticpod.ParsePod(files[kubeadm.ManifestPath(component)].Data); err == nil {
			manifests[component] = pod
		}
	}
	return &machine{Peer: controlplane.Peer{Node: node.Node, Host: on, Machine: facts, Manifests: manifests}, files: files}, nil, nil
}

// hasNothingToRemove settles a name that is no part of the control plane.
func (j *job) hasNothingToRemove() bool {
	name := j.options.Name
	switch {
	case j.resumed || j.halfPromoted || j.member != nil || inControlPlane(j.node) || j.target != nil && len(j.target.Manifests) > 0:
		return false
	case j.node != nil && !j.alive && j.options.DeleteNode:
		return false
	case j.node == nil:
		j.report(check.NodeUnknown.Block(name, "there is no such Node, and no etcd member of that name", "`kubectl cpjoin status --deep` lists both"))
	case j.alive && j.options.DeleteNode:
		j.checkNode()
	case j.findings.Blocking() == 0:
		j.result.Status, j.findings = Unchanged, nil
	}
	return true
}

// asRun is the node with its manifests where they could be read, and its mirror pods otherwise.
func (j *job) asRun() *cluster.Node {
	switch {
	case j.target != nil:
		return j.target.AsRun()
	case j.node != nil:
		return j.node
	}
	return &cluster.Node{}
}

// learn adds what the node shows now to what an earlier run recorded.
func (j *job) learn() {
	if endpoint, known := j.asRun().APIEndpoint(); known {
		j.record.Endpoint = endpoint
	}
	if j.record.Endpoint.IsValid() {
		j.result.APIEndpoint = j.record.Endpoint.String()
	}
	if j.member != nil {
		j.record.EtcdPeerURL, j.result.EtcdMember = j.member.PeerURLs[0], fmt.Sprintf("%x", j.member.ID)
	}
	if j.target != nil && j.target.Manifests[kubeadm.Etcd] != nil {
		j.record.EtcdDirs = j.target.Manifests.EtcdDirs()
	}
	if len(j.record.EtcdDirs) == 0 && j.state.Config.StackedEtcd() {
		j.record.EtcdDirs = []string{j.state.Config.Etcd.Local.DataDir}
	}
}

// checkJournal lets a dead or half-promoted node go whatever else is unfinished, since that work may be waiting for just this.
func (j *job) checkJournal() {
	others := j.session.Journal.Others(verb, []string{j.options.Name})
	if !j.alive || j.halfPromoted {
		others = asWarnings(slices.DeleteFunc(others, func(f check.Finding) bool { return f.Node == j.options.Name }))
	}
	// An installer is no reason to keep a dead voter, or to stop half way.
	if !j.alive || j.halfPromoted || j.resumed {
		j.report(others, check.ManagedElsewhere(j.state))
		return
	}
	j.report(others, check.LayoutManagedElsewhere(j.state))
}

func (j *job) checkNode() {
	name := j.options.Name
	if j.alive && j.options.DeleteNode {
		j.report(check.NodeAlive.Block(name, "it is Ready, and --delete-node is for a dead machine: deleting its Node would end its workloads unasked",
			fmt.Sprintf("if it has just died, wait until it is NotReady; otherwise leave the flag out, and afterwards `kubectl drain %s` and `kubectl delete node %[1]s` retire the worker", name)))
	}
	if j.target == nil {
		return
	}
	if !j.record.Committed {
		j.report(check.RestartChangesMinor(j.target.Machine, j.node.Status.NodeInfo.KubeletVersion))
	}
}

func asWarnings(findings check.Findings) check.Findings {
	for i := range findings {
		findings[i].Severity = check.Warning
	}
	return findings
}
