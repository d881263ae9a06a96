package controlplane

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

// Running is what a node's container runtime runs, by the pods' full names.
type Running map[string]RunningPod

// RunningPod is a pod with at least one running container. A pod that is being replaced has two UIDs.
type RunningPod struct {
	UIDs       []types.UID
	Containers int
}

// fullName is the kubelet's name for a static pod on a node, NAME_NAMESPACE.
func fullName(manifest *corev1.Pod, node string) string {
	return kubeadm.MirrorPodName(manifest.Name, node) + "_" + cmp.Or(manifest.Namespace, metav1.NamespaceDefault)
}

// ReadRunning asks the runtime, through the kubelet. A mirror pod's status would lag.
func ReadRunning(ctx context.Context, client kubernetes.Interface, node string) (Running, error) {
	pods, err := cluster.RuntimePods(ctx, client, node)
	running := Running{}
	for _, pod := range pods {
		name := pod.Name + "_" + pod.Namespace
		if len(pod.Spec.Containers) > 0 {
			running[name] = RunningPod{UIDs: append(running[name].UIDs, pod.UID), Containers: len(pod.Spec.Containers)}
		}
	}
	return running, err
}

// input tells processes.sh of the named pods.
func (r Running) input(names ...string) []string {
	var lines []string
	for _, name := range names {
		for _, uid := range r[name].UIDs {
			lines = append(lines, fmt.Sprintf("uid-%s %s", name, uid))
		}
	}
	return lines
}

// RunsAsPlanned fails unless the node runs each manifest's image and command line.
func RunsAsPlanned(ctx context.Context, client kubernetes.Interface, node string, planned staticpod.Manifests) error {
	wanted, err := cluster.KubeletPods(ctx, client, node)
	if err != nil {
		return err
	}
	running, err := ReadRunning(ctx, client, node)
	if err != nil {
		return err
	}
	for component, manifest := range planned {
		if err := running.matches(component, manifest, fullName(manifest, node), wanted); err != nil {
			return err
		}
	}
	return nil
}

func (r Running) matches(component string, manifest *corev1.Pod, name string, wanted []corev1.Pod) error {
	index := slices.IndexFunc(wanted, func(pod corev1.Pod) bool {
		return pod.Name+"_"+pod.Namespace == name && slices.Equal(r[name].UIDs, []types.UID{pod.UID})
	})
	if index < 0 {
		return fmt.Errorf("%s does not run", component)
	}
	got, want := kubeadm.ComponentContainer(&wanted[index], component), kubeadm.ComponentContainer(manifest, component)
	const hint = "; look for another file in " + kubeadm.ManifestsDir + " that defines it"
	switch {
	case got.Image != want.Image:
		return fmt.Errorf("%s runs %s, not %s"+hint, component, got.Image, want.Image)
	case !slices.Equal(slices.Concat(got.Command, got.Args), slices.Concat(want.Command, want.Args)):
		return fmt.Errorf("%s runs with other flags than were planned"+hint, component)
	}
	return nil
}
