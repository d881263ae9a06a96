package check

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// distributions maps marks in an API server's version to products that kubeadm does not manage.
var distributions = map[string]string{
	"-eks": "Amazon EKS", "-gke": "Google GKE", "+k3s": "k3s", "+rke2": "RKE2", "+k0s": "k0s",
}

// Unsupported reports a cluster that cpjoin cannot work on at all. Other checks need it to find nothing.
func Unsupported(state *cluster.State) Findings {
	const cure = "cpjoin works only on clusters made by kubeadm; use the tools that came with this one"
	for mark, product := range distributions {
		// EKS Distro's binaries are run with kubeadm too.
		if strings.Contains(state.ServerVersion, mark) && state.ConfigProblem != "" {
			return NotKubeadm.Block("",
				fmt.Sprintf("this cluster is %s (%s), not kubeadm's", product, state.ServerVersion), cure)
		}
	}
	if state.ConfigProblem != "" {
		return NotKubeadm.Block("", "this is not a kubeadm cluster: "+state.ConfigProblem,
			cure+". If kubeadm made it, run `kubeadm init phase upload-config kubeadm --config FILE` on a "+
				"control-plane node")
	}
	for _, running := range []string{state.Config.KubernetesVersion, state.ServerVersion} {
		if _, err := kubeadm.ReleaseOf(running); err != nil {
			return UnsupportedVersion.Block("", err.Error(),
				"for a newer cluster, update cpjoin; upgrade an older one with kubeadm first")
		}
	}
	if len(state.ControlPlane()) == 0 {
		return NotKubeadm.Block("", "no node has a kube-apiserver or etcd mirror pod in kube-system",
			cure+". If kubeadm made it, see in a control-plane kubelet's log why its mirror pods are refused")
	}
	return nil
}

// ManagedElsewhere reports a cluster that a controller would fight over, and warns of one that an installer manages.
func ManagedElsewhere(state *cluster.State) Findings {
	return append(clusterAPI(state), installerNotice(state)...)
}

func clusterAPI(state *cluster.State) Findings {
	for _, name := range slices.Sorted(maps.Keys(state.Nodes)) {
		annotations := state.Nodes[name].Object.Annotations
		if annotations["cluster.x-k8s.io/machine"] != "" || annotations["cluster.x-k8s.io/cluster-name"] != "" {
			return ClusterAPI.Block("",
				fmt.Sprintf("Cluster API manages this cluster (node %s has its annotations), and would undo the change",
					name),
				"change the KubeadmControlPlane in the management cluster instead")
		}
	}
	return nil
}

// UnfinishedUpgrade reports API servers that do not run the configured version, as in the middle of an upgrade.
func UnfinishedUpgrade(state *cluster.State) Findings {
	var findings Findings
	for _, node := range state.ControlPlane() {
		pod := node.Pods[kubeadm.APIServer]
		if pod == nil {
			continue
		}
		tag := kubeadm.TagOf(kubeadm.ComponentContainer(pod, kubeadm.APIServer).Image)
		if kubeadm.MinorOf(tag) > 0 && !samePatch(tag, state.Config.KubernetesVersion) {
			findings = append(findings, MixedVersions.Block(node.Name,
				fmt.Sprintf("its API server is %s, but kubeadm-config says %s", tag, state.Config.KubernetesVersion),
				"finish the upgrade on every control-plane node first")...)
		}
	}
	return findings
}

// RootlessGateOn reports the gate that gives each node user ids of its own, which a peer's manifests cannot supply.
func RootlessGateOn(config kubeadm.ClusterConfiguration) Findings {
	if !config.FeatureGates[kubeadm.GateRootless] {
		return nil
	}
	return Rootless.Block("",
		"the cluster has the alpha feature gate "+kubeadm.GateRootless+" on, which cpjoin does not support",
		"join this node with `kubeadm join --control-plane`")
}

// NodeSpecificArgs reports cluster-wide arguments that are right for one node only.
func NodeSpecificArgs(config kubeadm.ClusterConfiguration) Findings {
	var findings Findings
	for _, component := range config.Components() {
		for _, arg := range config.ExtraArgs(component) {
			if kubeadm.IsNodeFlag(component, arg.Name) && namesOneNode(arg) {
				findings = append(findings, SharedNodeAddress.Block("",
					fmt.Sprintf("kubeadm-config gives every node's %s --%s=%s, which fits only one node",
						component, arg.Name, arg.Value),
					"take it out of the ClusterConfiguration's extraArgs; use 0.0.0.0, or a patch per node")...)
			}
		}
	}
	return findings
}

func namesOneNode(arg kubeadm.Arg) bool {
	return slices.ContainsFunc(strings.Split(arg.Value, ","), func(item string) bool {
		if host := kubeadm.URLHost(item); host != "" {
			item = host
		}
		address, err := netip.ParseAddr(item)
		if err != nil {
			return item != "" && item != "localhost" && !strings.Contains(item, "$(")
		}
		return !address.IsUnspecified() && !address.IsLoopback()
	})
}

func samePatch(a, b string) bool {
	first, second := kubeadm.Numbers(a), kubeadm.Numbers(b)
	return sameMinor(a, b) && first.Patch() == second.Patch()
}

func sameMinor(a, b string) bool {
	first, second := kubeadm.Numbers(a), kubeadm.Numbers(b)
	return first.Major() == second.Major() && first.Minor() == second.Minor()
}
