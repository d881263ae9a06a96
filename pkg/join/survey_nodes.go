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
	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/guard"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/rehearse"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

func (j *job) inspectPeer(ctx context.Context, p *peer) error {
	j.report(rehearse.OneTimeFlags(p.Name, p.Pods))
	on, machine, findings, err := j.session.Reach(ctx, j.state, p.Name)
	j.report(findings)
	if on == nil {
		return err
	}
	p.machine = machine
	_, etcdCert, etcdKey := j.config.StackedEtcdClientFiles()
	p.files, err = on.Read(ctx, 2, slices.Concat(j.config.SharedFiles(), []string{
		kubeadm.ManifestsDir, staticpod.StateDir, j.config.PKI("apiserver.crt"), j.config.PKI(kubeletClientCert),
		etcdCert, etcdKey, kubeadm.AdminKubeconfig,
	})...)
	if err != nil {
		return err
	}
	endpointHost, _ := j.config.Endpoint()
	j.report(check.CertificateLacksName(p.Name, endpointHost, p.files[j.config.PKI("apiserver.crt")].Data))

	p.patches, err = staticpod.RememberedPatches(p.files)
	if err != nil {
		return fmt.Errorf("%s: %w", p.Name, err)
	}
	if problem := p.learnManifests(j.config.Components()); problem != "" {
		j.report(check.Render.Block(p.Name, "this control-plane node is incomplete, so a new one cannot be matched to it: "+problem,
			"repair it, or take it out of the control plane with `kubeadm reset`"))
		return nil
	}
	j.report(rehearse.OneTimeFlags(p.Name, p.manifests))
	p.host = on
	return nil
}

func (p *peer) learnManifests(components []string) (problem string) {
	var err error
	p.manifests, err = staticpod.ParseManifests(p.files, components)
	if err != nil {
		return err.Error()
	}
	endpoint, known := p.APIEndpoint()
	if !known {
		return fmt.Sprintf("its %s mirror pod is missing, or does not say its address", kubeadm.APIServer)
	}
	p.identity = kubeadm.NodeIdentity{Name: p.Name, Endpoint: endpoint}
	return ""
}

func (c *candidate) inspect(ctx context.Context, peerEndpoint netip.AddrPort) error {
	on, machine, findings, err := c.session.Reach(ctx, c.state, c.name, peerEndpoint.Addr())
	c.report(findings)
	if on == nil {
		return err
	}
	c.host, c.machine, c.guards = on, machine, newGuards(on)
	var settings cluster.KubeletSettings
	group, reading := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		settings, err = cluster.ReadKubeletSettings(reading, c.session.Client, c.name)
		return err
	})
	group.Go(func() (err error) {
		c.files, err = on.Read(reading, 2, slices.Concat(c.config.SharedFiles(), c.config.IssuedFiles(), []string{
			kubeadm.ManifestsDir, staticpod.StateDir, kubeadm.KubeletKubeconfig, kubeadm.KubeletConfig, kubeadm.KubeletInstanceConfig,
		})...)
		return err
	})
	if c.resumed {
		group.Go(func() (err error) {
			c.found, err = guard.List(reading, on)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}

	wanted := netip.AddrPortFrom(
		cmp.Or(c.options.AdvertiseAddress, c.record.Endpoint.Addr(), machine.Routes[peerEndpoint.Addr()]),
		cmp.Or(c.options.BindPort, c.record.Endpoint.Port(), peerEndpoint.Port()))
	if c.resumed && wanted != c.record.Endpoint {
		c.report(check.AdvertiseAddress.Block(c.name, fmt.Sprintf("its interrupted promotion uses %s, not %s", c.record.Endpoint, wanted),
			"leave out --advertise-address and --bind-port to finish it"))
	}
	c.identity = kubeadm.NodeIdentity{Name: c.name, Endpoint: wanted, CRISocket: settings.ContainerRuntimeEndpoint}
	c.report(check.VersionMismatch(machine, c.node.Status.NodeInfo.KubeletVersion, c.config.KubernetesVersion), check.MachineTooSmall(machine),
		check.ForwardingOff(machine, peerEndpoint.Addr(), c.config.Networking), check.OtherStaticPodPath(c.name, settings), c.leftovers())
	return nil
}

// leftovers reports files that show that the node is no plain kubeadm worker.
func (c *candidate) leftovers() check.Findings {
	var findings check.Findings
	if _, err := controlplane.WithServer(c.files[kubeadm.KubeletKubeconfig].Data, ""); err != nil || !c.files.Has(kubeadm.KubeletConfig) {
		findings = check.NotKubeadm.Block(c.name,
			fmt.Sprintf("kubeadm did not join it: %s or %s is missing or unusable", kubeadm.KubeletKubeconfig, kubeadm.KubeletConfig),
			"join it as a worker with `kubeadm join` first")
	}
	var manifests []string
	for _, component := range c.config.Components() {
		if path := kubeadm.ManifestPath(component); c.files.Has(path) && !c.resumed {
			manifests = append(manifests, path)
		}
	}
	if len(manifests) > 0 {
		findings = append(findings, check.LeftoverFiles.Block(c.name,
			"it is neither a plain worker nor a whole control-plane node: it has "+strings.Join(manifests, ", "),
			"if it is meant to be in the control plane, get its pods running and restore its label "+kubeadm.ControlPlaneRole+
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
		for address := range maps.Keys(p.machine.Addresses) {
			if address.IsGlobalUnicast() {
				taken[address] = p.Name
			}
		}
	}
	endpointHost, _ := j.config.Endpoint()
	if virtual, err := netip.ParseAddr(endpointHost); err == nil && taken[virtual] == "" {
		taken[virtual] = "the controlPlaneEndpoint"
	}
	var usable []*candidate
	for _, c := range j.candidates {
		if c.host == nil {
			continue
		}
		for _, p := range j.reachedPeers() {
			j.report(check.ClocksDiffer(c.machine, p.machine))
		}
		findings := check.UnusableAddress(c.machine, c.address(), peerAddress, taken)
		j.report(findings)
		if len(findings) == 0 {
			taken[c.address()] = c.name
			usable = append(usable, c)
		}
	}
	return usable
}
