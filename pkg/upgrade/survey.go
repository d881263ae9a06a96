package upgrade

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/cpjoin/cpjoin/pkg/change"
	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/release"
	"github.com/cpjoin/cpjoin/pkg/renewal"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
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
	capacity  cluster.Capacity
	// files holds the manifests, the kubelet's files, the certificates and what cpjoin remembers.
	files     host.Files
	manifests staticpod.Manifests
	identity  kubeadm.NodeIdentity
	// remembered are the patches on the node, and patches those that the upgrade applies.
	remembered, patches staticpod.Patches
	// patchesAt is patches as fitted to each hop's manifests.
	patchesAt map[*hop]staticpod.Patches
	written   checksums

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
	if j.leftovers.Any() && !j.onlyLooks {
		// The next look reuses what the interrupted run has sent.
		for _, n := range j.nodes {
			n.usesWorkDir = false
		}
		return false, err
	}
	return !j.blocked(), err
}

func (n *node) inspect(ctx context.Context) (err error) {
	var findings check.Findings
	n.host, n.machine, findings, err = n.session.Reach(ctx, n.state, n.Name)
	if n.host == nil {
		n.report(findings)
		return err
	}
	entry, left := n.unfinished[n.Name]
	n.journaled, n.halfway, n.cordoned = left && n.chosen, left, entry.Cordoned && n.chosen
	// A run that was killed after its last step has left files, and nothing in the journal.
	n.drained, n.usesWorkDir = entry.Drained, n.chosen && !n.options.ReadOnly
	unsettled, findings, err := n.leftovers.Find(ctx, n.entered(), verb)
	n.report(findings)
	if err != nil || unsettled && !n.onlyLooks {
		return err
	}
	config := n.state.Config
	paths := slices.Concat(kubeletFiles, config.SharedFiles(), config.IssuedFiles(),
		[]string{kubeadm.SuperAdminKubeconfig, staticpod.StateDir, kubeadm.ManifestsDir})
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
		n.report(check.OtherStaticPodPath(n.Name, settings))
		return renewal.Read(ctx, n.host, config, n.manifests, n.files)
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
	n.remembered, err = staticpod.RememberedPatches(n.files)
	if err != nil {
		return err
	}
	n.written, err = readChecksums(n.files)
	if err != nil || !n.controlPlane {
		return err
	}
	n.manifests, err = staticpod.ParseManifests(n.files, n.state.Config.Components())
	if err != nil {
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

func (n *node) entered() change.Target {
	return change.Target{Session: n.session, Node: n.Node.Node, Host: n.host, Machine: n.machine}
}
