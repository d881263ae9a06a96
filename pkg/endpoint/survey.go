package endpoint

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/change"
	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/survey"
)

// The names of the guards on a node. Later releases find an interrupted run's by them.
const (
	certificateGuard = "endpoint-certificate"
	kubeconfigGuard  = "endpoint-kubeconfigs"
)

// node is one node's part in the change.
type node struct {
	*cluster.Node
	job *job

	// own and certificate are the address and the serving certificate of the node's API server, if it has one.
	own         Address
	certificate *x509.Certificate
	reissue     bool
	kubeconfigs []kubeconfigEdit
	// move makes those edits.
	move *change.Change

	// notes are the findings of the survey's current stage.
	notes   check.Findings
	outcome *NodeResult
}

// changeable reports whether the node was entered, and is not skipped.
func (n *node) changeable() bool { return n.Host != nil && n.outcome.Status != Skipped }

// surveyControlPlane inspects the control-plane nodes, and tries the new endpoint from them.
// They come first, since they hold the CA, and so that a mistyped address starts no pod on any worker.
func (j *job) surveyControlPlane(ctx context.Context) error {
	what := "inspect the control plane, and try " + j.route.to.String() + " from it"
	return j.Session.Show(ctx, what, func(ctx context.Context) error {
		if err := j.onEach(ctx, j.controlPlane, (*node).inspect); err != nil || j.Leftovers.Any() {
			return err
		}
		j.authority = x509.NewCertPool()
		trusted := false
		for _, n := range j.controlPlane {
			trusted = j.authority.AppendCertsFromPEM(n.Files[j.State.Config.PKI("ca.crt")].Data) || trusted
		}
		if !trusted {
			if j.Blocked() {
				return nil
			}
			return fmt.Errorf("no control-plane node has the cluster's CA in %s", j.State.Config.PKI("ca.crt"))
		}
		return j.onEach(ctx, j.controlPlane, func(n *node, ctx context.Context) error {
			n.tryEndpoint(ctx)
			n.designCertificate(ctx)
			return nil
		})
	})
}

func (j *job) surveyWorkers(ctx context.Context) error {
	if len(j.workers) == 0 {
		return nil
	}
	what := "inspect the workers, and try " + j.route.to.String() + " from them"
	return j.Session.Show(ctx, what, func(ctx context.Context) error {
		return j.onEach(ctx, j.workers, func(n *node, ctx context.Context) error {
			if err := n.inspect(ctx); err != nil {
				n.note(check.HelperExec.Block(n.Name, "it cannot be inspected: "+err.Error(),
					"see that its kubelet answers the API server"))
			}
			if !n.changeable() || n.job.Blocks(n.notes) {
				n.skip()
			}
			n.tryEndpoint(ctx)
			return nil
		})
	})
}

func (j *job) onEach(ctx context.Context, nodes []*node, work func(*node, context.Context) error) error {
	err := survey.EachNode(ctx, j.options.Parallel, nodes, work)
	for _, n := range nodes {
		j.Report(n.notes)
		n.notes = nil
	}
	return errors.Join(err, ctx.Err())
}

func (n *node) note(findings check.Findings) { n.notes = append(n.notes, findings...) }

// skip turns what is wrong with a worker into one finding that can be waived,
// since a large cluster always has a node down.
func (n *node) skip() {
	var problems, cures []string
	for _, finding := range n.job.Session.Waivers.Apply(n.notes) {
		if finding.Severity != check.Blocking {
			continue
		}
		if finding.Check == check.NodeOS {
			finding.Problem, finding.Cure = "it runs Windows, where no helper pod can run",
				"change its kubelet.conf and restart its kubelet and kube-proxy yourself, afterwards"
		}
		problems, cures = append(problems, finding.Problem), append(cures, finding.Cure)
	}
	n.kubeconfigs, n.outcome.Status = nil, Skipped
	n.notes = check.EndpointNodeSkipped.Block(n.Name,
		"it would keep the address that it has, because "+strings.Join(problems, "; "),
		fmt.Sprintf("%s; to go on without it, pass --ignore-checks=%s:%s",
			strings.Join(cures, "; "), check.EndpointNodeSkipped, n.Name))
}

func (n *node) inspect(ctx context.Context) (err error) {
	n.notes, err = n.job.Enter(ctx, n.Node)
	if n.Host == nil {
		return err
	}
	unsettled, findings, err := n.job.Leftovers.Find(ctx, n.job.Target(n.Node), certificateGuard, kubeconfigGuard)
	n.note(findings)
	if unsettled || err != nil {
		return err
	}
	if err := n.readFiles(ctx); err != nil {
		return err
	}
	if own, known := n.APIEndpoint(); known {
		n.own = addressOfEndpoint(own)
	} else if n.Files.Has(kubeadm.ManifestPath(kubeadm.APIServer)) {
		n.note(check.EndpointCertificate.Block(n.Name,
			"it has an API server's manifest, but no mirror pod tells that server's address",
			"see in its kubelet's log why the mirror pod is missing"))
	}
	n.designKubeconfigs(ctx)
	return n.checkTarget(ctx)
}

func (n *node) readFiles(ctx context.Context) (err error) {
	paths := append(slices.Collect(maps.Keys(readers)), n.job.State.Config.PKI(servingCert),
		n.job.State.Config.PKI("ca.crt"),
		kubeadm.ManifestPath(kubeadm.APIServer), kubeadm.ManifestPath(kubeadm.ControllerManager),
		kubeadm.ManifestPath(kubeadm.Scheduler))
	n.Files, err = n.Host.Read(ctx, 0, paths...)
	return err
}
