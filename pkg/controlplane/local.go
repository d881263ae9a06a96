package controlplane

import (
	"context"
	_ "embed"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/host"
)

// This file has what works on a node's static pods with no API.

//go:embed end_pods.sh
var endPodsScript string

// KillPods ends static pods at once. A kubelet that runs would start them again.
func KillPods(ctx context.Context, on *host.Host, pods ...*corev1.Pod) error {
	var names []string
	for _, pod := range pods {
		names = append(names, fullName(pod, on.Node))
	}
	_, err := on.Run(ctx, host.Script{Name: "end-pods", Text: processesScript + endPodsScript, Args: names})
	return err
}

// LocalRuns names the containers that this machine's kubelet has lately started for a static pod.
func LocalRuns(node string, pod *corev1.Pod) []string {
	links, _ := filepath.Glob("/var/log/containers/" + fullName(pod, node) + "_*.log") // the pattern is valid
	return links
}
