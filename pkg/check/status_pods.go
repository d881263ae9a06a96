package check

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// MissingMirrorPods reports components that the API does not show on a node. files holds the node's manifests, and
// is nil if nobody has looked there.
func MissingMirrorPods(node *cluster.Node, components []string, files host.Files) Findings {
	var unmirrored, unwritten []string
	for _, component := range components {
		if files != nil && !files.Has(kubeadm.ManifestPath(component)) {
			unwritten = append(unwritten, component+".yaml")
		} else if node.Pods[component] == nil {
			unmirrored = append(unmirrored, component)
		}
	}
	var findings Findings
	if len(unwritten) > 0 {
		findings = ManifestMissing.Block(node.Name,
			fmt.Sprintf("%s lacks %s", kubeadm.ManifestsDir, strings.Join(unwritten, ", ")),
			fmt.Sprintf("put back what was moved away; or run `kubectl cpjoin remove %[1]s`, "+
				"and then `kubectl cpjoin node %[1]s`", node.Name))
	}
	if len(unmirrored) == 0 {
		return findings
	}
	problem := "there is no mirror pod of " + strings.Join(unmirrored, ", ")
	cure := "see in the kubelet's log whether it runs, rejects the manifest, " +
		"or is refused the mirror pod by an admission policy"
	if files != nil {
		problem += ", although the manifest is in place"
	} else {
		cure += "; `kubectl cpjoin status --deep` tells whether the manifest is there"
	}
	return append(findings, MirrorPodMissing.Block(node.Name, problem, cure)...)
}

// BadAnnotations reports mirror pods whose endpoint annotation would fail or mislead kubeadm.
func BadAnnotations(node *cluster.Node, config kubeadm.ClusterConfiguration) Findings {
	overridden := slices.ContainsFunc(config.APIServer.ExtraArgs, func(arg kubeadm.Arg) bool {
		return arg.Name == "advertise-address" || arg.Name == "secure-port"
	})
	var findings Findings
	for component, pod := range node.Pods {
		verdict := kubeadm.JudgeEndpoint(component, pod)
		problem := fmt.Sprintf("pod %s: %s", pod.Name, verdict.Problem)
		cure := fmt.Sprintf(
			"run `kubectl cpjoin migrate-config`, which repairs the manifest; if that is right already, "+
				"`kubectl -n kube-system delete pod %s` has the kubelet mirror it again, and restarts nothing",
			pod.Name)
		if verdict.State == kubeadm.EndpointUnderivable {
			cure = "set it to this node's own endpoint in " + kubeadm.ManifestPath(component)
		}
		switch _, present := pod.Annotations[verdict.Key]; {
		case verdict.State == kubeadm.EndpointFine:
		case !present:
			findings = append(findings, AnnotationMissing.Block(node.Name, problem, cure)...)
		case verdict.State == kubeadm.EndpointDiffers && overridden:
			findings = append(findings, AnnotationWrong.Warn(node.Name, problem,
				"extraArgs in kubeadm-config change the flags but not the annotation; "+
					"`kubectl cpjoin endpoints` prints the annotation, so see that it leads here")...)
		default:
			findings = append(findings, AnnotationWrong.Block(node.Name, problem, cure)...)
		}
	}
	return findings
}

// BadManifestAnnotations reports manifests whose endpoint annotation is missing or malformed, although their mirror
// pod's is right, as the webhook can make it.
func BadManifestAnnotations(node *cluster.Node, files host.Files) Findings {
	var findings Findings
	for component, mirror := range node.Pods {
		path, manifest := kubeadm.ManifestPath(component), &corev1.Pod{}
		if !files.Has(path) || yaml.Unmarshal(files[path].Data, manifest) != nil {
			continue
		}
		verdict := kubeadm.JudgeEndpoint(component, manifest)
		if verdict.State == kubeadm.EndpointFine ||
			kubeadm.JudgeEndpoint(component, mirror).State != kubeadm.EndpointFine {
			continue
		}
		name := AnnotationWrong
		if _, present := manifest.Annotations[verdict.Key]; !present {
			name = AnnotationMissing
		}
		findings = append(findings,
			name.Warn(node.Name, fmt.Sprintf("%s: %s; only its mirror pod is right", path, verdict.Problem),
				"run `kubectl cpjoin migrate-config`, which repairs the manifest")...)
	}
	return findings
}

// A kubelet first probes a component 10 to 20 s after its start.
const startGrace = 45 * time.Second

// UnreadyComponents reports mirror pods that are not ready.
func UnreadyComponents(node *cluster.Node, now time.Time) Findings {
	var findings Findings
	for component, pod := range node.Pods {
		switch {
		case cluster.PodReady(pod):
		case justStarted(pod, now):
			findings = append(findings, ComponentNotReady.Warn(node.Name,
				component+" has just started, and is not shown as ready yet", "look again in half a minute")...)
		default:
			findings = append(findings, ComponentNotReady.Block(node.Name, component+" is not ready"+whyNotReady(pod),
				fmt.Sprintf("unless it has only just started, read `kubectl -n kube-system logs %s`, "+
					"also with --previous, or its log under /var/log/pods on the node", pod.Name))...)
		}
	}
	return findings
}

func justStarted(pod *corev1.Pod, now time.Time) bool {
	return len(pod.Status.ContainerStatuses) > 0 &&
		!slices.ContainsFunc(pod.Status.ContainerStatuses, func(status corev1.ContainerStatus) bool {
			return status.State.Running == nil || now.Sub(status.State.Running.StartedAt.Time) > startGrace
		})
}

func whyNotReady(pod *corev1.Pod) string {
	for _, status := range pod.Status.ContainerStatuses {
		switch state := status.State; {
		case state.Waiting != nil && state.Waiting.Reason != "":
			return ": " + state.Waiting.Reason
		case state.Terminated != nil:
			return fmt.Sprintf(": it ended with status %d", state.Terminated.ExitCode)
		}
	}
	return ""
}
