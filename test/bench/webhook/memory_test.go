//go:build e2e && linux

package webhook

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"testing"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/test/e2e/webhook/rig"
)

const nodes = 5000

// BenchmarkMemory reports the peak resident size of the leader, as the chart runs it: with one Node
// for a baseline, after admitting and watching 5,000 more, and after a restart that lists them all.
func BenchmarkMemory(b *testing.B) {
	r := rig.Up(b)
	ctx, n1 := b.Context(), r.Node(1)
	r.Install(b, "replicaCount=1")
	// Otherwise it would start a kube-proxy for each Node, and find them all dead.
	_, err := n1.Run(ctx, "rm", kubeadm.ManifestPath(kubeadm.ControllerManager),
		kubeadm.ManifestPath(kubeadm.Scheduler))
	rig.Must(b, err)
	measure := func(name string, swept float64) (container string) {
		r.AwaitMetric(b, swept, "cpjoin_webhook_outstanding_objects", `reason="CRISocketKept"`)
		pods, err := r.Replicas(ctx)
		rig.Must(b, err)
		container = rig.ContainerID(&pods[0])
		tasks, err := n1.Run(ctx, "ctr", "--namespace=k8s.io", "tasks", "list")
		rig.Must(b, err)
		status, err := n1.Run(ctx, "cat", "/proc/"+numberAfter(b, tasks, container)+"/status")
		rig.Must(b, err)
		b.ReportMetric(megabytes(b, status, "VmHWM"), name+"-peak-MB")
		b.ReportMetric(megabytes(b, status, "RssAnon"), name+"-anonymous-MB")
		return container
	}
	measure("1-node", 1)

	config := r.RESTConfig()
	config.QPS = -1
	client, err := kubernetes.NewForConfig(config)
	rig.Must(b, err)
	var creators errgroup.Group
	creators.SetLimit(8)
	for i := range nodes {
		creators.Go(func() error {
			_, err := client.CoreV1().Nodes().Create(ctx, sampleNode(i), metav1.CreateOptions{})
			return err
		})
	}
	rig.Must(b, creators.Wait())
	container := measure("watched", nodes+1)

	_, err = n1.Run(ctx, "ctr", "--namespace=k8s.io", "tasks", "kill", container)
	rig.Must(b, err)
	rig.Eventually(b, "the webhook has restarted", func(ctx context.Context) error {
		pods, err := r.Replicas(ctx)
		if err == nil && (rig.ContainerID(&pods[0]) == container || !pods[0].Status.ContainerStatuses[0].Ready) {
			return errors.New("no new container is ready")
		}
		return err
	})
	measure("listed", nodes+1)
	b.ReportMetric(0, "ns/op")
}

func numberAfter(b *testing.B, text, word string) string {
	match := regexp.MustCompile(word + `:?\s+(\d+)`).FindStringSubmatch(text)
	if match == nil {
		b.Fatalf("no %s in %s", word, text)
	}
	return match[1]
}

func megabytes(b *testing.B, status, field string) float64 {
	kibibytes, err := strconv.ParseFloat(numberAfter(b, status, field), 64)
	rig.Must(b, err)
	return kibibytes * 1024 / 1e6
}

// sampleNode has about the labels, annotations and images of a working node.
func sampleNode(i int) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{
		Name:        fmt.Sprintf("worker-%04d.rack-7.example.com", i),
		Labels:      map[string]string{},
		Annotations: map[string]string{kubeadm.CRISocketAnnotation: "unix:///var/run/containerd/containerd.sock"},
	}}
	node.Status.NodeInfo.KubeletVersion = "v1.33.4"
	for n := range 12 {
		node.Labels[fmt.Sprintf("topology.example.com/label-%d", n)] = fmt.Sprintf("value-%d-%d", n, i)
	}
	for n := range 6 {
		node.Annotations[fmt.Sprintf("network.example.com/annotation-%d", n)] = fmt.Sprintf("%064d", i)
	}
	for n := range 20 {
		name := fmt.Sprintf("registry.example.com/team/service-%d", n)
		node.Status.Images = append(node.Status.Images, corev1.ContainerImage{
			Names: []string{fmt.Sprintf("%s@sha256:%064d", name, n), name + ":v1.2.3"}, SizeBytes: 1 << 27,
		})
	}
	return node
}
