package upgrade

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/filter"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/release"
	"github.com/cpjoin/cpjoin/pkg/renewal"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
	"github.com/cpjoin/cpjoin/pkg/survey"
)

// node is any node of the cluster. Only chosen ones and control-plane nodes are entered.
// Its Files hold the manifests, the kubelet's files, the certificates and what cpjoin remembers.
type node struct {
	*cluster.Node
	job       *job
	chosen    bool
	installed release.Installation
	capacity  cluster.Capacity

	// transient means that it has a helper pod only while it is worked on.
	transient bool
	// model is the alike worker that is tried before consent in this one's place, if any.
	model *node
	// planned is its likeness when the plan was made.
	planned [sha256.Size]byte
	// restart is what a rehearsal of its present kubelet has found, and foreign what findForeignConfig has.
	restart check.Findings
	foreign *host.File

	identity kubeadm.NodeIdentity
	// remembered are the patches on the node, and patches those that the upgrade applies.
	remembered, patches staticpod.Patches
	// patchesAt is patches as fitted to each version step's manifests.
	patchesAt map[*versionStep]staticpod.Patches
	written   checksums
	// renderings are what each version step's kubeadm makes of those patches.
	renderings map[*versionStep]rendering

	// staged holds the versions whose binaries are in the work directory by its turn. That may exist if usesWorkDir.
	staged      []string
	usesWorkDir bool
	// prepared maps the versions that `upgrade prepare` has left on the node to the homes that hold them.
	prepared map[string]string
	pulled   bool
	// handEdits are those that were found, and untouched the paths of the files that are left as they are for them.
	handEdits []HandEdit
	untouched []string
	// placed lists the user's files that it needs, and reissues its certificates that gain names.
	placed   []string
	reissues []reissue
	// server is its API server after the run. encryption is set once its configurations have been read,
	// and retired is where one is kept whose keys go.
	server     serverManifest
	encryption *serverEncryption
	retired    string
	// final is the node's files after the last version step.
	final    host.Files
	designed bool
	upgrades []*nodeUpgrade
	// journaled means that the journal has an entry for the node, which records cordoned and drained.
	journaled, cordoned, drained bool
	result                       NodeResult
}

func (n *node) role() string {
	if n.RunsAPIServer() {
		return roleControlPlane
	}
	return roleWorker
}

func (n *node) kubeadmOptions() commandOptions {
	return n.job.options.Config.optionsFor(n.RunsAPIServer())
}

func (j *job) controlPlaneNodes() []*node {
	return filter.Where(j.nodes, (*node).RunsAPIServer)
}

func (j *job) chosenNodes() []*node {
	return filter.Where(j.nodes, func(n *node) bool { return n.chosen })
}

// inspect takes the control plane, and the workers too if there are so few that all can be tried at once.
func (j *job) inspect(ctx context.Context) error {
	workers := filter.Where(j.chosenNodes(), func(n *node) bool { return !n.RunsAPIServer() })
	for _, n := range workers {
		n.transient = len(workers) > j.options.Parallel
	}
	err := j.Session.Show(ctx, "start helper pods and inspect the nodes", func(ctx context.Context) error {
		entered := filter.Where(j.nodes, func(n *node) bool { return n.chosen && !n.transient || n.RunsAPIServer() })
		return survey.EachNode(ctx, j.options.Parallel, entered, func(n *node, ctx context.Context) error {
			if err := n.inspect(ctx); err != nil {
				return fmt.Errorf("inspecting %s: %w", n.Name, err)
			}
			return nil
		})
	})
	if err == nil && !j.Blocked() && len(j.controlPlaneNodes()) == 0 {
		j.Report(check.NotKubeadm.Block("", "no node has "+kubeadm.ManifestPath(kubeadm.APIServer),
			"use cpjoin on a cluster that kubeadm made"))
	}
	return err
}

func (n *node) inspect(ctx context.Context) error {
	err := n.job.Note(n.job.Enter(ctx, n.Node))
	if n.Host == nil {
		return err
	}
	entry, left := n.job.journal.Left[n.Name]
	n.journaled, n.cordoned = left && n.chosen, entry.Cordoned && n.chosen
	n.drained = entry.Drained
	unsettled, findings, err := n.job.Leftovers.Find(ctx, n.job.Target(n.Node), verb)
	n.job.Report(findings)
	if err != nil || unsettled && !n.job.onlyLooks {
		return err
	}
	return n.readFacts(ctx)
}

// readFacts reads the files and the settings from which the node's moves are worked out.
func (n *node) readFacts(ctx context.Context) error {
	config := n.job.State.Config
	paths := slices.Concat(kubeletFiles, config.SharedFiles(), config.IssuedFiles(), n.job.options.placedPaths(),
		[]string{kubeadm.SuperAdminKubeconfig, staticpod.StateDir, kubeadm.ManifestsDir})
	var settings cluster.KubeletSettings
	group, reading := errgroup.WithContext(ctx)
	group.Go(func() (err error) { n.Files, err = n.Host.Read(reading, 2, paths...); return err })
	group.Go(func() error { return n.readHome(reading) })
	group.Go(func() (err error) { n.installed, err = release.Inspect(reading, n.Host); return err })
	group.Go(func() (err error) {
		settings, err = cluster.ReadKubeletSettings(reading, n.job.Session.Client, n.Name)
		return err
	})
	if err := group.Wait(); err != nil {
		return err
	}

	n.result.Role, n.result.Kubeadm = n.role(), n.Machine.KubeadmVersion
	n.identity = kubeadm.NodeIdentity{
		Name:      n.Name,
		CRISocket: criSocket(n.Files, settings),
		Endpoint:  netip.AddrPortFrom(n.address(), kubeadm.DefaultAPIPort),
	}
	if err := n.interpretFiles(); err != nil {
		n.job.Report(check.KubeletFiles.Block(n.Name, err.Error(),
			"repair the file; leave out a worker that kubeadm did not join, with --selector"))
	} else if n.RunsAPIServer() {
		n.job.Report(check.OtherStaticPodPath(n.Name, settings))
		return renewal.Survey(ctx, n.Node, config)
	}
	return nil
}

// address returns an address that kubeadm will accept for a worker.
// Any will do, since a worker's files do not depend on it.
func (n *node) address() netip.Addr {
	for _, listed := range n.Object.Status.Addresses {
		if address, err := netip.ParseAddr(listed.Address); err == nil && address.IsGlobalUnicast() {
			return address
		}
	}
	return netip.MustParseAddr("192.0.2.1")
}

func (n *node) interpretFiles() (err error) {
	for _, path := range []string{kubeadm.KubeletConfig, kubeadm.KubeletFlags, kubeadm.KubeletKubeconfig} {
		if !n.Files.Has(path) {
			return errors.New(path + " is missing")
		}
	}
	n.remembered, err = staticpod.RememberedPatches(n.Files)
	if err != nil {
		return err
	}
	n.written, err = readChecksums(n.Files)
	if err != nil || !n.RunsAPIServer() {
		return err
	}
	n.Manifests, err = staticpod.ParseManifests(n.Files, n.job.State.Config.Components())
	if err != nil {
		return err
	}
	endpoint, found := n.AsRun().APIEndpoint()
	if !found {
		return errors.New(kubeadm.ManifestPath(kubeadm.APIServer) + " does not say at which address it serves")
	}
	n.identity.Endpoint, n.identity.HealthTimeout = endpoint, n.Manifests.HealthTimeout()
	n.result.APIServer, n.result.Etcd = n.apiVersion(), kubeadm.TagOf(imageOf(n.Manifests[kubeadm.Etcd]))
	return nil
}

// apiVersion is the version of the node's API server before the run.
func (n *node) apiVersion() string {
	if tag := kubeadm.TagOf(imageOf(n.Manifests[kubeadm.APIServer])); kubeadm.MinorOf(tag) > 0 {
		return strings.ReplaceAll(tag, "_", "+")
	}
	return n.job.State.Config.KubernetesVersion
}
