package upgrade

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/guard"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/release"
)

const surveyedAtOnce = 16

// node is any node of the cluster. Only chosen ones and control-plane nodes are reached.
type node struct {
	*job
	*cluster.Node
	controlPlane, chosen bool

	host      *host.Host
	machine   cluster.Machine
	installed release.Installation
	room      cluster.Room
	// files holds the manifests, the kubelet's files, the certificates and what cpjoin remembers.
	files     host.Files
	manifests controlplane.Manifests
	identity  kubeadm.NodeIdentity
	// remembered are the patches on the node, and patches those that the upgrade applies.
	remembered, patches controlplane.Patches
	// patchesAt is patches as fitted to each hop's manifests.
	patchesAt map[*hop]controlplane.Patches
	written   record

	// staged holds the versions whose programs are in the work directory, which may exist if usesWorkDir.
	staged      []string
	usesWorkDir bool
	// final is the node's files after the last hop.
	final    host.Files
	designed bool
	moves    []*move
	// journaled means that the journal has an entry for it, which holds the other two.
	journaled, cordoned, drained bool
	// halfway means that the next run has steps to take there, even if its files are right.
	halfway bool
	result  NodeResult
}

func (n *node) role() string {
	if n.controlPlane {
		return roleControlPlane
	}
	return roleWorker
}

func (n *node) kubeadmOptions() commandOptions { return n.options.Config.optionsFor(n.controlPlane) }

func (j *job) controlPlaneNodes() []*node {
	return where(j.nodes, func(n *node) bool { return n.controlPlane })
}

func (j *job) chosenNodes() []*node { return where(j.nodes, func(n *node) bool { return n.chosen }) }

func (j *job) survey(ctx context.Context) (bool, error) {
	err := j.session.Show("start helper pods and inspect the nodes", func() error {
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(max(surveyedAtOnce, j.options.Parallel))
		for _, n := range where(j.nodes, func(n *node) bool { return n.chosen || n.controlPlane }) {
			group.Go(func() error {
				if err := n.inspect(ctx); err != nil {
					return fmt.Errorf("inspecting %s: %w", n.Name, err)
				}
				return nil
			})
		}
		return group.Wait()
	})
	if err == nil && !j.blocked() && len(j.controlPlaneNodes()) == 0 {
		j.report(check.NotKubeadm.Block("", "no node has "+kubeadm.ManifestPath(kubeadm.APIServer), "use cpjoin on a cluster that kubeadm made"))
	}
	return !j.blocked(), err
}

func (n *node) inspect(ctx context.Context) (err error) {
	var findings check.Findings
	if n.host, n.machine, findings, err = n.session.Reach(ctx, n.state, n.Name); n.host == nil {
		n.report(findings)
		return err
	}
	entry, left := n.unfinished[n.Name]
	n.journaled, n.halfway, n.cordoned = left && n.chosen, left, entry.Cordoned && n.chosen
	// A run that was killed after its last step has left files, and nothing in the journal.
	n.drained, n.usesWorkDir = entry.Drained, n.chosen && !n.options.ReadOnly
	if err := n.settleGuards(ctx); err != nil {
		return err
	}
	config := n.state.Config
	paths := slices.Concat(kubeletFiles, config.SharedFiles(), config.IssuedFiles(), []string{kubeadm.SuperAdminKubeconfig, controlplane.StateDir})
	for _, component := range config.Components() {
		paths = append(paths, kubeadm.ManifestPath(component))
	}
	var settings cluster.KubeletSettings
	group, reading := errgroup.WithContext(ctx)
	group.Go(func() (err error) { n.files, err = n.host.Read(reading, 2, paths...); return err })
	group.Go(func() (err error) { n.installed, err = release.Inspect(reading, n.host); return err })
	group.Go(func() (err error) {
		settings, err = cluster.ReadKubeletSettings(reading, n.session.Client, n.Name)
		return err
	})
	if err := group.Wait(); err != nil {
		return err
	}
	// A label says less than the manifest does, and a mirror pod may be missing.
	n.controlPlane = n.files.Has(kubeadm.ManifestPath(kubeadm.APIServer))
	n.result.Role, n.result.Kubeadm = n.role(), n.machine.KubeadmVersion
	n.identity = kubeadm.NodeIdentity{Name: n.Name, CRISocket: criSocket(n.files, settings), Endpoint: netip.AddrPortFrom(n.address(), kubeadm.DefaultAPIPort)}
	if err := n.interpretFiles(); err != nil {
		n.report(check.KubeletFiles.Block(n.Name, err.Error(), "repair the file; leave out a worker that kubeadm did not join, with --selector"))
	} else if n.controlPlane {
		n.report(check.RunsStaticPods(n.Name, settings))
	}
	return nil
}

// address is any that kubeadm will accept for a worker, whose files do not depend on it.
func (n *node) address() netip.Addr {
	for _, listed := range n.Status.Addresses {
		if address, err := netip.ParseAddr(listed.Address); err == nil && address.IsGlobalUnicast() {
			return address
		}
	}
	return netip.MustParseAddr("192.0.2.1")
}

func (n *node) interpretFiles() (err error) {
	for _, path := range []string{kubeadm.KubeletConfig, kubeadm.KubeletFlags, kubeadm.KubeletKubeconfig} {
		if !n.files.Has(path) {
			return errors.New(path + " is missing")
		}
	}
	if n.remembered, err = controlplane.RememberedPatches(n.files); err != nil {
		return err
	}
	if n.written, err = readRecord(n.files); err != nil || !n.controlPlane {
		return err
	}
	if n.manifests, err = controlplane.ParseManifests(n.files, n.state.Config.Components()); err != nil {
		return err
	}
	endpoint, found := (&cluster.Node{Node: n.Node.Node, Pods: n.manifests}).APIEndpoint()
	if !found {
		return errors.New(kubeadm.ManifestPath(kubeadm.APIServer) + " does not say at which address it serves")
	}
	n.identity.Endpoint = endpoint
	n.result.APIServer, n.result.Etcd = n.apiVersion(), tagOf(imageOf(n.manifests[kubeadm.Etcd]))
	return nil
}

// apiVersion is the version of the node's API server before the run.
func (n *node) apiVersion() string {
	if tag := tagOf(imageOf(n.manifests[kubeadm.APIServer])); minorOf(tag) > 0 {
		return strings.ReplaceAll(tag, "_", "+")
	}
	return n.state.Config.KubernetesVersion
}

func (n *node) settleGuards(ctx context.Context) error {
	guards, err := guard.List(ctx, n.host)
	for name := range guards {
		switch {
		case name != verb:
			n.report(check.InterruptedOperation.Block(n.Name, fmt.Sprintf("another cpjoin command has left its change %q unsettled there", name), "run that command again first"))
		case n.options.ReadOnly:
			n.report(check.InterruptedOperation.Warn(n.Name, "an upgrade has a window open there, so its files may yet change", "let it end, or if it was interrupted, run it again"))
		default:
			err = n.session.Show(n.Name+": settle the window of an interrupted run", func() error { return n.settleWindow(ctx) })
		}
	}
	if err == nil && len(guards) == 0 && n.journaled && !n.options.ReadOnly {
		// A node that put itself back has left a report.
		err = guard.New(n.host, verb).Restore(ctx)
	}
	return err
}

func (n *node) settleWindow(ctx context.Context) error {
	err := controlplane.SettleWindow(ctx, guard.New(n.host, verb), n.options.Config.timeout(componentTimeout))
	if err != nil {
		return err
	}
	if n.machine, err = cluster.InspectMachine(ctx, n.host); err != nil {
		return err
	}
	return n.awaitNode(ctx, time.Minute, n.machine.KubeletVersion, func(current *corev1.Node) { n.Node.Node = current })
}
