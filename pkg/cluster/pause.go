package cluster

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

// sandboxSeries matches a metric of a pod's sandbox, which has an image but no container name of its own.
var sandboxSeries = regexp.MustCompile(`[{,]container="(?:POD)?",(?:.*,)?image="([^"]+)",(?:.*,)?pod="[^"]`)

// PauseImage returns a sandbox image that the node has, or else the one that kubeadm would pull.
func (s *State) PauseImage(ctx context.Context, client kubernetes.Interface, node *corev1.Node) string {
	release, _ := kubeadm.ReleaseOf(s.Config.KubernetesVersion)
	expected := s.Config.ImageRepository + "/pause:" + release.Tags.Pause
	var present []string
	for _, image := range node.Status.Images {
		for _, name := range image.Names {
			if host.IsPauseImage(name) && !strings.Contains(name, "@") {
				present = append(present, name)
			}
		}
	}
	if slices.Contains(present, expected) {
		return expected
	}
	for _, name := range present {
		if strings.HasPrefix(name, s.Config.ImageRepository+"/pause:") {
			return name
		}
	}
	// A Node lists only its largest images, and this one is about the smallest. And the helper runs as root, so the
	// sandboxes' own image goes before one that any workload may have brought along.
	return cmp.Or(sandboxImage(ctx, client, node.Name), cmp.Or(present...), expected)
}

// sandboxImage returns the image of the sandboxes that the kubelet measures, or "" if it does not tell.
func sandboxImage(ctx context.Context, client kubernetes.Interface, node string) string {
	ctx, cancel := retry.Within(ctx, kubeletPatience)
	defer cancel()
	metrics, err := client.CoreV1().RESTClient().Get().Resource("nodes").Name(node).SubResource("proxy").
		Suffix("metrics/cadvisor").SetHeader("Accept", "text/plain, */*").MaxRetries(0).Stream(ctx)
	if err != nil {
		return ""
	}
	defer metrics.Close()
	return firstSandboxImage(metrics)
}

func firstSandboxImage(metrics io.Reader) string {
	for lines := bufio.NewScanner(metrics); lines.Scan(); {
		if match := sandboxSeries.FindStringSubmatch(lines.Text()); match != nil {
			return match[1]
		}
	}
	return ""
}
