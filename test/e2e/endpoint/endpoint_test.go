//go:build e2e && linux

package endpoint

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/cpjoin/cpjoin/test/harness"
	"github.com/cpjoin/cpjoin/test/lab"
)

// extraName is in n1's certificate but not in kubeadm-config, as after a certificate was reissued by hand.
const extraName = "old.lab.test"

// TestFromOneNodeToThree starts from what plain `kubeadm init` makes. Each part needs the ones before it.
func TestFromOneNodeToThree(t *testing.T) {
	r := rig{
		harness.Up(t, lab.Options{
			NoEndpoint:           true,
			Workers:              3,
			ClusterConfiguration: "apiServer: {certSANs: [kept.lab.test, " + extraName + "]}",
		}),
	}
	r.DiagnoseOnFailure(t)
	r.awaitProxies(t)
	edited := "# ours\n" +
		strings.Replace(r.clusterConfiguration(t, "kubeadm-config"), "  - "+extraName+"\n", "", 1) + "\n"
	patch, err := json.Marshal(corev1.ConfigMap{Data: map[string]string{"ClusterConfiguration": edited}})
	harness.Must(t, err)
	r.Kubectl(t, "-n", "kube-system", "patch", "configmap", "kubeadm-config", "--type=merge", "-p", string(patch))

	t.Run("refusals and a dry run change nothing", r.testRefusals)
	_ = t.Run("set, killed and run again", r.testSet) && t.Run("grow, and lose the first node", r.testSurvival)
}

func (r rig) testRefusals(t *testing.T) {
	before := r.fingerprint(t)
	r.Plugin(t, "node", "n2", "--dry-run").Exits(1).Says("endpoint-missing", "kubectl cpjoin endpoint set HOST:PORT")
	r.expectBlocked(t, "10.96.0.1:443", "endpoint-is-service", "Service subnet")

	listener, err := r.Listen(t.Context(), "tcp", netip.AddrPortFrom(r.Workstation(), 0).String())
	harness.Must(t, err)
	stranger := &httptest.Server{
		Listener: listener, Config: &http.Server{Handler: http.NotFoundHandler(), ErrorLog: log.New(io.Discard, "", 0)},
	}
	stranger.StartTLS()
	defer stranger.Close()
	r.expectBlocked(t, listener.Addr().String(), "endpoint-unreachable:n1", "not an API server of this cluster")

	for _, n := range r.Nodes() {
		address := r.Workstation()
		if n == 4 {
			address = r.Node(4).Address
		}
		r.Shell(t, n, fmt.Sprintf("echo %s uneven.lab.test >>/etc/hosts", address))
	}
	r.expectBlocked(t, "uneven.lab.test:6443", "endpoint-unreachable:n4", "connection refused")

	r.Plugin(t, "endpoint", "set", r.LoadBalancer(), "--dry-run", "--verbose").Exits(0).Says(
		"+controlPlaneEndpoint: \""+r.LoadBalancer(), "+  - "+extraName, "n1: reissue the serving certificate",
		"n4: restart kube-proxy",
		"/etc/kubernetes/kubelet.conf: "+r.Endpoint()+" -> "+r.LoadBalancer())
	r.expectUnchanged(t, before)
}

func (r rig) testSet(t *testing.T) {
	endpoint, own := r.LoadBalancer(), r.ownAddress(1)
	r.Apply(t, fmt.Sprintf(`
{apiVersion: v1, kind: ConfigMap, metadata: {name: network, namespace: kube-system}, data: {api: "https://%[1]s:6443", etcd: "https://%[1]s:2379"}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: network, namespace: kube-system}, spec: {replicas: 0, selector: {matchLabels: {a: b}},
  template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: none, env: [{name: KUBERNETES_SERVICE_HOST, value: "%[1]s"}]}]}}}}`,
		r.Node(1).Address))
	r.Shell(t, 1, "kubeadm token create abcdef.0123456789abcdef")
	signature := r.awaitSignature(t, "")
	const unrestarted = "pgrep -x kube-apiserver; systemctl show -p MainPID kubelet"
	config, proxies, processes := r.clusterConfiguration(t, "kubeadm-config"), r.proxyPods(t),
		r.Shell(t, 1, unrestarted)

	// By then the ConfigMaps have changed, so only the journal knows that kube-proxy must restart.
	r.Start(t, "endpoint", "set", endpoint, "--yes", "--parallel=1").SignalAfter("n2: point kubelet.conf",
		syscall.SIGKILL).Wait()
	document := r.set(t, 0, endpoint, "--yes")
	if document.Kind != "EndpointChange" || document.Outcome != "succeeded" ||
		!slices.Equal(document.Details.Previous, []string{own}) {
		t.Errorf("the result is %+v", document)
	}
	expectMentions(t, document, "configmap/network: key api", "deployment/network: env KUBERNETES_SERVICE_HOST")
	r.awaitProxies(t)

	r.expectServers(t, 1, map[string]string{
		"admin": endpoint, "super-admin": endpoint, "kube-proxy": endpoint, "kubelet": own, "controller-manager": own,
		"scheduler": own,
	})
	for n := 2; n <= 4; n++ {
		r.expectServers(t, n, map[string]string{"kubelet": endpoint, "kube-proxy": endpoint})
	}
	if slices.ContainsFunc(r.proxyPods(t), func(pod string) bool { return slices.Contains(proxies, pod) }) {
		t.Error("a kube-proxy was not restarted")
	}
	if r.Shell(t, 1, unrestarted) != processes {
		t.Error("n1's API server or kubelet was restarted")
	}
	r.expectServes(t, 1, r.Workstation().String(), r.Node(1).Address.String(), "n1", "kept.lab.test", extraName)
	harness.ExpectContains(t, r.clusterConfiguration(t, "kubeadm-config"), "# ours\n",
		"  - kept.lab.test\n  - "+extraName+"\n", endpoint)
	backup := r.Kubectl(t, "-n", "kube-system", "get", "configmaps", "-l", "cpjoin.github.io/backup-format=1",
		"-o", "jsonpath={.items[*].metadata.name}")
	if saved := r.clusterConfiguration(t, backup); saved != config {
		t.Errorf("the backup holds:\n%s", saved)
	}
	r.awaitSignature(t, signature)
	r.Shell(t, 1, "kubeadm token delete abcdef")

	for _, kubeconfig := range []string{r.PluginKubeconfig, r.Kubeconfig()} {
		output, err := r.Command(t.Context(), "env", "KUBECONFIG="+kubeconfig, "sh",
			"-c", document.Details.KubeconfigCommand).CombinedOutput()
		server := r.Kubectl(t, "--kubeconfig", kubeconfig, "config", "view",
			"-o", "jsonpath={.clusters[0].cluster.server}")
		if err != nil || server != "https://"+endpoint {
			t.Fatalf("after %q, %s names %s: %v\n%s", document.Details.KubeconfigCommand, kubeconfig, server,
				err, output)
		}
	}
	before := r.fingerprint(t)
	if again := r.set(t, 0, endpoint, "--yes"); again.Outcome != "unchanged" || again.Details.KubeconfigCommand != "" ||
		len(again.Findings) > 0 {
		t.Errorf("a further run gives %+v", again)
	}
	r.expectUnchanged(t, before)
}

func (r rig) awaitSignature(t *testing.T, stale string) (signature string) {
	t.Helper()
	harness.Eventually(t, func() error {
		signature = r.Kubectl(t, "-n", "kube-public", "get", "configmap", "cluster-info",
			"-o", "jsonpath={.data.jws-kubeconfig-abcdef}")
		if signature == "" || signature == stale {
			return errors.New("cluster-info has no fresh signature")
		}
		return nil
	})
	return signature
}

func (r rig) testSurvival(t *testing.T) {
	r.Plugin(t, "node", "n2", "n3", "--yes").Exits(0)
	r.expectServes(t, 2, r.Workstation().String(), "kept.lab.test", extraName)
	harness.Must(t, r.Node(1).PowerOff(t.Context()))
	lost := time.Now()

	config := r.RESTConfig()
	config.Host, config.Timeout = "https://"+r.LoadBalancer(), 5*time.Second
	client, err := kubernetes.NewForConfig(config)
	harness.Must(t, err)
	service := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: "after-the-loss"},
		Spec:       corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}},
	}
	harness.Eventually(t, func() error {
		if _, err := client.CoreV1().Services(metav1.NamespaceDefault).Create(t.Context(), service,
			metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
			return err
		}
		return nil
	})
	for n := 2; n <= 4; n++ {
		node := r.Node(n)
		harness.Eventually(t, func() error {
			lease, err := client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(t.Context(), node.Name,
				metav1.GetOptions{})
			if err == nil && !lease.Spec.RenewTime.After(lost) {
				return fmt.Errorf("%s's kubelet has not renewed its lease", node.Name)
			}
			return err
		})
		harness.Eventually(t, func() error {
			rules, err := node.Run(t.Context(), "nft", "list", "table", "ip", "kube-proxy")
			if err == nil && !strings.Contains(rules, service.Name) {
				return fmt.Errorf("%s's kube-proxy has not seen the new Service", node.Name)
			}
			return err
		})
	}
}
