//go:build e2e && linux

package webhook

import (
	"context"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/test/e2e/webhook/rig"
)

const socket = "unix:///var/run/containerd/containerd.sock"

func turnGateOn(config string) string { return config + "featureGates: {NodeLocalCRISocket: true}\n" }

// editClusterConfig returns what the configuration was.
func (s suite) editClusterConfig(t *testing.T, edit func(string) string) string {
	configMaps := s.Client().CoreV1().ConfigMaps(metav1.NamespaceSystem)
	configMap, err := configMaps.Get(t.Context(), kubeadm.ConfigMapName, metav1.GetOptions{})
	rig.Must(t, err)
	before := configMap.Data[kubeadm.ClusterConfigKey]
	configMap.Data[kubeadm.ClusterConfigKey] = edit(before)
	_, err = configMaps.Update(t.Context(), configMap, metav1.UpdateOptions{})
	rig.Must(t, err)
	return before
}

func (s suite) neededSocketStays(t *testing.T) {
	// With the gate off, not even the marker makes it stale.
	marked := s.annotateNode(t, "n1", kubeadm.CRISocketMarker, kubeadm.CRISocketMarkerV1)
	rig.Must(t, expect(annotation(marked, kubeadm.CRISocketAnnotation), socket))
	s.AwaitMetric(t, 2, outstanding, `reason="CRISocketKept"`)
	run(t, s.Node(1), "kubeadm", "upgrade", "diff", "v"+s.Version())

	output := s.Run(t, "kubectl", "annotate", "node", "n2", "--dry-run=server", kubeadm.CRISocketAnnotation+"-")
	if !strings.Contains(output, "kubeadm upgrade may fail on this node") {
		t.Errorf("no warning in: %s", output)
	}
}

func (s suite) staleSocketGoes(t *testing.T) {
	s.editClusterConfig(t, turnGateOn)
	s.awaitSocketGone(t, "n1")
	s.AwaitMetric(t, 1, findings, `source="sweep"`, `reason="CRISocketRemoved"`)
	s.AwaitMetric(t, 1, outstanding, `reason="CRISocketKept"`)
	rig.Must(t, expect(s.socketOf(t, "n2"), socket))

	config := s.editClusterConfig(t, func(string) string { return "{" })
	s.AwaitMetric(t, 0, "cpjoin_webhook_cluster_config_readable")
	rig.Must(t, expect(
		annotation(s.annotateNode(t, "n1", kubeadm.CRISocketAnnotation, socket), kubeadm.CRISocketAnnotation), socket))
	s.AwaitMetric(t, 2, outstanding, `reason="CRISocketKept"`)
	s.editClusterConfig(t, func(string) string { return config })
	s.AwaitMetric(t, 2, "cpjoin_webhook_cluster_config_readable")
	s.awaitSocketGone(t, "n1")

	rig.Must(t, expect(
		annotation(s.annotateNode(t, "n1", kubeadm.CRISocketAnnotation, socket), kubeadm.CRISocketAnnotation), absent))
	created, err := s.Client().CoreV1().Nodes().Create(t.Context(),
		&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n9", Annotations: map[string]string{
			kubeadm.CRISocketAnnotation: socket, kubeadm.CRISocketMarker: kubeadm.CRISocketMarkerV1,
		}}}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	rig.Must(t, err)
	rig.Must(t, expect(annotation(created, kubeadm.CRISocketAnnotation), absent))
}

// versionProvesSocketStale only says that the cluster and one Node are on 1.37.
func (s suite) versionProvesSocketStale(t *testing.T) {
	nodes := s.Client().CoreV1().Nodes()
	_, err := nodes.Create(t.Context(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "n9", Annotations: map[string]string{kubeadm.CRISocketAnnotation: socket}},
		Status:     corev1.NodeStatus{NodeInfo: corev1.NodeSystemInfo{KubeletVersion: "v1.37.2"}},
	}, metav1.CreateOptions{})
	rig.Must(t, err)
	s.AwaitMetric(t, 2, outstanding, `reason="CRISocketKept"`)

	config := s.editClusterConfig(t, func(config string) string {
		return strings.ReplaceAll(config, "v"+s.Version(), "v1.37.2")
	})
	s.awaitSocketGone(t, "n9")
	rig.Must(t, expect(s.socketOf(t, "n2"), socket))
	s.editClusterConfig(t, func(string) string { return config })
	rig.Must(t, nodes.Delete(t.Context(), "n9", metav1.DeleteOptions{}))
}

func (s suite) verifiesNodes(t *testing.T) {
	// n2 has no instance file, so its pod cannot start, and the attempt must not make one.
	s.awaitEvent(t, "involvedObject.namespace="+rig.Namespace+",reason=FailedMount", kubeadm.KubeletInstanceConfig)
	run(t, s.Node(2), "test", "!", "-e", kubeadm.KubeletInstanceConfig)
	rig.Must(t, expect(s.socketOf(t, "n2"), socket))
	rig.Must(t, s.Node(2).WriteFile(t.Context(), kubeadm.KubeletInstanceConfig,
		[]byte("containerRuntimeEndpoint: "+socket+"\n"), 0o644))

	// n1's file names another socket than its annotation.
	rig.Must(t, s.Node(1).WriteFile(t.Context(), kubeadm.KubeletInstanceConfig,
		[]byte("containerRuntimeEndpoint: unix:///run/other.sock\n"), 0o644))
	s.Run(t, "kubectl", "annotate", "node", "n1", kubeadm.CRISocketMarker+"-", kubeadm.CRISocketAnnotation+"="+socket)
	s.awaitEvent(t, "involvedObject.name=n1,reason=NodeNotVerified", "/run/other.sock")
	rig.Must(t, expect(s.socketOf(t, "n1"), socket))

	s.awaitSocketGone(t, "n2")
	run(t, s.Node(2), "kubeadm", "upgrade", "diff", "v"+s.Version())
	s.awaitNoVerifyingPods(t)
}

func (s suite) awaitNoVerifyingPods(t *testing.T) {
	t.Helper()
	rig.Eventually(t, "the verifying pods are gone", func(ctx context.Context) error {
		pods, err := s.Client().CoreV1().Pods(rig.Namespace).List(ctx, metav1.ListOptions{
			LabelSelector: "app.kubernetes.io/component=verify",
		})
		if err != nil {
			return err
		}
		return expect(len(pods.Items), 0)
	})
}
