package remove

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/cpjoin/cpjoin/pkg/await"
	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/guard"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
	"github.com/cpjoin/cpjoin/pkg/survey"
)

// examine checks etcd, the endpoint and what depends on the node.
// It goes on wherever it still can, so that the user sees every finding at once.
func (j *job) examine(ctx context.Context) error {
	what := "check etcd, the endpoint and what depends on the node"
	return j.Session.Show(ctx, what, func(ctx context.Context) error {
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
		return await.All(ctx, j.checkFiles, j.designKubeletMove, j.checkDependents)
	})
}

// inspectNodes enters the node and the rest of the control plane. It ends the survey if no other node can take over.
func (j *job) inspectNodes(ctx context.Context) error {
	others := j.otherNodes()
	if len(others) == 0 {
		j.Report(check.LastControlPlane.Block(j.options.Name, "the cluster has no other control-plane node",
			"add one with `kubectl cpjoin node` first; to take the whole cluster down, use `kubeadm reset`"))
		return survey.ErrEnough
	}
	problems, tasks := make([]check.Findings, len(others)), []survey.Phase{j.inspectTarget}
	for i, node := range others {
		tasks = append(tasks, func(ctx context.Context) (err error) {
			problems[i], err = j.inspect(ctx, node)
			return err
		})
	}
	if err := j.Session.Show(ctx, "start helper pods and inspect the nodes",
		func(ctx context.Context) error { return await.All(ctx, tasks...) }); err != nil {
		return err
	}
	j.peers = slices.DeleteFunc(others, func(n *cluster.Node) bool { return n.Manifests[kubeadm.APIServer] == nil })
	if len(j.peers) > 0 {
		// Other nodes may be down too. etcd says whether enough of them are left.
		j.Report(slices.Concat(problems...).AsWarnings())
		return nil
	}
	j.Report(slices.Concat(problems...),
		check.LastControlPlane.Block(j.options.Name, "no other control-plane node can be reached and has an API server",
			"bring another one back, or add one with `kubectl cpjoin node`"))
	return survey.ErrEnough
}

func (j *job) inspectTarget(ctx context.Context) error {
	if !j.alive {
		return nil
	}
	findings, err := j.inspect(ctx, j.node)
	for i := range findings {
		if findings[i].Check == check.HelperStart || findings[i].Check == check.HelperExec {
			findings[i].Cure += "; if the machine has just died, run this again once its Node is NotReady, " +
				"within a minute"
		}
	}
	j.Report(findings)
	if j.node.Host == nil || err != nil {
		return err
	}
	j.target, j.guard = j.node, guard.New(j.node.Host, guardName)
	found, err := guard.List(ctx, j.node.Host)
	delete(found, guardName)
	j.foreignGuards = slices.Sorted(maps.Keys(found))
	return err
}

func (j *job) inspect(ctx context.Context, node *cluster.Node) (check.Findings, error) {
	findings, err := j.Enter(ctx, node)
	if node.Host == nil {
		return findings, err
	}
	config := j.State.Config
	ca, cert, key := config.StackedEtcdClientFiles()
	node.Files, err = node.Host.Read(ctx, 1, kubeadm.ManifestsDir, config.PKI("apiserver.crt"), config.PKI("ca.crt"),
		ca, cert, key)
	node.Manifests = staticpod.ReadableManifests(node.Files, config.Components())
	return nil, err
}

// hasNothingToRemove settles a name that is no part of the control plane.
func (j *job) hasNothingToRemove() bool {
	name := j.options.Name
	switch {
	case j.resumed || j.halfPromoted || j.member != nil || j.node != nil && j.node.InControlPlane() ||
		j.target != nil && len(j.target.Manifests) > 0:
		return false
	case j.node != nil && !j.alive && j.options.DeleteNode:
		return false
	case j.node == nil:
		j.Report(check.NodeUnknown.Block(name, "there is no such Node, and no etcd member of that name",
			"`kubectl cpjoin status --deep` lists both"))
	case j.alive && j.options.DeleteNode:
		j.checkNode()
	case !j.Blocked():
		j.result.Status = Unchanged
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
	if len(j.record.EtcdDirs) == 0 && j.State.Config.StackedEtcd() {
		j.record.EtcdDirs = []string{j.State.Config.Etcd.Local.DataDir}
	}
}

// checkJournal reports other unfinished work, and a cluster that something else manages.
// It lets a dead or half-promoted node go whatever else is unfinished, since that work may be waiting for just this.
func (j *job) checkJournal() {
	others := j.journal.Others(j.options.Name)
	if !j.alive || j.halfPromoted {
		others = slices.DeleteFunc(others, func(f check.Finding) bool { return f.Node == j.options.Name }).AsWarnings()
	}
	// An installer is no reason to keep a dead voter, or to stop half way.
	if !j.alive || j.halfPromoted || j.resumed {
		j.Report(others, check.ManagedElsewhere(j.State))
		return
	}
	j.Report(others, check.LayoutManagedElsewhere(j.State))
}

func (j *job) checkNode() {
	name := j.options.Name
	if j.alive && j.options.DeleteNode {
		j.Report(check.NodeAlive.Block(name,
			"it is Ready, and --delete-node is for a dead machine: deleting its Node would end its workloads unasked",
			fmt.Sprintf("if it has just died, wait until it is NotReady; otherwise leave the flag out, "+
				"and afterwards `kubectl drain %s` and `kubectl delete node %[1]s` retire the worker", name)))
	}
	if j.target == nil {
		return
	}
	if !j.record.Committed {
		j.Report(check.RestartChangesMinor(j.target.Machine, j.node.KubeletVersion()))
	}
}
