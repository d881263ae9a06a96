package join

import (
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

var (
	endpointProgram = regexp.MustCompile(`kube-vip|keepalived|haproxy`)

	vrrpMaster    = regexp.MustCompile(`(?m)^(\s*state\s+)MASTER\b`)
	vrrpPriority  = regexp.MustCompile(`(?m)^(\s*priority\s+)(\d+)`)
	vrrpInterface = regexp.MustCompile(`(?m)^\s*interface\s+(\S+)`)
	vrrpUnicast   = regexp.MustCompile(`(?m)^\s*unicast_peer\b`)
	// Lines on which an address is the node's own, rather than a backend's.
	ownAddressLine = regexp.MustCompile(`(?m)^\s*(bind|unicast_src_ip|mcast_src_ip)\s.*$`)
)

// endpointPod is a static pod that serves the controlPlaneEndpoint, such as kube-vip.
type endpointPod struct {
	pod  *corev1.Pod
	file host.File
}

// chooseEndpointPods goes through the peers' other static pods.
func (c *candidate) chooseEndpointPods() {
	seen := map[string]bool{}
	for _, component := range c.config.Components() {
		seen[component] = true
	}
	for _, file := range c.files.Below(kubeadm.ManifestsDir) {
		// A pod that the admin has placed stays as it is. After an interruption, it may be ours.
		if pod, err := controlplane.ParsePod(file.Data); err == nil && c.found[startGuard] == "" {
			seen[pod.Name] = true
		}
	}
	for _, p := range c.reachedPeers() {
		for _, file := range p.files.Below(kubeadm.ManifestsDir) {
			pod, err := controlplane.ParsePod(file.Data)
			if err != nil || path.Dir(file.Path) != kubeadm.ManifestsDir || strings.HasPrefix(path.Base(file.Path), ".") || seen[pod.Name] {
				continue
			}
			seen[pod.Name] = true
			if !servesEndpoint(pod) {
				c.report(check.CarryOver.Warn(c.name, fmt.Sprintf("%s also runs the static pod %s, which is not carried over", p.Name, pod.Name),
					fmt.Sprintf("if the control plane needs it, copy %s to %s first", file.Path, c.name)))
			} else if err := c.adoptEndpointPod(pod, file, p); err != nil {
				c.cannotCarry(fmt.Sprintf("%s on %s serves the endpoint, but %v", file.Path, p.Name, err), "put the right manifest on "+c.name)
			}
		}
	}
}

func servesEndpoint(pod *corev1.Pod) bool {
	return endpointProgram.MatchString(pod.Name) ||
		slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return endpointProgram.MatchString(path.Base(c.Image)) })
}

func (c *candidate) adoptEndpointPod(original *corev1.Pod, file host.File, from *peer) error {
	pod, peerAddress := original.DeepCopy(), from.identity.Endpoint.Addr()
	for _, volume := range pod.Spec.Volumes {
		// Only the first node has this file, which kube-vip needs there until the cluster's RBAC is set up.
		if volume.HostPath != nil && volume.HostPath.Path == kubeadm.SuperAdminKubeconfig {
			volume.HostPath.Path = kubeadm.AdminKubeconfig
		}
	}
	for _, container := range pod.Spec.Containers {
		for i, variable := range container.Env {
			switch {
			case variable.Name == "bgp_routerid" || variable.Name == "bgp_sourceip":
				container.Env[i].Value = controlplane.ReplaceAddress(variable.Value, peerAddress, c.address())
			case variable.Name == "vip_nodename" && variable.Value != "":
				container.Env[i].Value = c.name
			case strings.HasSuffix(strings.ToLower(variable.Name), "_interface") && variable.Value != "" && !c.machine.Interfaces[variable.Value]:
				return fmt.Errorf("uses the interface %s, which this node lacks", variable.Value)
			}
		}
	}
	text, err := json.Marshal(pod)
	if err != nil {
		return err
	}
	if controlplane.MentionsAddress(string(text), peerAddress) {
		return fmt.Errorf("names %s's own address", from.Name)
	}
	if !equality.Semantic.DeepEqual(pod, original) {
		if file, err = controlplane.ManifestFile(file.Path, pod); err != nil {
			return err
		}
	}
	c.endpointPods = append(c.endpointPods, endpointPod{pod: pod, file: file})
	c.result.StaticPods = append(c.result.StaticPods, CarriedFile{Path: file.Path, From: from.Name})
	return nil
}

// servesEndpoint reports whether a path on the node belongs to an endpoint pod, and to no component.
func (c *candidate) servesEndpoint(file string) bool {
	mounts := func(pod *corev1.Pod) bool {
		return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.HostPath != nil && within(file, path.Clean(v.HostPath.Path)) })
	}
	return slices.ContainsFunc(c.endpointPods, func(e endpointPod) bool { return mounts(e.pod) }) &&
		!slices.ContainsFunc(c.config.Components(), func(component string) bool { return mounts(c.manifests[component]) })
}

// endpointConfigProblem says why a keepalived or haproxy file cannot serve on this node, if it cannot.
func (c *candidate) endpointConfigProblem(config []byte, from *peer) string {
	if vrrpUnicast.Match(config) {
		return "lists its VRRP peers, so a copy would make two nodes hold the virtual address"
	}
	for _, line := range ownAddressLine.FindAll(config, -1) {
		if controlplane.MentionsAddress(string(line), from.identity.Endpoint.Addr()) {
			return "binds to that node's own address"
		}
	}
	for _, match := range vrrpInterface.FindAllSubmatch(config, -1) {
		if !c.machine.Interfaces[string(match[1])] {
			return fmt.Sprintf("uses the interface %s, which this node lacks", match[1])
		}
	}
	return ""
}

// adaptedForEndpoint makes a keepalived config that of a backup with a lower priority, so that the new
// node does not take the virtual address from a healthy peer. Other files are unchanged.
func adaptedForEndpoint(config []byte) []byte {
	if !strings.Contains(string(config), "vrrp_instance") {
		return config
	}
	config = vrrpMaster.ReplaceAll(config, []byte("${1}BACKUP"))
	return vrrpPriority.ReplaceAllFunc(config, func(line []byte) []byte {
		parts := vrrpPriority.FindSubmatch(line)
		priority, _ := strconv.Atoi(string(parts[2]))
		return fmt.Appendf(nil, "%s%d", parts[1], max(priority-1, 1))
	})
}
