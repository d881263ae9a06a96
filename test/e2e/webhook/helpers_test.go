//go:build e2e && linux

package webhook

import (
	"context"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/test/e2e/webhook/rig"
	"github.com/cpjoin/cpjoin/test/lab"
)

const (
	absent      = "<absent>"
	outstanding = "cpjoin_webhook_outstanding_objects"
	findings    = "cpjoin_webhook_findings_total"
)

type suite struct{ *rig.Rig }

func run(t *testing.T, node *lab.Node, argv ...string) string {
	t.Helper()
	output, err := node.Run(t.Context(), argv...)
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return output
}

func annotation(object metav1.Object, key string) string {
	if value, present := object.GetAnnotations()[key]; present {
		return value
	}
	return absent
}

func expect[T comparable](got, want T) error {
	if got != want {
		return fmt.Errorf("got %v, want %v", got, want)
	}
	return nil
}

func (s suite) pod(ctx context.Context, name string) (*corev1.Pod, error) {
	return s.Client().CoreV1().Pods(metav1.NamespaceSystem).Get(ctx, name, metav1.GetOptions{})
}

func (s suite) awaitPodAnnotation(t *testing.T, name, key, want string) (pod *corev1.Pod) {
	t.Helper()
	rig.Eventually(t, name+" has "+key+"="+want, func(ctx context.Context) (err error) {
		pod, err = s.pod(ctx, name)
		if err != nil {
			return err
		}
		return expect(annotation(pod, key), want)
	})
	return pod
}

func (s suite) socketOf(t *testing.T, name string) string {
	t.Helper()
	node, err := s.Client().CoreV1().Nodes().Get(t.Context(), name, metav1.GetOptions{})
	rig.Must(t, err)
	return annotation(node, kubeadm.CRISocketAnnotation)
}

func (s suite) awaitSocketGone(t *testing.T, name string) {
	t.Helper()
	rig.Eventually(t, name+" has no CRI-socket annotation", func(context.Context) error {
		return expect(s.socketOf(t, name), absent)
	})
}

// annotateNode returns the Node as that very write stored it, so with what admission did and nothing of the sweep's.
func (s suite) annotateNode(t *testing.T, name, key, value string) *corev1.Node {
	t.Helper()
	patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %q}}}`, key, value)
	node, err := s.Client().CoreV1().Nodes().Patch(t.Context(), name, types.MergePatchType, patch,
		metav1.PatchOptions{})
	rig.Must(t, err)
	return node
}

// awaitEvent waits for an Event whose message has the text.
func (s suite) awaitEvent(t *testing.T, selector, text string) {
	t.Helper()
	rig.Eventually(t, "an Event with "+selector+" says "+text, func(ctx context.Context) error {
		events, err := s.Client().CoreV1().Events("").List(ctx, metav1.ListOptions{FieldSelector: selector})
		if err != nil {
			return err
		}
		for _, event := range events.Items {
			if strings.Contains(event.Message, text) {
				return nil
			}
		}
		return fmt.Errorf("none of %d does", len(events.Items))
	})
}

// refused runs kubectl, and expects it to fail with the text.
func (s suite) refused(t *testing.T, text string, args ...string) {
	t.Helper()
	if output, err := s.Command(t.Context(), "kubectl", args...).CombinedOutput(); err == nil ||
		!strings.Contains(string(output), text) {
		t.Errorf("kubectl %v should fail with %q; got %v: %s", args, text, err, output)
	}
}

func (s suite) impostor() *corev1.Pod {
	return &corev1.Pod{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{
			Name:      "impostor",
			Namespace: metav1.NamespaceSystem,
			Labels:    map[string]string{"component": "etcd", "tier": "control-plane"},
		},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: s.PauseImage()}}},
	}
}

// tryImpostor returns nil only if the webhook answered: a failed call admits the pod.
func (s suite) tryImpostor(ctx context.Context) error { return s.tryImpostorThrough(ctx, s.Client()) }

func (s suite) tryImpostorThrough(ctx context.Context, client kubernetes.Interface) error {
	_, err := client.CoreV1().Pods(metav1.NamespaceSystem).Create(ctx, s.impostor(), metav1.CreateOptions{
		DryRun: []string{metav1.DryRunAll},
	})
	if err == nil || !strings.Contains(err.Error(), "only a kubelet's own mirror pod") {
		return fmt.Errorf("the impostor was not denied; the result was: %s", fmt.Sprint(err))
	}
	return nil
}
