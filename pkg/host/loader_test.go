package host

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
)

func TestAHelperMountsLib64OnlyWhereItsLoaderIsThere(t *testing.T) {
	for _, complaint := range []string{
		"", "exec /usr/bin/nsenter: no such file or directory\n",
		"exec container process (missing dynamic library?) `/usr/bin/nsenter`: No such file or directory",
	} {
		needed := complaint != ""
		client, mounted := fake.NewClientset(), false
		client.PrependReactor("create", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
			pod := action.(clienttesting.CreateAction).GetObject().(*corev1.Pod)
			mounted = slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.HostPath.Path == lib64 })
			state := corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
			if needed && !mounted {
				state = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 255, Message: complaint}}
			}
			pod.Status = corev1.PodStatus{
				StartTime: new(metav1.Now()), ContainerStatuses: []corev1.ContainerStatus{{Name: containerName, State: state}},
			}
			return false, nil, nil
		})
		node := &corev1.Node{Status: corev1.NodeStatus{NodeInfo: corev1.NodeSystemInfo{Architecture: "arm64"}}}
		_, err := NewPool(client, nil, Options{Namespace: "kube-system"}).Open(t.Context(), node, "pause:3.10")
		if err != nil || mounted != needed {
			t.Errorf("needed: %t, mounted: %t, error: %v", needed, mounted, err)
		}
	}
}

func TestASandboxImageOfAnyNameGetsTheNodesTools(t *testing.T) {
	for given, mounts := range map[string]bool{
		"": true, "example.test/sandbox:1": true, "rancher/mirrored-pause:3.6": true, "pause.test/busybox:1": false,
	} {
		pod := NewPool(nil, nil, Options{Image: given}).helperPod("n1", "example.test/sandbox:1", []string{"/usr"})
		if got := len(pod.Spec.Volumes) > 0; got != mounts {
			t.Errorf("with --image=%s, it mounts /usr: %t", given, got)
		}
	}
}
