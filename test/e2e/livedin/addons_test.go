//go:build e2e && matrix && linux

package livedin

import (
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/addon"
	"github.com/cpjoin/cpjoin/test/harness"
	"github.com/cpjoin/cpjoin/test/lab"
)

// addOnsCorefile is the default of 1.31, with an upstream of the admin's.
const addOnsCorefile = `.:53 {
    errors
    health {
       lameduck 5s
    }
    ready
    kubernetes cluster.local in-addr.arpa ip6.arpa {
       pods insecure
       fallthrough in-addr.arpa ip6.arpa
       ttl 30
    }
    prometheus :9153
    forward . 10.77.0.1 {
       max_concurrent 1000
    }
    cache 30
    import custom/*.override
    loop
    reload
    loadbalance
}
`

// TestMatrixLivedInAddOns upgrades a cluster whose admin has edited all that kubeadm would reset,
// with a kill on the way.
func TestMatrixLivedInAddOns(t *testing.T) {
	r := harness.Up(t, lab.Options{Version: "1.33.4", CoreDNS: true, Images: []string{"1.34.3"}})
	system := func(args ...string) string { return r.Kubectl(t, append([]string{"-n", "kube-system"}, args...)...) }
	mirror := "--mirror=" + r.Mirror(t, "1.34.3")
	upgrade := func(verb string, args ...string) []string {
		return append([]string{"upgrade", verb, "v1.34.3", mirror}, args...)
	}
	apply := upgrade("apply", "--yes", "--ignore-checks=etcd-version")
	addOnsEdit(t, r, system)
	before := addOnsDump(t, r)

	var diff struct {
		Details struct {
			Diffs  []struct{ Node, Path string }
			AddOns []struct{ Kept []string }
		}
	}
	r.Plugin(t, upgrade("diff", "-o", "json")...).Exits(1).Decode(&diff)
	var shown, kept []string
	for _, file := range diff.Details.Diffs {
		if file.Node == "" {
			shown = append(shown, file.Path)
		}
	}
	for _, object := range diff.Details.AddOns {
		kept = append(kept, object.Kept...)
	}
	harness.ExpectContains(t, strings.Join(kept, "\n"), "data.Corefile", "data.kubeconfig.conf",
		"resources.limits.memory", "rules")

	t.Run("a Corefile that the running CoreDNS has refused to reload", func(t *testing.T) {
		store := func(corefile string) {
			system("patch", "configmap", "coredns", "-p", fmt.Sprintf(`{"data": {"Corefile": %q}}`, corefile))
		}
		system("rollout", "status", "--timeout=2m", "deployment/coredns")
		defer store(addOnsCorefile)
		store(strings.Replace(addOnsCorefile, "max_concurrent", "max_concurent", 1))
		r.Plugin(t, apply...).Exits(1).Says("corefile", "unknown property 'max_concurent'")
	})

	// By then no node has the old kubeadm.
	r.Start(t, apply...).SignalAfter("note in the journal that the cluster's objects", syscall.SIGKILL).Wait()
	r.Plugin(t, append(apply, "--take-over", "--verbose")...).Exits(0).Says("keeps your data.Corefile")

	after := addOnsDump(t, r)
	if difference := cmp.Diff(slices.Sorted(slices.Values(shown)), addOnsChanged(before, after)); difference != "" {
		t.Errorf("the objects that changed (-shown +changed):\n%s", difference)
	}
	harness.ExpectContains(t, after["kube-system/deployment/coredns"], "coredns:v1.12.1", "memory: 300Mi",
		"replicas: 1", "port: liveness-probe")
	harness.ExpectContains(t, after["kube-system/daemonset/kube-proxy"], "kube-proxy:v1.34.3", "memory: 200Mi")
	harness.ExpectContains(t, after["kube-system/configmap/kubeadm-config"], "kubernetesVersion: v1.34.3", "# ours")
	harness.ExpectContains(t,
		system("get", "configmaps", "-l", "cpjoin.github.io/addons-backup-format=1", "-o", "jsonpath={..data}"),
		"kube-proxy:v1.33.4", "coredns:v1.12.0")
	system("rollout", "status", "--timeout=2m", "daemonset/kube-proxy")
	system("rollout", "status", "--timeout=2m", "deployment/coredns")

	stored := system("get", "configmap", "kubeadm-config", "-o", "jsonpath={.data.ClusterConfiguration}")
	config := harness.Dir(t, map[string]string{
		"config.yaml": strings.Replace(stored, "clusterName: ", "clusterName: new-", 1),
	})
	patches := harness.Dir(t, map[string]string{"corednsdeployment.yaml": "metadata: {labels: {patched: here}}"})
	r.Shell(t, 1, "echo '# ours' >>/var/lib/kubelet/config.yaml")
	r.Plugin(t, append(apply, "--config="+filepath.Join(config, "config.yaml"), "--patches="+patches)...).Exits(0)
	last := addOnsDump(t, r)
	want := []string{"kube-system/configmap/kubeadm-config", "kube-system/deployment/coredns"}
	if difference := cmp.Diff(want, addOnsChanged(after, last)); difference != "" {
		t.Errorf("the objects that --config and --patches changed (-want +got):\n%s", difference)
	}
	harness.ExpectContains(t, last["kube-system/deployment/coredns"], "patched: here", "memory: 300Mi")
	harness.ExpectContains(t, r.Shell(t, 1, "cat /var/lib/kubelet/config.yaml"), "# ours")
	r.Plugin(t, upgrade("diff")...).Exits(0)

	t.Run("new pods that crash", func(t *testing.T) {
		patch := func(args string) string {
			return "--patches=" + harness.Dir(t, map[string]string{
				"corednsdeployment2.yaml": "spec: {template: {spec: {containers: [{name: coredns, args: " + args + "}]}}}",
			})
		}
		// With the check waived, only the rollout can show it.
		r.Plugin(t, append(apply, "--ignore-checks=corefile", patch("[-nosuch]"))...).Exits(1).
			Says("the new coredns does not work", "keeps exiting", "are rolled back")
		// The Deployment has a new revision, and the work is unfinished.
		now, want := addOnsDump(t, r), []string{"kube-system/configmap/cpjoin-journal", "kube-system/deployment/coredns"}
		if changed := addOnsChanged(last, now); !slices.Equal(changed, want) || strings.Contains(now[want[1]], "-nosuch") {
			t.Errorf("%v have changed, and the Deployment is:\n%s", changed, now[want[1]])
		}
		system("rollout", "status", "--timeout=2m", "deployment/coredns")
		r.Plugin(t, append(apply, patch("[-conf, /etc/coredns/Corefile, -quiet]"))...).Exits(0)
		harness.ExpectContains(t, system("get", "pods", "-l", "k8s-app=kube-dns", "-o", "yaml"), "-quiet")
	})
	r.ExpectNoLeftovers(t, 1)
}

func addOnsEdit(t *testing.T, r *harness.Rig, system func(...string) string) {
	set := func(name, key string, edit func(string) string) {
		configMap, err := r.Client().CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(t.Context(), name,
			metav1.GetOptions{})
		harness.Must(t, err)
		system("patch", "configmap", name, "--type=merge",
			"-p", fmt.Sprintf(`{"data": {%q: %q, "note": "ours"}}`, key, edit(configMap.Data[key])))
	}
	comment := func(text string) string { return "# ours\n" + text }
	set("coredns", "Corefile", func(string) string { return addOnsCorefile })
	set("kube-proxy", "kubeconfig.conf", func(text string) string {
		return strings.Replace(text, r.LoadBalancer(), r.Node(1).Address.String()+":6443", 1)
	})
	set("kubelet-config", "kubelet", comment)
	set("kubeadm-config", "ClusterConfiguration", comment)
	system("set", "resources", "deployment/coredns", "--limits=memory=300Mi")
	system("scale", "deployment/coredns", "--replicas=1")
	system("set", "resources", "daemonset/kube-proxy", "--requests=memory=200Mi")
	system("annotate", "service/kube-dns", "serviceaccount/coredns", "role/kubeadm:nodes-kubeadm-config", "owner=us")
	system("patch", "clusterrole", "system:coredns", "--type=json", "-p",
		`[{"op": "add", "path": "/rules/-", "value": {"apiGroups": [""], "resources": ["nodes"], "verbs": ["get"]}}]`)
	// kubeadm's documentation advises this against nodes that join unasked.
	system("delete", "clusterrolebinding", "kubeadm:node-autoapprove-bootstrap")
}

// addOnsDump has the YAML of every object that kubeadm might write, by its ID.
func addOnsDump(t *testing.T, r *harness.Rig) map[string]string {
	const kinds = "configmaps,deployments,daemonsets,services,serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings"
	var list struct{ Items addon.Objects }
	harness.Must(t, json.Unmarshal([]byte(r.Kubectl(t, "get", kinds, "--all-namespaces", "-o", "json")), &list))
	dump := map[string]string{}
	for _, object := range list.Items {
		// The first are cpjoin's backups and its history. The control plane writes the others by itself.
		text := object.YAML()
		if id := object.ID(); !strings.Contains(id, "-backup-") && !strings.HasSuffix(id, "/cpjoin-history") &&
			!strings.Contains(text, "kubernetes.io/bootstrapping: rbac-defaults") &&
			!strings.HasSuffix(id, "-controller") && !strings.Contains(id, "apiserver-") {
			dump[id] = text
		}
	}
	return dump
}

func addOnsChanged(before, after map[string]string) []string {
	all := maps.Clone(before)
	maps.Copy(all, after)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(id string) bool { return before[id] == after[id] })
}
