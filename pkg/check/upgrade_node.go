package check

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

const mebibyte = 1 << 20

// DiskTooFull reports file systems that cannot hold the bytes that their directories need together.
func DiskTooFull(node string, capacity cluster.Capacity, needs map[string]int64) Findings {
	sharing := map[string][]string{}
	for _, dir := range slices.Sorted(maps.Keys(needs)) {
		if space, inspected := capacity.Dirs[dir]; inspected && needs[dir] > 0 {
			sharing[space.FileSystem] = append(sharing[space.FileSystem], dir)
		}
	}
	var findings Findings
	for _, dirs := range sharing {
		var needed int64
		for _, dir := range dirs {
			needed += needs[dir]
		}
		if space := capacity.Dirs[dirs[0]]; needed > space.Free {
			findings = append(findings, DiskSpace.Block(node,
				fmt.Sprintf("the upgrade needs %d MiB for %s, and the file system at %s has %d MiB free",
					(needed+mebibyte-1)/mebibyte, strings.Join(dirs, " and "), space.MountPoint, space.Free/mebibyte),
				"enlarge it or free some space; unused images and old backups in "+kubeadm.KubernetesDir+
					"/tmp often take much")...)
		}
	}
	return findings
}

// UnsupportedCgroups reports a node on cgroup v1 where the target's kubelet would not start with that configuration.
func UnsupportedCgroups(node string, capacity cluster.Capacity, target string, kubeletConfig []byte) Findings {
	var config struct {
		FailCgroupV1 *bool `json:"failCgroupV1"`
	}
	if !capacity.CgroupV1 {
		return nil
	}
	if err := yaml.Unmarshal(kubeletConfig, &config); err != nil {
		return CgroupV1.Block(node,
			fmt.Sprintf("it uses cgroup v1, and failCgroupV1 cannot be read from its kubelet's configuration: %v", err),
			"correct the kubelet's configuration")
	}
	if !kubeadm.KubeletRefusesCgroupV1(kubeadm.Numbers(target).Minor(), config.FailCgroupV1) {
		return nil
	}
	reason := "by default"
	if config.FailCgroupV1 != nil {
		reason = "because its configuration has failCgroupV1: true"
	}
	return CgroupV1.Block(node, fmt.Sprintf("it uses cgroup v1, which kubelet %s refuses %s", target, reason),
		"boot it with systemd.unified_cgroup_hierarchy=1, or set failCgroupV1: "+
			"false in ConfigMap kube-system/kubelet-config or in a kubeletconfiguration patch")
}

// OutdatedRuntime reports a container runtime that the target's kubelet refuses, or that is on its way out.
func OutdatedRuntime(node *corev1.Node, target string) Findings {
	name, version, _ := strings.Cut(node.Status.NodeInfo.ContainerRuntimeVersion, "://")
	if !isVersion(version) {
		return nil
	}
	var findings Findings
	minor := kubeadm.Numbers(target).Minor()
	for _, need := range kubeadm.RuntimeNeeds(name) {
		if !newer(need.Since, version) {
			continue
		}
		problem := fmt.Sprintf("its %s %s lacks %s", name, version, need.Feature)
		cure := fmt.Sprintf("drain the node and upgrade %s to %s or later", name, need.Since)
		switch {
		case minor >= need.RefusedFrom:
			return ContainerRuntimeAge.Block(node.Name,
				fmt.Sprintf("%s, without which kubelet %s does not start", problem, target), cure)
		case minor >= need.DeprecatedFrom:
			findings = ContainerRuntimeAge.Warn(node.Name,
				fmt.Sprintf("%s: kubelet %s still runs on it, but 1.%d is planned not to",
					problem, target, need.RefusedFrom), cure)
		}
	}
	if name == kubeadm.CRIO && minorOf(version) < int(minor) {
		findings = append(findings, ContainerRuntimeAge.Warn(node.Name,
			fmt.Sprintf("its %s %s is made for Kubernetes 1.%d, and the upgrade leaves it as it is",
				name, version, minorOf(version)),
			fmt.Sprintf("upgrade it to 1.%d, for example from --after-node", minor))...)
	}
	return findings
}
