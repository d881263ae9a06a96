//go:build e2e && linux

// Package status times `status`, and counts its requests, with few and with many workers.
package status

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/cpjoin/cpjoin/test/harness"
	"github.com/cpjoin/cpjoin/test/lab"
)

const (
	controlPlanes = 3
	manyWorkers   = 5000
	rounds        = 9
)

// BenchmarkStatus measures with no worker and with 5,000, which exist only in the API.
// Its baseline is `kubectl get nodes`.
func BenchmarkStatus(b *testing.B) {
	rig := harness.Up(b, lab.Options{ControlPlanes: controlPlanes})
	stopControllers(b, rig)
	few := measure(b, rig, "0-workers")
	addWorkers(b, rig)
	if many := measure(b, rig, "5000-workers"); !slices.Equal(few, many) {
		b.Errorf("the requests were %q, and with workers they are %q", few, many)
	}
	measureNodeOff(b, rig)
	b.ReportMetric(0, "ns/op")
}

// measureNodeOff begins at once, while the balancer and Kubernetes still count on the node.
func measureNodeOff(b *testing.B, rig *harness.Rig) {
	harness.Must(b, rig.Node(controlPlanes).PowerOff(b.Context()))
	fmt.Println("measuring with a node off")
	defer fmt.Println("measured with a node off")
	b.ReportMetric(seconds(func() { rig.Plugin(b, "status").Exits(1) }), "node-just-off-s")
	b.ReportMetric(seconds(func() { rig.Plugin(b, "status").Exits(1) }), "node-off-s")
	b.ReportMetric(seconds(func() { rig.Plugin(b, "status", "--deep").Exits(1) }), "node-off-deep-s")
	harness.Must(b, rig.Node(controlPlanes-1).PowerOff(b.Context()))
	b.ReportMetric(seconds(func() { rig.Plugin(b, "status").Exits(2).Says("quorum") }), "no-quorum-s")
}

// stopControllers keeps the controller managers from finding every new Node dead.
func stopControllers(b *testing.B, rig *harness.Rig) {
	const only = "--controllers=tokencleaner"
	for _, node := range rig.Nodes() {
		rig.Shell(b, node,
			"sed 's/--controllers=.*/"+only+
				"/' /etc/kubernetes/manifests/kube-controller-manager.yaml >/etc/kubernetes/edited\n"+
				"mv /etc/kubernetes/edited /etc/kubernetes/manifests/kube-controller-manager.yaml")
	}
	harness.Eventually(b, func() error {
		pods, err := rig.Client().CoreV1().Pods(metav1.NamespaceSystem).List(b.Context(), metav1.ListOptions{
			LabelSelector: "component=kube-controller-manager",
		})
		if err != nil {
			return err
		}
		edited := slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool {
			return !slices.Contains(pod.Spec.Containers[0].Command, only)
		})
		if len(edited) < controlPlanes {
			return fmt.Errorf("%d controller managers have restarted", len(edited))
		}
		return nil
	})
}

func addWorkers(b *testing.B, rig *harness.Rig) {
	config := rig.RESTConfig()
	config.QPS = -1
	client, err := kubernetes.NewForConfig(config)
	harness.Must(b, err)
	creators, ctx := errgroup.WithContext(b.Context())
	creators.SetLimit(8)
	for i := range manyWorkers {
		creators.Go(func() error { return addWorker(ctx, client, i) })
	}
	harness.Must(b, creators.Wait())
}

// addWorker makes a Node with about the labels and images of a working one, and its pod in kube-system.
func addWorker(ctx context.Context, client kubernetes.Interface, i int) error {
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("worker-%04d", i), Labels: map[string]string{}},
	}
	for n := range 12 {
		node.Labels[fmt.Sprintf("topology.example.com/label-%d", n)] = fmt.Sprintf("value-%d-%d", n, i)
	}
	for n := range 20 {
		name := fmt.Sprintf("registry.example.com/team/service-%d", n)
		node.Status.Images = append(node.Status.Images, corev1.ContainerImage{
			Names: []string{fmt.Sprintf("%s@sha256:%064d", name, n), name + ":v1.2.3"},
		})
	}
	if _, err := client.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{}); err != nil {
		return err
	}
	_, err := client.CoreV1().Pods(metav1.NamespaceSystem).Create(ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "agent-" + node.Name},
		Spec: corev1.PodSpec{
			NodeName:   node.Name,
			Containers: []corev1.Container{{Name: "agent", Image: "registry.example.com/agent:v1"}},
		},
	}, metav1.CreateOptions{})
	return err
}

// measure returns the requests of one run, sorted.
func measure(b *testing.B, rig *harness.Rig, size string) []string {
	harness.Eventually(b, func() error { return rig.PluginCommand(b, "status").Run() })
	fmt.Println("measuring with", size)
	defer fmt.Println("measured with", size)
	var ours, baseline []float64
	for range rounds {
		ours = append(ours, seconds(func() { harness.Must(b, rig.PluginCommand(b, "status").Run()) }))
	}
	for range 3 {
		baseline = append(baseline, seconds(func() { rig.Kubectl(b, "get", "nodes") }))
	}
	run, requests := rig.Requests(b, "status")
	run.Exits(0)
	slices.Sort(ours)
	slices.Sort(baseline)
	slices.Sort(requests)
	b.Logf("%s: status took %.2f s, kubectl get nodes %.2f s; the requests are %q", size, ours, baseline, requests)
	b.ReportMetric(ours[rounds/2], size+"-median-s")
	b.ReportMetric(ours[rounds-1], size+"-slowest-s")
	b.ReportMetric(baseline[1], size+"-get-nodes-s")
	b.ReportMetric(float64(len(requests)), size+"-requests")
	b.ReportMetric(float64(run.PeakMemory)/1e6, size+"-peak-MB")
	return requests
}

func seconds(work func()) float64 {
	began := time.Now()
	work()
	return time.Since(began).Seconds()
}
