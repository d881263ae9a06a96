package join

import (
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

// endpointPod is a static pod that serves the controlPlaneEndpoint, such as kube-vip.
type endpointPod struct {
	pod  *corev1.Pod
	file host.File
	from string
	// dropped pods are not started, because a file of theirs cannot be carried over.
	dropped bool
}

// chooseEndpointPods picks, among the peers' other static pods, those that serve the endpoint and that the node must
// run too.
func (c *candidate) chooseEndpointPods() {
	seen := map[string]bool{}
	for _, component := range c.config().Components() {
		seen[component] = true
	}
	for _, file := range c.Files.Below(kubeadm.ManifestsDir) {
		// A pod that the admin has placed stays as it is. After an interruption, it may be ours.
		if pod, err := staticpod.ParsePod(file.Data); err == nil && c.found[startGuard] == "" {
			seen[pod.Name] = true
		}
	}
	for _, p := range c.job.reachedPeers() {
		for file, pod := range staticpod.In(p.Files) {
			if seen[pod.Name] {
				continue
			}
			seen[pod.Name] = true
			if !staticpod.ServesEndpoint(pod) {
				c.job.Report(check.CarryOver.Warn(c.Name,
					fmt.Sprintf("%s also runs the static pod %s, which is not copied", p.Name, pod.Name),
					fmt.Sprintf("if the control plane needs it, copy %s to %s first", file.Path, c.Name)))
			} else if err := c.adoptEndpointPod(pod, file, p); err != nil {
				c.cannotCarry(fmt.Sprintf("%s on %s serves the endpoint, but %v", file.Path, p.Name, err),
					"put the right manifest on "+c.Name)
			}
		}
	}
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
				container.Env[i].Value = staticpod.ReplaceAddress(variable.Value, peerAddress, c.address())
			case variable.Name == "vip_nodename" && variable.Value != "":
				container.Env[i].Value = c.Name
			case strings.HasSuffix(strings.ToLower(variable.Name), "_interface") && variable.Value != "" &&
				!c.Machine.Interfaces[variable.Value]:
				return fmt.Errorf("uses the interface %s, which this node lacks", variable.Value)
			}
		}
	}
	text, err := json.Marshal(pod)
	if err != nil {
		return err
	}
	if staticpod.MentionsAddress(string(text), peerAddress) {
		return fmt.Errorf("names %s's own address", from.Name)
	}
	if !equality.Semantic.DeepEqual(pod, original) {
		file, err = staticpod.ManifestFile(file.Path, pod)
		if err != nil {
			return err
		}
	}
	c.endpointPods = append(c.endpointPods, endpointPod{pod: pod, file: file, from: from.Name})
	return nil
}

// servesEndpoint reports whether a path on the node belongs to an endpoint pod, and to no component.
func (c *candidate) servesEndpoint(file string) bool {
	return slices.ContainsFunc(c.endpointPods, func(e endpointPod) bool { return mounts(e.pod, file) }) &&
		!slices.ContainsFunc(c.config().Components(), func(component string) bool {
			return mounts(c.planned[component], file)
		})
}

func mounts(pod *corev1.Pod, file string) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		return v.HostPath != nil && staticpod.Within(file, path.Clean(v.HostPath.Path))
	})
}

// dropEndpointPodsOf marks as dropped the pods that mount a file, since they could not run without it.
func (c *candidate) dropEndpointPodsOf(file string) {
	for i := range c.endpointPods {
		c.endpointPods[i].dropped = c.endpointPods[i].dropped || mounts(c.endpointPods[i].pod, file)
	}
}
