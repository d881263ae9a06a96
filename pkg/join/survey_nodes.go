package join

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/guard"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/kubeconfig"
	"github.com/cpjoin/cpjoin/pkg/rehearse"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

func (j *job) inspectPeer(ctx context.Context, p *peer) error {
	j.Report(rehearse.OneTimeFlags(p.Name, p.Pods))
	err := j.Note(j.Enter(ctx, p.Node))
	if p.Host == nil {
		return err
	}
	_, etcdCert, etcdKey := j.State.Config.StackedEtcdClientFiles()
	p.Files, err = p.Host.Read(ctx, 2, slices.Concat(j.State.Config.SharedFiles(), []string{
		kubeadm.ManifestsDir, staticpod.StateDir, j.State.Config.PKI("apiserver.crt"),
		j.State.Config.PKI(kubeletClientCert),
		etcdCert, etcdKey, kubeadm.AdminKubeconfig,
	})...)
	if err != nil {
		return err
	}
	endpointHost, _ := j.State.Config.Endpoint()
	j.Report(check.CertificateLacksName(p.Name, endpointHost, p.Files[j.State.Config.PKI("apiserver.crt")].Data))

	p.patches, err = staticpod.RememberedPatches(p.Files)
	if err != nil {
		return fmt.Errorf("%s: %w", p.Name, err)
	}
	if problem := p.learnManifests(j.State.Config.Components()); problem != "" {
		j.Report(check.Render.Block(p.Name,
			"this control-plane node is incomplete, so a new one cannot be matched to it: "+problem,
			"repair it, or take it out of the control plane with `kubeadm reset`"))
		return nil
	}
	j.Report(rehearse.OneTimeFlags(p.Name, p.Manifests))
	p.complete = true
	return nil
}

func (p *peer) learnManifests(components []string) (problem string) {
	var err error
	p.Manifests, err = staticpod.ParseManifests(p.Files, components)
	if err != nil {
		return err.Error()
	}
	endpoint, known := p.APIEndpoint()
	if !known {
		return fmt.Sprintf("its %s mirror pod is missing, or does not say its address", kubeadm.APIServer)
	}
	p.identity = kubeadm.NodeIdentity{Name: p.Name, Endpoint: endpoint, HealthTimeout: p.Manifests.HealthTimeout()}
	return ""
}

func (c *candidate) inspect(ctx context.Context, peerEndpoint netip.AddrPort) error {
	err := c.job.Note(c.job.Enter(ctx, c.Node, peerEndpoint.Addr()))
	if c.Host == nil {
		return err
	}
	c.guards = newGuards(c.Host)
	var settings cluster.KubeletSettings
	group, reading := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		settings, err = cluster.ReadKubeletSettings(reading, c.job.Session.Client, c.Name)
		return err
	})
	group.Go(func() (err error) {
		c.Files, err = c.Host.Read(reading, 2,
			slices.Concat(c.config().SharedFiles(), c.config().IssuedFiles(), []string{
				kubeadm.ManifestsDir, staticpod.StateDir, kubeadm.KubeletKubeconfig, kubeadm.KubeletConfig,
				kubeadm.KubeletInstanceConfig,
			})...)
		return err
	})
	if c.resumed {
		group.Go(func() (err error) {
			c.found, err = guard.List(reading, c.Host)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}

	wanted := netip.AddrPortFrom(
		cmp.Or(c.job.options.AdvertiseAddress, c.record.Endpoint.Addr(), c.Machine.Routes[peerEndpoint.Addr()]),
		cmp.Or(c.job.options.BindPort, c.record.Endpoint.Port(), peerEndpoint.Port()))
	if c.resumed && wanted != c.record.Endpoint {
		c.job.Report(check.AdvertiseAddress.Block(c.Name,
			fmt.Sprintf("its interrupted promotion uses %s, not %s", c.record.Endpoint, wanted),
			"leave out --advertise-address and --bind-port to finish it"))
	}
	c.identity = kubeadm.NodeIdentity{Name: c.Name, Endpoint: wanted, CRISocket: settings.ContainerRuntimeEndpoint}
	c.job.Report(check.VersionMismatch(c.Machine, c.KubeletVersion(), c.config().KubernetesVersion),
		check.MachineTooSmall(c.Machine),
		check.ForwardingOff(c.Machine, peerEndpoint.Addr(), c.config().Networking),
		check.OtherStaticPodPath(c.Name, settings), c.leftovers())
	return nil
}

// leftovers reports files that show that the node is no plain kubeadm worker.
func (c *candidate) leftovers() check.Findings {
	var findings check.Findings
	if _, err := kubeconfig.WithServer(c.Files[kubeadm.KubeletKubeconfig].Data, ""); err != nil ||
		!c.Files.Has(kubeadm.KubeletConfig) {
		findings = check.NotKubeadm.Block(c.Name,
			fmt.Sprintf("kubeadm did not join it: %s or %s is missing or unusable",
				kubeadm.KubeletKubeconfig, kubeadm.KubeletConfig),
			"join it as a worker with `kubeadm join` first")
	}
	var manifests []string
	for _, component := range c.config().Components() {
		if path := kubeadm.ManifestPath(component); c.Files.Has(path) && !c.resumed {
			manifests = append(manifests, path)
		}
	}
	if len(manifests) > 0 {
		findings = append(findings, check.LeftoverFiles.Block(c.Name,
			"it is neither a plain worker nor a whole control-plane node: it has "+strings.Join(manifests, ", "),
			"if it is meant to be in the control plane, get its pods running and restore its label "+
				kubeadm.ControlPlaneRole+
				"; if a join failed there, run `kubeadm reset` on it and join it as a worker")...)
	}
	return findings
}

// withUsableAddress checks addresses and clocks, and returns the candidates that can be taken further.
func (j *job) withUsableAddress(peerAddress netip.Addr) []*candidate {
	taken := map[netip.Addr]string{}
	for _, p := range j.peers {
		if endpoint, known := p.APIEndpoint(); known {
			taken[endpoint.Addr()] = p.Name
		}
		for address := range maps.Keys(p.Machine.Addresses) {
			if address.IsGlobalUnicast() {
				taken[address] = p.Name
			}
		}
	}
	endpointHost, _ := j.State.Config.Endpoint()
	if virtual, err := netip.ParseAddr(endpointHost); err == nil && taken[virtual] == "" {
		taken[virtual] = "the controlPlaneEndpoint"
	}
	var usable []*candidate
	for _, c := range j.candidates {
		if c.Host == nil {
			continue
		}
		for _, p := range j.reachedPeers() {
			j.Report(check.ClocksDiffer(c.Machine, p.Machine))
		}
		findings := check.UnusableAddress(c.Machine, c.address(), peerAddress, taken)
		j.Report(findings)
		if len(findings) == 0 {
			taken[c.address()] = c.Name
			usable = append(usable, c)
		}
	}
	return usable
}
