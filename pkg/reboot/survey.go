package reboot

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/cpjoin/cpjoin/pkg/await"
	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/drain"
	"github.com/cpjoin/cpjoin/pkg/filter"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/retry"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
	"github.com/cpjoin/cpjoin/pkg/survey"
)

// observe chooses the nodes, as far as the API can tell.
func (j *job) observe(ctx context.Context) (err error) {
	if j.journal, err = operation.EntriesOf[journalEntry](j.Session.Journal, operation.RebootVerb); err != nil {
		return err
	}
	if err := j.State.AddWorkers(ctx, j.Session.Client); err != nil {
		return err
	}
	j.resumeRound()
	// The entry of a Node that is gone is dropped.
	ours := filter.Where(slices.Collect(maps.Keys(j.journal.Left)), func(name string) bool {
		return j.State.Nodes[name] == nil
	})
	for _, observed := range j.State.Sorted() {
		n := &node{job: j, Node: observed}
		j.nodes = append(j.nodes, n)
		if j.options.Has(observed) {
			ours = append(ours, n.Name)
			j.result.Nodes = append(j.result.Nodes, &n.result)
			n.choose()
		}
	}
	j.Report(check.UnknownNodes(j.State, j.options.Nodes), j.journal.Others(ours...))
	if len(j.result.Nodes) == 0 && len(j.options.Nodes) == 0 {
		j.Report(check.NodeUnknown.Block("", "no node has those labels",
			"compare --selector with `kubectl get nodes --show-labels`"))
	}
	return nil
}

// choose passes over a worker that cannot be entered, unless it is named. Any other is left to block the run.
func (n *node) choose() {
	n.result = NodeResult{Name: n.Name, Role: n.role(), Status: statusSkipped}
	n.entry, n.journaled = n.job.journal.Left[n.Name]
	mayPass := !n.journaled && !n.RunsAPIServer() && len(n.job.options.Nodes) == 0
	switch {
	case !n.journaled && slices.Contains(n.job.round.Done, n.Name):
		n.result.Status = statusRebootedEarlier
	case mayPass && n.RunsWindows():
		n.job.Report(check.NodeSkipped.Warn(n.Name, "it runs Windows, where no helper pod can run, so it is skipped",
			"reboot it yourself"))
	case mayPass && !n.Ready():
		n.job.Report(check.NodeSkipped.Warn(n.Name, "it is not Ready, so it is skipped",
			"run `kubectl cpjoin reboot "+n.Name+"` once it is back"))
	default:
		n.chosen, n.result.Status = true, statusPlanned
	}
}

// awaitInterrupted gives the nodes that an interrupted run may have sent down their time to come back.
// One that does not is reported as it is entered.
func (j *job) awaitInterrupted(ctx context.Context) error {
	away := filter.Where(j.chosenNodes(), func(n *node) bool { return n.entry.BootID != "" && !j.options.ReadOnly })
	return await.Each(ctx, 0, away, func(n *node, ctx context.Context) error {
		what := n.Name + ": wait for the reboot that an interrupted run began"
		_ = j.Session.Show(ctx, what, func(ctx context.Context) error {
			return retry.AtMost(ctx, j.options.Patience, n.seeAnswering)
		})
		return ctx.Err()
	})
}

// seeAnswering asks the kubelet too, since the Node looks Ready for a while after the machine has gone down.
func (n *node) seeAnswering(ctx context.Context) error {
	if err := n.refresh(ctx); err != nil {
		return err
	}
	if !n.Ready() {
		return errors.New("it is not Ready")
	}
	_, err := cluster.ReadKubeletSettings(ctx, n.job.Session.Client, n.Name)
	return err
}

func (n *node) refresh(ctx context.Context) error {
	now, err := cluster.Current(ctx, n.job.Session.Client, n.Name)
	if err == nil {
		n.Object = now.Object
	}
	return err
}

// inspect looks at each chosen node. A worker has a helper pod only meanwhile, since there may be thousands.
func (j *job) inspect(ctx context.Context) error {
	if len(j.chosenNodes()) == 0 {
		return nil
	}
	return j.Session.Show(ctx, "inspect the nodes", func(ctx context.Context) error {
		return survey.EachNode(ctx, 0, j.chosenNodes(), func(n *node, ctx context.Context) error {
			if err := n.inspect(ctx); err != nil {
				return fmt.Errorf("inspecting %s: %w", n.Name, err)
			}
			return nil
		})
	})
}

func (n *node) inspect(ctx context.Context) (err error) {
	if err := n.enter(ctx); err != nil || n.Host == nil {
		return err
	}
	if !n.RunsAPIServer() {
		defer n.Host.Leave(ctx)
	}
	if n.boot, err = n.inspectBoot(ctx); err != nil {
		return err
	}
	if options := n.job.options; n.hasRebooted() && !n.entry.countsFor(options.request()) &&
		(!options.IfRequired || n.boot.required) {
		n.entry.BootID = "" // that reboot was not the one that is asked for now
	}
	n.down, n.result.Role, n.result.BootID = n.hasRebooted(), n.role(), n.boot.id
	if n.job.options.IfRequired && !n.boot.required && !n.journaled {
		n.chosen, n.result.Status = false, statusNotRequired
	}
	if !n.chosen || n.RunsAPIServer() || n.hasRebooted() {
		return nil
	}
	return n.check(ctx)
}

// enter starts a helper pod, and reads the static pods. Host stays nil if a finding says why that cannot be done.
func (n *node) enter(ctx context.Context) (err error) {
	if err := n.job.Note(n.job.Enter(ctx, n.Node)); err != nil || n.Host == nil {
		return err
	}
	_, unsettled, err := n.job.Leftovers.Find(ctx, n.job.Target(n.Node))
	if err := n.job.Note(unsettled, err); err != nil {
		return err
	}
	return n.readManifests(ctx)
}

func (n *node) readManifests(ctx context.Context) (err error) {
	if n.Files, err = n.Host.Read(ctx, 1, kubeadm.ManifestsDir); err != nil || !n.RunsAPIServer() {
		return err
	}
	n.Manifests, err = staticpod.ParseManifests(n.Files, n.job.State.Config.Components())
	return err
}

// inspectControlPlane sees that the others can do without each control-plane node, and that it would come back.
func (j *job) inspectControlPlane(ctx context.Context) error {
	chosen := filter.Where(j.chosenNodes(), (*node).RunsAPIServer)
	if len(chosen) == 0 {
		return nil
	}
	return j.Session.Show(ctx, "check the control plane, and rehearse its start", func(ctx context.Context) error {
		all := filter.Where(j.nodes, (*node).RunsAPIServer)
		err := await.Each(ctx, 0, filter.Where(all, func(n *node) bool { return n.Host == nil }), (*node).enter)
		if err != nil || slices.ContainsFunc(all, func(n *node) bool { return n.Host == nil }) {
			return err
		}
		if err := j.connect(ctx); err != nil {
			return err
		}
		return await.Each(ctx, 0, filter.Where(chosen, func(n *node) bool { return !n.hasRebooted() }),
			func(n *node, ctx context.Context) error {
				j.Report(n.checkOutage())
				return n.check(ctx)
			})
	})
}

func (j *job) connect(ctx context.Context) error {
	var peers controlplane.Peers
	for _, n := range filter.Where(j.nodes, (*node).RunsAPIServer) {
		peers = append(peers, n.Node)
		// Whatever stays unwell is for etcd's own checks to report.
		if n.hasRebooted() {
			_ = controlplane.AwaitAllServing(ctx, n.Host, n.Manifests, j.options.Patience)
		}
	}
	return j.Note(j.ControlPlane.ConnectForRestart(ctx, j.State.Config, peers))
}

// checkOutage reports what clients will notice. A machine that is off cannot hand their connections to a peer.
func (n *node) checkOutage() check.Findings {
	around := &n.job.ControlPlane
	findings := check.WindowLosesQuorum(len(around.EtcdStatus.Voters()))
	if reason := around.OutageWithoutForwarding(); reason != "" {
		return append(findings, check.RebootOutage(reason)...)
	}
	if controlplane.HasShutdownDelay(n.Manifests) || len(n.endpointPods()) > 0 {
		return findings
	}
	return append(findings, check.RestartOutage.Warn("",
		"a load balancer that retries no connection sends clients to a rebooting node until its health check notices",
		"nothing, if yours retries, as HAProxy and nginx can; otherwise first give the API servers a "+
			"shutdown-delay-duration that outlasts its checks, with `kubectl cpjoin config edit`")...)
}

func (j *job) checkDrains(ctx context.Context) error {
	var names []string
	for _, n := range filter.Where(j.chosenNodes(), func(n *node) bool { return n.drains() && !n.hasRebooted() }) {
		names = append(names, n.Name)
	}
	return j.Note(drain.Obstacles(ctx, j.Session.Client, names, j.options.Drain))
}
