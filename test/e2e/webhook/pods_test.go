//go:build e2e && linux

package webhook

import (
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/test/e2e/webhook/rig"
	"github.com/cpjoin/cpjoin/test/lab"
)

func (s suite) runImpostor(more ...string) []string {
	return append([]string{
		"run", "impostor", "--namespace=kube-system", "--image=" + s.PauseImage(),
		"--labels=component=etcd,tier=control-plane",
	}, more...)
}

func (s suite) joinFailsWithoutTheWebhook(t *testing.T) {
	ctx, n1, path := t.Context(), s.Node(1), kubeadm.ManifestPath(kubeadm.Etcd)
	manifest, err := n1.ReadFile(ctx, path)
	rig.Must(t, err)
	line := regexp.MustCompile(`(?m)^  annotations:\n.*` + regexp.QuoteMeta(kubeadm.EtcdURLAnnotation) + `.*\n`)
	// A kubelet that restarts etcd under its own live API server stalls for a minute, so stop both first.
	var containers []string
	for _, name := range []string{"kube-apiserver-n1", "etcd-n1"} {
		pod, err := s.pod(ctx, name)
		rig.Must(t, err)
		containers = append(containers, rig.ContainerID(pod))
	}
	run(t, n1, "systemctl", "stop", "kubelet")
	for _, id := range containers {
		run(t, n1, "ctr", "--namespace=k8s.io", "tasks", "kill", "--signal=SIGKILL", id)
	}
	rig.Must(t, n1.WriteFile(ctx, path, line.ReplaceAll(manifest, nil), 0o600))
	run(t, n1, "systemctl", "start", "kubelet")
	n2 := s.Boot(t, 2)
	s.awaitPodAnnotation(t, "etcd-n1", kubeadm.EtcdURLAnnotation, absent)

	var join []string
	rig.Eventually(t, "the control plane is back", func(ctx context.Context) (err error) {
		join, err = s.JoinCommand(ctx, true)
		return err
	})
	// The same join, but one that gives up on the annotation after seconds rather than a minute.
	flag := func(name string) string { return join[slices.Index(join, name)+1] }
	rig.Must(t, n2.WriteFile(ctx, "/root/join.yaml", fmt.Appendf(nil, `apiVersion: kubeadm.k8s.io/v1beta4
kind: JoinConfiguration
discovery: {bootstrapToken: {apiServerEndpoint: %q, token: %q, caCertHashes: [%q]}}
controlPlane: {certificateKey: %q}
timeouts: {kubernetesAPICall: 5s}
`, s.Endpoint(), flag("--token"), flag("--discovery-token-ca-cert-hash"), flag("--certificate-key")), 0o600))
	output, err := n2.Run(ctx, "kubeadm", "join", "--config=/root/join.yaml",
		"--ignore-preflight-errors="+lab.JoinPreflightErrors)
	if err == nil || !strings.Contains(err.Error(), "could not retrieve the list of etcd endpoints") {
		t.Fatalf("the join should fail for want of the annotation; got %v\n%s", err, output)
	}
	run(t, n2, "kubeadm", "reset", "--force", "--skip-phases=preflight,remove-etcd-member")
}

func (s suite) auditMode(t *testing.T) {
	s.Run(t, "kubectl", "create", "namespace", rig.Namespace)
	s.Run(t, "kubectl", "label", "namespace", rig.Namespace, "pod-security.kubernetes.io/enforce=restricted")
	s.Install(t, shortCA, "mode=audit")
	s.helmTest(t)
	s.AwaitMetric(t, 1, outstanding, `reason="EndpointRepaired"`)
	s.awaitPodAnnotation(t, "etcd-n1", kubeadm.EtcdURLAnnotation, absent)
	if output := s.Run(t, "kubectl",
		s.runImpostor("--dry-run=server")...); !strings.Contains(output, "audit mode, so not denied") {
		t.Errorf("no warning in: %s", output)
	}
}

func (s suite) repairsTheMirrorPod(t *testing.T) {
	url := "https://" + s.Node(1).Address.String() + ":2379"
	s.Install(t, shortCA)
	swept := s.awaitPodAnnotation(t, "etcd-n1", kubeadm.EtcdURLAnnotation, url)

	// The kubelet's next mirror pod must have the annotation from its very first version.
	pods := s.Client().CoreV1().Pods(metav1.NamespaceSystem)
	changes, err := pods.Watch(t.Context(), metav1.ListOptions{
		FieldSelector: "metadata.name=etcd-n1", ResourceVersion: swept.ResourceVersion, TimeoutSeconds: new(int64(120)),
	})
	rig.Must(t, err)
	defer changes.Stop()
	rig.Must(t, pods.Delete(t.Context(), "etcd-n1", metav1.DeleteOptions{}))
	created := "no new mirror pod"
	for change := range changes.ResultChan() {
		if change.Type == watch.Added {
			created = annotation(change.Object.(*corev1.Pod), kubeadm.EtcdURLAnnotation)
			break
		}
	}
	rig.Must(t, expect(created, url))
	s.AwaitMetric(t, 1, findings, `source="admission"`, `reason="EndpointRepaired"`, `action="set"`)
	if described := s.Run(t, "kubectl", "describe", "pod", "etcd-n1",
		"--namespace=kube-system"); !strings.Contains(described, "`kubectl cpjoin migrate-config` fixes the manifest") {
		t.Errorf("no Event names the cure:\n%s", described)
	}
}

func (s suite) joinSucceeds(t *testing.T) {
	n2, err := s.JoinControlPlane(t.Context(), 2)
	rig.Must(t, err)
	// The balancer now sends to n2 too, whose calls fail open until its kube-proxy has set up the Service.
	config := s.RESTConfig()
	config.Host = "https://" + netip.AddrPortFrom(n2.Address, kubeadm.DefaultAPIPort).String()
	direct, err := kubernetes.NewForConfig(config)
	rig.Must(t, err)
	rig.Eventually(t, "n2's API server reaches the webhook", func(ctx context.Context) error {
		return s.tryImpostorThrough(ctx, direct)
	})
}

func (s suite) deniesHarmfulWrites(t *testing.T) {
	const impostor, corrupt = "only a kubelet's own mirror pod", "kubeadm join and upgrade would fail"
	s.refused(t, impostor, s.runImpostor()...)
	s.refused(t, impostor,
		s.runImpostor("--annotations=kubernetes.io/config.mirror=x", `--overrides={"spec": {"nodeName": "n1"}}`)...)
	// As from a kubelet that runs with an admin's credentials.
	s.Run(t, "kubectl", "run", "etcd-other-n1", "--namespace=kube-system", "--image="+s.PauseImage(),
		"--labels=component=etcd,tier=control-plane",
		"--annotations=kubernetes.io/config.mirror=x", "--annotations=kubernetes.io/config.hash=x",
		"--annotations="+kubeadm.EtcdURLAnnotation+"=https://192.0.2.1:2379",
		`--overrides={"spec": {"nodeName": "n1"}}`, "--dry-run=server")
	s.refused(t, impostor, "label", "pods", "--namespace=kube-system", "--selector=k8s-app=kube-proxy",
		"component=etcd", "tier=control-plane")
	s.refused(t, corrupt, "annotate", "pod", "etcd-n2", "--namespace=kube-system", kubeadm.EtcdURLAnnotation+"-")
	s.refused(t, corrupt, "annotate", "pod", "kube-apiserver-n1", "--namespace=kube-system",
		"--overwrite", kubeadm.APIEndpointAnnotation+"=n1")
	s.refused(t, corrupt, "patch", "pod", "etcd-n2", "--namespace=kube-system", "--subresource=status", "--type=merge",
		fmt.Sprintf(`--patch={"metadata": {"annotations": {%q: null}}}`, kubeadm.EtcdURLAnnotation))

	output := s.Run(t, "kubectl", "annotate", "pod", "kube-apiserver-n1", "--namespace=kube-system",
		"--overwrite", "--dry-run=server", kubeadm.APIEndpointAnnotation+"=192.0.2.1:6443")
	if !strings.Contains(output, "Warning: cpjoin:") {
		t.Errorf("no warning of another API endpoint in: %s", output)
	}
	s.AwaitMetric(t, 0, findings, `reason="EndpointDiffers"`) // That was a dry run.
	s.helmTest(t)
}

func (s suite) ordinaryWritesPassItBy(t *testing.T) {
	before, err := s.Metric(t.Context(), "cpjoin_webhook_reviews_total")
	rig.Must(t, err)
	heartbeat := `--patch={"status": {"conditions": [{"type": "example.com/Beat", "status": "False"}]}}`
	s.Run(t, "kubectl", "run", "ordinary", "--namespace=kube-system", "--image="+s.PauseImage(), "--dry-run=server")
	s.Run(t, "kubectl", "run", "elsewhere", "--image="+s.PauseImage(), "--labels=component=etcd,tier=control-plane",
		"--dry-run=server")
	s.Run(t, "kubectl", "label", "node", "n1", "example.com/rack=7")
	s.Run(t, "kubectl", "patch", "node", "n1", "--subresource=status", heartbeat)
	s.Run(t, "kubectl", "patch", "pod", "etcd-n1", "--namespace=kube-system", "--subresource=status", heartbeat)
	after, err := s.Metric(t.Context(), "cpjoin_webhook_reviews_total")
	rig.Must(t, err)
	if before == 0 || after != before {
		t.Errorf("reviews went from %v to %v", before, after)
	}
}

// placeStaticPod has n2's kubelet run a pod that claims to be etcd, but has neither flags nor annotation.
func (s suite) placeStaticPod(t *testing.T, name string) (remove func()) {
	pod := s.impostor()
	pod.Name = name
	manifest, err := json.Marshal(pod)
	rig.Must(t, err)
	rig.Must(t, s.Node(2).WriteFile(t.Context(), kubeadm.ManifestPath(name), manifest, 0o600))
	return func() { run(t, s.Node(2), "rm", kubeadm.ManifestPath(name)) }
}

func (s suite) admitsAnUnderivableMirrorPod(t *testing.T) {
	remove := s.placeStaticPod(t, "odd")
	s.awaitPodAnnotation(t, "odd-n2", kubeadm.EtcdURLAnnotation, absent)
	s.awaitEvent(t, "involvedObject.name=odd-n2,reason=EndpointUnderivable", "cannot be derived")
	s.AwaitMetric(t, 1, outstanding, `reason="EndpointUnderivable"`)
	remove()
	s.AwaitMetric(t, 0, outstanding, `reason="EndpointUnderivable"`)
}

func (s suite) strictMode(t *testing.T) {
	defer s.placeStaticPod(t, "strict")()
	rig.Eventually(t, "the kubelet is denied", func(ctx context.Context) error {
		denials, err := s.Metric(ctx, findings, `reason="EndpointUnderivable"`, `action="deny"`)
		if err != nil {
			return err
		}
		return expect(denials > 0, true)
	})
	if _, err := s.pod(t.Context(), "strict-n2"); !apierrors.IsNotFound(err) {
		t.Errorf("the mirror pod should not exist; got %v", err)
	}
}
