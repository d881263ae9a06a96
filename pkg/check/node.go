package check

import (
	"fmt"
	"maps"
	"net/netip"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// kubeadm's own minimums for a control-plane node.
const (
	minimumCPUs      = 2
	minimumMemoryMiB = 1700
)

const maximumClockSkew = 5 * time.Second

// CannotEnter reports a node on which no helper pod can run. The node is nil if there is none of that name.
func CannotEnter(name string, node *cluster.Node) Findings {
	switch {
	case node == nil:
		return NodeUnknown.Block(name, "there is no such node",
			"check the name with `kubectl get nodes`; for a machine that has not joined yet, "+
				"use `kubectl cpjoin node --new`")
	case node.RunsWindows():
		return NodeOS.Block(name, "it runs Windows, and a control plane needs Linux", "choose a Linux node")
	case !node.Ready():
		return NodeNotReady.Block(name, "it is not Ready",
			fmt.Sprintf("see why with `kubectl describe node %s`, and bring it back", name))
	}
	return nil
}

// VersionMismatch reports a kubeadm or kubelet that does not fit a control plane at the cluster's version.
func VersionMismatch(machine cluster.Machine, runningKubelet, clusterVersion string) Findings {
	var findings Findings
	node, cure := machine.Name, "install kubeadm "+clusterVersion+" on it"
	switch have := machine.KubeadmVersion; {
	case have == "":
		findings = KubeadmVersion.Block(node, "kubeadm is not installed", cure)
	case !sameMinor(have, clusterVersion):
		findings = KubeadmVersion.Block(node,
			fmt.Sprintf("its kubeadm is %s, but the cluster is %s", have, clusterVersion), cure)
	case !samePatch(have, clusterVersion):
		findings = KubeadmVersion.Warn(node,
			fmt.Sprintf("its kubeadm is %s, but the cluster is %s, so their defaults may differ", have, clusterVersion),
			cure)
	}
	cure = "install kubelet " + clusterVersion + " on it: drain, upgrade and restart the kubelet as for any worker"
	switch onDisk := machine.KubeletVersion; {
	case !sameMinor(runningKubelet, clusterVersion):
		findings = append(findings, KubeletVersion.Block(node,
			fmt.Sprintf("its kubelet is %s, but the cluster is %s", runningKubelet, clusterVersion), cure)...)
	case onDisk != "" && !sameMinor(onDisk, runningKubelet):
		findings = append(findings, KubeletVersion.Block(node,
			fmt.Sprintf("its kubelet runs %s, but a restart would start the installed %s", runningKubelet, onDisk),
			cure)...)
	}
	return findings
}

// RestartChangesMinor reports a kubelet that a restart would take to another minor.
func RestartChangesMinor(machine cluster.Machine, running string) Findings {
	if machine.KubeletVersion == "" || running == "" || sameMinor(machine.KubeletVersion, running) {
		return nil
	}
	return KubeletVersion.Block(machine.Name,
		fmt.Sprintf("its kubelet runs %s, but a restart would start the installed %s, which can restart its pods",
			running, machine.KubeletVersion),
		"finish its upgrade first: drain it, and restart the kubelet")
}

// CannotVerifyWindow reports a node that lacks what it needs to judge a window: the path of a kubectl, and admin.conf.
func CannotVerifyWindow(node, kubectl string, hasAdminKubeconfig bool) Findings {
	var findings Findings
	if kubectl == "" {
		findings = Binaries.Block(node, "kubectl is not installed, and the node needs it to judge its own restart",
			"install kubectl there")
	}
	if !hasAdminKubeconfig {
		findings = append(findings, CertificateUnread.Block(node,
			kubeadm.AdminKubeconfig+" is missing, and the node needs it to judge its own restart",
			"run `kubeadm init phase kubeconfig admin --config FILE` there")...)
	}
	return findings
}

// MachineTooSmall reports a machine that is too small for a control plane.
func MachineTooSmall(machine cluster.Machine) Findings {
	var findings Findings
	if machine.CPUs < minimumCPUs {
		findings = CPUs.Block(machine.Name,
			fmt.Sprintf("it has %d CPU, and a control plane needs %d", machine.CPUs, minimumCPUs), "give it more CPUs")
	}
	if machine.MemoryMiB < minimumMemoryMiB {
		findings = append(findings, Memory.Block(machine.Name,
			fmt.Sprintf("it has %d MiB of memory, and a control plane needs %d", machine.MemoryMiB, minimumMemoryMiB),
			"give it more memory")...)
	}
	return findings
}

// PortsInUse reports listeners on the ports that components need.
func PortsInUse(machine cluster.Machine, needed map[uint16]string) Findings {
	var findings Findings
	for _, port := range slices.Sorted(maps.Keys(needed)) {
		if !machine.Listening[port] {
			continue
		}
		cure := fmt.Sprintf("stop what listens there (`ss -ltnp sport = :%d` shows it)", port)
		if needed[port] == kubeadm.APIServer {
			cure += ", or pass --bind-port"
		}
		findings = append(findings,
			Ports.Block(machine.Name, fmt.Sprintf("port %d, which %s needs, is in use", port, needed[port]), cure)...)
	}
	return findings
}

// ForwardingOff reports IP forwarding that is off for a family that the node's address or the cluster's subnets use.
func ForwardingOff(machine cluster.Machine, address netip.Addr, networking kubeadm.Networking) Findings {
	used := []netip.Addr{address}
	for subnet := range strings.SplitSeq(networking.ServiceSubnet+","+networking.PodSubnet, ",") {
		if prefix, err := netip.ParsePrefix(strings.TrimSpace(subnet)); err == nil {
			used = append(used, prefix.Addr())
		}
	}
	var findings Findings
	if slices.ContainsFunc(used, netip.Addr.Is4) && !machine.ForwardsIPv4 {
		findings = Forwarding.Block(machine.Name, "IPv4 forwarding is off",
			"set net.ipv4.ip_forward=1 with sysctl, and in /etc/sysctl.d")
	}
	if slices.ContainsFunc(used, netip.Addr.Is6) && !machine.ForwardsIPv6 {
		findings = append(findings, Forwarding.Block(machine.Name, "IPv6 forwarding is off",
			"set net.ipv6.conf.all.forwarding=1 and net.ipv6.conf.default.forwarding=1 with sysctl, "+
				"and in /etc/sysctl.d")...)
	}
	return findings
}

// ClocksDiffer reports only skew that the round trips cannot explain. The workstation's own clock plays no part.
func ClocksDiffer(machine, peer cluster.Machine) Findings {
	skew, direction := machine.ClockAheadMin-peer.ClockAheadMax, "ahead of"
	if behind := peer.ClockAheadMin - machine.ClockAheadMax; behind > skew {
		skew, direction = behind, "behind"
	}
	if skew <= maximumClockSkew {
		return nil
	}
	return ClockSkew.Block(machine.Name,
		fmt.Sprintf("its clock is %s %s that of %s, which upsets certificates, tokens and leases",
			skew.Round(time.Second), direction, peer.Name),
		"synchronise both with NTP (`timedatectl set-ntp true`)")
}

// OtherStaticPodPath reports a kubelet that does not watch kubeadm's manifests directory.
func OtherStaticPodPath(node string, settings cluster.KubeletSettings) Findings {
	if path.Clean(settings.StaticPodPath) == kubeadm.ManifestsDir {
		return nil
	}
	return StaticPodPath.Block(node,
		fmt.Sprintf("its kubelet's staticPodPath is %q, so it would not start the control plane",
			settings.StaticPodPath),
		"set staticPodPath to "+kubeadm.ManifestsDir+" in the kubelet's configuration, and restart it")
}

// PullFailures reports the images that a node neither has nor can pull.
func PullFailures(node string, failures map[string]string) Findings {
	var findings Findings
	for image, reason := range failures {
		findings = append(findings,
			Images.Block(node, fmt.Sprintf("image %s is not on the node and cannot be pulled: %s", image, reason),
				"give the node access to the registry, or load the image into its container runtime")...)
	}
	return findings
}

// UnknownNodes reports the names in --nodes that no Node has.
func UnknownNodes(state *cluster.State, names []string) Findings {
	var findings Findings
	for _, name := range names {
		if state.Nodes[name] == nil {
			findings = append(findings,
				NodeUnknown.Block(name, "there is no such node", "check the name with `kubectl get nodes`")...)
		}
	}
	return findings
}
