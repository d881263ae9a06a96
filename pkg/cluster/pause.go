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

var imageLabel = regexp.MustCompile(`[{,]image="([^"]+)"`)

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
	switch {
	case slices.Contains(present, expected):
		return expected
	case len(present) > 0:
		return present[0]
	}
	// A Node lists only its largest images, and this one is about the smallest.
	return cmp.Or(sandboxImage(ctx, client, node.Name), expected)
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
	return firstPauseImage(metrics)
}

func firstPauseImage(metrics io.Reader) string {
	for lines := bufio.NewScanner(metrics); lines.Scan(); {
		if match := imageLabel.FindStringSubmatch(lines.Text()); match != nil && host.IsPauseImage(match[1]) {
			return match[1]
		}
	}
	return ""
}
