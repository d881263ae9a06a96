package endpoint

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/cpjoin/cpjoin/pkg/change"
	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

const surveyedAtOnce = 16

// The names of the guards on a node. Later releases find an interrupted run's by them.
const (
	certificateGuard = "endpoint-certificate"
	kubeconfigGuard  = "endpoint-kubeconfigs"
)

// node is one node's part in the change.
type node struct {
	*job
	*cluster.Node

	// host is nil if the node cannot be changed.
	host    *host.Host
	machine cluster.Machine
	files   host.Files

	// own and certificate are set only on a node with an API server.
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

// surveyControlPlane comes first, since it holds the CA, and so that a mistyped address starts no pod on any worker.
func (j *job) surveyControlPlane(ctx context.Context) error {
	return j.session.Show("inspect the control plane, and try "+j.route.to.String()+" from it", func() error {
		if err := j.onEach(ctx, j.controlPlane, (*node).inspect); err != nil || j.leftovers.Any() {
			return err
		}
		j.authority = x509.NewCertPool()
		trusted := false
		for _, n := range j.controlPlane {
			trusted = j.authority.AppendCertsFromPEM(n.files[j.state.Config.PKI("ca.crt")].Data) || trusted
		}
		if !trusted {
			if j.session.Waivers.Apply(j.findings).Blocking() > 0 {
				return nil
			}
			return fmt.Errorf("no control-plane node has the cluster's CA in %s", j.state.Config.PKI("ca.crt"))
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
	return j.session.Show("inspect the workers, and try "+j.route.to.String()+" from them", func() error {
		return j.onEach(ctx, j.workers, func(n *node, ctx context.Context) error {
			if err := n.inspect(ctx); err != nil {
				n.note(check.HelperExec.Block(n.Name, "it cannot be inspected: "+err.Error(), "see that its kubelet answers the API server"))
			}
			if n.host == nil || n.session.Waivers.Apply(n.notes).Blocking() > 0 {
				n.skip()
			}
			n.tryEndpoint(ctx)
			return nil
		})
	})
}

func (j *job) onEach(ctx context.Context, nodes []*node, survey func(*node, context.Context) error) error {
	var group errgroup.Group
	group.SetLimit(max(surveyedAtOnce, j.options.Parallel))
	for _, n := range nodes {
		group.Go(func() error { return survey(n, ctx) })
	}
	err := group.Wait()
	for _, n := range nodes {
		j.report(n.notes)
		n.notes = nil
	}
	return errors.Join(err, ctx.Err())
}

func (n *node) note(findings check.Findings) { n.notes = append(n.notes, findings...) }

// skip turns what is wrong with a worker into one finding that can be waived, since a large cluster always has a node down.
func (n *node) skip() {
	var problems, cures []string
	for _, finding := range n.session.Waivers.Apply(n.notes) {
		if finding.Severity != check.Blocking {
			continue
		}
		if finding.Check == check.NodeOS {
			finding.Problem, finding.Cure = "it runs Windows, which cpjoin cannot enter", "change its kubelet.conf and restart its kubelet and kube-proxy yourself, afterwards"
		}
		problems, cures = append(problems, finding.Problem), append(cures, finding.Cure)
	}
	n.host, n.kubeconfigs, n.outcome.Status = nil, nil, Skipped
	n.notes = check.EndpointNodeSkipped.Block(n.Name, "it would keep the address that it has, because "+strings.Join(problems, "; "),
		fmt.Sprintf("%s; to go on without it, pass --ignore-checks=%s:%s", strings.Join(cures, "; "), check.EndpointNodeSkipped, n.Name))
}

func (n *node) inspect(ctx context.Context) (err error) {
	n.host, n.machine, n.notes, err = n.session.Reach(ctx, n.state, n.Name)
	if n.host == nil {
		return err
	}
	unsettled, findings, err := n.leftovers.Find(ctx, n.entered(), certificateGuard, kubeconfigGuard)
	n.note(findings)
	if unsettled || err != nil {
		return err
	}
	if err := n.readFiles(ctx); err != nil {
		return err
	}
	if own, known := n.APIEndpoint(); known {
		n.own = addressOfEndpoint(own)
	} else if n.files.Has(kubeadm.ManifestPath(kubeadm.APIServer)) {
		n.note(check.EndpointCertificate.Block(n.Name, "it has an API server's manifest, but no mirror pod tells that server's address",
			"see in its kubelet's log why the mirror pod is missing"))
	}
	n.designKubeconfigs(ctx)
	return n.checkTarget(ctx)
}

func (n *node) readFiles(ctx context.Context) (err error) {
	paths := append(slices.Collect(maps.Keys(readers)), n.state.Config.PKI(servingCert), n.state.Config.PKI("ca.crt"),
		kubeadm.ManifestPath(kubeadm.APIServer), kubeadm.ManifestPath(kubeadm.ControllerManager), kubeadm.ManifestPath(kubeadm.Scheduler))
	n.files, err = n.host.Read(ctx, 0, paths...)
	return err
}
