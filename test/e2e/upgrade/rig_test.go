//go:build e2e && linux

// Package upgrade runs `kubectl cpjoin upgrade` against real clusters.
package upgrade

import (
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/cpjoin/cpjoin/test/harness"
	"github.com/cpjoin/cpjoin/test/lab"
)

const (
	manifests      = "/etc/kubernetes/manifests/"
	kubeletConfig  = "/var/lib/kubelet/config.yaml"
	noEtcdPatch    = "--ignore-checks=etcd-version"
	memoryLimit    = 250e6
	nextVersion    = "1.34.3"
	registryPrefix = "registry.k8s.io/"
)

// rig is a cluster that is about to be upgraded.
type rig struct {
	*harness.Rig
	// target is the last of the options' Images, with its v.
	target string
	// source is the flag that says where the programs come from.
	source  string
	stacked bool
}

// up starts a cluster, and a mirror that serves the releases in options.Images.
func up(t *testing.T, options lab.Options) rig {
	t.Helper()
	r := rig{
		Rig:     harness.Up(t, options),
		target:  "v" + options.Images[len(options.Images)-1],
		stacked: !options.ExternalEtcd,
	}
	r.DiagnoseOnFailure(t)
	r.source = "--mirror=" + r.Mirror(t, options.Images...)
	return r
}

func (r rig) controlPlane() []int { return r.Nodes()[:r.ControlPlanes()] }

func (r rig) address(node int, port uint16) string {
	return netip.AddrPortFrom(r.Node(node).Address, port).String()
}

func (r rig) configMap(t *testing.T, name, key string) string {
	t.Helper()
	configMap, err := r.Client().CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(t.Context(), name, metav1.GetOptions{})
	must(t, err)
	return configMap.Data[key]
}

func (r rig) clusterConfiguration(t *testing.T) string {
	t.Helper()
	return r.configMap(t, "kubeadm-config", "ClusterConfiguration")
}

// configWithArgument returns a --config flag:
// the cluster's configuration at the target, with one extraArg for a component.
func (r rig) configWithArgument(t *testing.T, component, name, value string) string {
	t.Helper()
	live, err := yaml.YAMLToJSON([]byte(r.clusterConfiguration(t)))
	must(t, err)
	changed, err := jsonpatch.MergePatch(live,
		fmt.Appendf(nil, `{"kubernetesVersion": %q, %q: {"extraArgs": [{"name": %q, "value": %q}]}}`,
			r.target, component, name, value))
	must(t, err)
	text, err := yaml.JSONToYAML(changed)
	must(t, err)
	return configFlag(t, string(text))
}

func configFlag(t *testing.T, text string) string {
	return "--config=" + filepath.Join(harness.Dir(t, map[string]string{"config.yaml": text}), "config.yaml")
}

// patchesWithFlag returns a --patches flag that adds one flag to a component.
func patchesWithFlag(t *testing.T, component, flag string) string {
	return "--patches=" + harness.Dir(t, map[string]string{
		component + "+json.yaml": fmt.Sprintf("- {op: add, path: /spec/containers/0/command/-, value: %q}\n", flag),
	})
}

func (r rig) addFlagByHand(t *testing.T, node int, component, flag string) {
	t.Helper()
	path := manifests + component + ".yaml"
	r.Write(t, node, path,
		r.Shell(t, node, fmt.Sprintf(`sed 's#^    - %s$#&\n    - %s#' %s`, component, flag, path))+"\n")
}

// awaitFlag waits until the component's pod is Ready with that flag.
func (r rig) awaitFlag(t *testing.T, node int, component, flag string) {
	t.Helper()
	name := component + "-" + r.Node(node).Name
	harness.Eventually(t, func() error {
		pod, err := r.Client().CoreV1().Pods(metav1.NamespaceSystem).Get(t.Context(), name, metav1.GetOptions{})
		if err == nil && (!slices.Contains(pod.Spec.Containers[0].Command, flag) || !available(*pod)) {
			return fmt.Errorf("%s is not Ready with %s", name, flag)
		}
		return err
	})
}

func available(pod corev1.Pod) bool {
	return pod.DeletionTimestamp == nil &&
		slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
			return condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue
		})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectContains(t *testing.T, what, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("%s lacks %q:\n%s", what, want, got)
		}
	}
}

func expectLacks(t *testing.T, what, got, unwanted string) {
	t.Helper()
	if strings.Contains(got, unwanted) {
		t.Errorf("%s holds %q:\n%s", what, unwanted, got)
	}
}
