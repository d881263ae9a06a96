//go:build e2e && linux

// Package migrate_test runs `kubectl cpjoin migrate-config` against a real cluster.
package migrate_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/migrate"
	"github.com/cpjoin/cpjoin/test/harness"
)

const (
	labSocket   = "unix:///var/run/containerd/containerd.sock"
	wrongSocket = "unix:///run/crio/crio.sock"
	socketFlag  = "--container-runtime-endpoint"
)

type rig struct{ *harness.Rig }

type result struct {
	Outcome  string
	Findings check.Findings
	Details  migrate.Result
}

func decode(run *harness.Run) (r result) {
	run.Decode(&r)
	return r
}

func (r result) expect(t *testing.T, want string) {
	t.Helper()
	got := fmt.Sprintf("%s config=%s", r.Outcome, r.Details.Config.Status)
	for _, node := range r.Details.Nodes {
		got += fmt.Sprintf(" %s=%s", node.Name, node.Status)
	}
	if got != want {
		t.Errorf("result is %q, want %q", got, want)
	}
}

func (r rig) annotations(t *testing.T, node int) map[string]string {
	t.Helper()
	object, err := r.Client().CoreV1().Nodes().Get(t.Context(), r.Node(node).Name, metav1.GetOptions{})
	if err != nil {
		t.Fatal(err)
	}
	return object.Annotations
}

func (r rig) kubeletFiles(t *testing.T, node int) string {
	t.Helper()
	return r.Shell(t, node,
		"cd /var/lib/kubelet; tail -n +1 *config.yaml kubeadm-flags.env; "+
			"stat -c '%n %a %U' *config.yaml kubeadm-flags.env")
}

func (r rig) kubeletPID(t *testing.T, node int) string {
	t.Helper()
	return r.Shell(t, node, "systemctl show -p MainPID --value kubelet")
}

func (r rig) configData(t *testing.T, name string) map[string]string {
	t.Helper()
	configMap, err := r.Client().CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(t.Context(), name, metav1.GetOptions{})
	if err != nil {
		t.Fatal(err)
	}
	return configMap.Data
}

// ageConfig makes kubeadm-config look as in a cluster that has been upgraded for years.
func (r rig) ageConfig(t *testing.T) map[string]string {
	t.Helper()
	patch, err := json.Marshal(corev1.ConfigMap{Data: map[string]string{
		"ClusterStatus": "apiVersion: kubeadm.k8s.io/v1beta2\nkind: ClusterStatus\napiEndpoints: {}\n",
		kubeadm.ClusterConfigKey: fmt.Sprintf(`apiVersion: kubeadm.k8s.io/v1beta3
kind: ClusterConfiguration
kubernetesVersion: v%s
controlPlaneEndpoint: %s
apiServer:
  timeoutForControlPlane: 4m0s
scheduler:
  extraArgs:
    profiling: "false" # for the audit
networking:
  podSubnet: 10.244.0.0/16
  serviceSubnet: 10.96.0.0/12
`, r.Version(), r.Endpoint()),
	}})
	if err != nil {
		t.Fatal(err)
	}
	r.Kubectl(t, "-n", "kube-system", "patch", "configmap", kubeadm.ConfigMapName, "--type=merge", "-p", string(patch))
	return r.configData(t, kubeadm.ConfigMapName)
}

// containers lists the running containers of every pod but the helpers.
func (r rig) containers(t *testing.T) string {
	t.Helper()
	return r.Kubectl(t, "get", "pods", "-A", "-l", "!cpjoin.github.io/run", "-o",
		`jsonpath={range .items[*]}{.metadata.name} {.status.containerStatuses[*].containerID}{"\n"}{end}`)
}

func (r rig) awaitPods(t *testing.T) {
	t.Helper()
	r.Kubectl(t, "wait", "pods", "-A", "-l", "!cpjoin.github.io/run", "--for=condition=Ready", "--timeout=3m")
}

func (r rig) expectMigrated(t *testing.T, node int) {
	t.Helper()
	annotations := r.annotations(t, node)
	if _, kept := annotations[kubeadm.CRISocketAnnotation]; kept ||
		annotations[kubeadm.CRISocketMarker] != kubeadm.CRISocketMarkerV1 {
		t.Errorf("n%d has the annotations %v", node, annotations)
	}
	for _, path := range []string{kubeadm.KubeletInstanceConfig, kubeadm.KubeletConfig} {
		if line := r.Shell(t, node, "grep ^containerRuntimeEndpoint: "+path); !strings.Contains(line, labSocket) {
			t.Errorf("%s on n%d has %s", path, node, line)
		}
	}
	if flags := r.Shell(t, node, "cat "+kubeadm.KubeletFlags); strings.Contains(flags, socketFlag) ||
		!strings.Contains(flags, `="--`) {
		t.Errorf("n%d has the flags %s", node, flags)
	}
}

// editManifest runs sed on a manifest, waits until the kubelet runs the result, and returns the manifest as it was.
func (r rig) editManifest(t *testing.T, node int, component, script string) (original string) {
	t.Helper()
	path, name := kubeadm.ManifestPath(component), kubeadm.MirrorPodName(component, r.Node(node).Name)
	hashIfReady := func() string {
		pod, err := r.Client().CoreV1().Pods(metav1.NamespaceSystem).Get(t.Context(), name, metav1.GetOptions{})
		if err != nil || len(pod.Status.ContainerStatuses) == 0 || !pod.Status.ContainerStatuses[0].Ready {
			return ""
		}
		return pod.Annotations[corev1.MirrorPodAnnotationKey]
	}
	awaitOtherThan := func(old string) (hash string) {
		harness.Eventually(t, func() error {
			hash = hashIfReady()
			if hash == "" || hash == old {
				return fmt.Errorf("%s is not ready on its manifest", name)
			}
			return nil
		})
		return hash
	}
	old := awaitOtherThan("")
	original = r.Shell(t, node, "cat "+path)
	r.Write(t, node, path, r.Shell(t, node, fmt.Sprintf("sed '%s' %s", script, path))+"\n")
	awaitOtherThan(old)
	return original
}
