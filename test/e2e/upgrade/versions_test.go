//go:build e2e && linux

package upgrade

import (
	"path"
	"strings"
	"testing"
)

// expectUpgraded checks what must hold on those nodes the moment that the command reports success.
func (r rig) expectUpgraded(t *testing.T, nodes ...int) {
	t.Helper()
	for _, node := range nodes {
		t.Run(r.Node(node).Name+" is upgraded", func(t *testing.T) {
			r.expectKubelet(t, node, r.target)
			expectContains(t, "kubeadm's version", r.Shell(t, node, "kubeadm version -o short"), r.target)
			expectContains(t, "kubectl's version", r.Shell(t, node, "kubectl version --client"), r.target)
			if node <= r.ControlPlanes() {
				r.expectControlPlane(t, node, r.target)
				r.expectEtcdAsKubeadmNamesIt(t, node)
				r.expectKubeletOnLocalAPIServer(t, node)
			}
		})
	}
	config := r.clusterConfiguration(t)
	expectContains(t, "kubeadm-config", config, "kubernetesVersion: "+r.target)
	expectLacks(t, "kubeadm-config", config, "imageTag")
}

// expectKubelet looks at the program that is installed, the one that runs, and the Node.
func (r rig) expectKubelet(t *testing.T, node int, version string) {
	t.Helper()
	expectContains(t, "the installed kubelet's version", r.Shell(t, node, "kubelet --version"), version)
	expectContains(t, "the running kubelet's version",
		r.Shell(t, node, "/proc/$(pgrep -x kubelet)/exe --version"), version)
	expectContains(t, "the Node", r.Kubectl(t, "get", "node", r.Node(node).Name, "-o",
		`jsonpath={.status.nodeInfo.kubeletVersion} Ready={.status.conditions[?(@.type=="Ready")].status}`),
		version, "Ready=True")
}

// healthScript fails unless the node's three components say that they are well.
func (r rig) healthScript(node int) string {
	return "for url in https://" + r.address(node, 6443) +
		"/readyz https://127.0.0.1:10257/healthz https://127.0.0.1:10259/healthz; do " +
		`curl -sSkf --max-time 5 "$url" || { echo "$url is not well" >&2; exit 1; }; done`
}

func (r rig) expectControlPlane(t *testing.T, node int, version string) {
	t.Helper()
	for _, component := range []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler"} {
		expectContains(t, component+".yaml", r.Shell(t, node, "grep ' image: ' "+manifests+component+".yaml"),
			component+":"+version)
	}
	expectContains(t, "the API server's version",
		r.Shell(t, node, "curl -sSkf https://"+r.address(node, 6443)+"/version"), `"gitVersion": "`+version)
	r.Shell(t, node, r.healthScript(node))
}

func (r rig) expectEtcdAsKubeadmNamesIt(t *testing.T, node int) {
	t.Helper()
	if !r.stacked {
		expectLacks(t, "the manifests' directory", r.Shell(t, node, "ls "+manifests), "etcd")
		return
	}
	image := r.Shell(t, node, "kubeadm config images list --kubernetes-version "+r.target+" | grep /etcd:")
	expectContains(t, "etcd.yaml", r.Shell(t, node, "grep ' image: ' "+manifests+"etcd.yaml"), image)
	want, _, _ := strings.Cut(strings.TrimPrefix(path.Base(image), "etcd:"), "-")
	if got, err := r.etcdVersion(t, node)(t.Context()); got != want {
		t.Errorf("etcd runs %q (%v), want %s", got, err, want)
	}
}

// expectKubeletOnLocalAPIServer looks at the kubelet's connections, and not only at its kubeconfig.
func (r rig) expectKubeletOnLocalAPIServer(t *testing.T, node int) {
	t.Helper()
	local := r.address(node, 6443)
	expectContains(t, "kubelet.conf", r.Shell(t, node, "grep server: /etc/kubernetes/kubelet.conf"), "https://"+local)
	peers := r.Shell(t, node, `ss -Htnp state established | grep '"kubelet"' | tr -s ' ' | cut -d ' ' -f 4`)
	expectContains(t, "the kubelet's connections", peers, local)
	expectLacks(t, "the kubelet's connections", peers, r.LoadBalancer())
}

// expectKubeadmAgrees checks that plain kubeadm would change no manifest. That holds only where there are no patches.
func (r rig) expectKubeadmAgrees(t *testing.T) {
	t.Helper()
	for _, node := range r.controlPlane() {
		expectLacks(t, "kubeadm's diff on "+r.Node(node).Name, r.Shell(t, node, "kubeadm upgrade diff "+r.target), "@@")
	}
}

func (r rig) expectAddOnImage(t *testing.T, object, image string) {
	t.Helper()
	if got := r.Kubectl(t, "-n", "kube-system", "get", object,
		"-o", "jsonpath={.spec.template.spec.containers[0].image}"); got != registryPrefix+image {
		t.Errorf("%s has the image %s, want %s", object, got, registryPrefix+image)
	}
}

// expectFinished is the end of a whole upgrade of a cluster with no patches and no cordons.
func (r rig) expectFinished(t *testing.T) {
	t.Helper()
	r.expectUpgraded(t, r.Nodes()...)
	r.expectAddOnImage(t, "daemonset/kube-proxy", "kube-proxy:"+r.target)
	r.expectKubeadmAgrees(t)
	r.expectTidy(t)
}
