//go:build e2e && linux

package lifecycle

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/cert"

	"github.com/cpjoin/cpjoin/test/harness"
)

var certsServedAt = map[string]uint16{"pki/apiserver.crt": 6443, "pki/etcd/server.crt": 2379, "pki/etcd/peer.crt": 2380}

// certsByName are a node's certificates, by their paths under /etc/kubernetes.
type certsByName map[string]*x509.Certificate

func certificateIn(t *testing.T, name string, pem []byte) *x509.Certificate {
	t.Helper()
	chain, err := cert.ParseCertsPEM(pem)
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	return chain[0]
}

func (r rig) certsFile(t *testing.T, node int, name string) []byte {
	t.Helper()
	content, err := r.Node(node).ReadFile(t.Context(), "/etc/kubernetes/"+name)
	harness.Must(t, err)
	return content
}

// certsOnDisk takes whatever kubeadm has made, rather than a list that could share the product's omissions.
func (r rig) certsOnDisk(t *testing.T, node int) certsByName {
	t.Helper()
	found := certsByName{}
	for name := range strings.FieldsSeq(r.Shell(t, node,
		`cd /etc/kubernetes; find pki -name '*.crt'; ls *.conf | grep -vx kubelet.conf`)) {
		content := r.certsFile(t, node, name)
		if strings.HasSuffix(name, ".conf") {
			config, err := clientcmd.RESTConfigFromKubeConfig(content)
			harness.Must(t, err)
			content = config.CertData
		}
		found[name] = certificateIn(t, name, content)
	}
	return found
}

// certsExpectRenewed expects new leaves from the same authorities, and asks each port from the workstation.
func (r rig) certsExpectRenewed(t *testing.T, node int, before certsByName) {
	t.Helper()
	after, roots := r.certsOnDisk(t, node), x509.NewCertPool()
	for name, old := range before {
		if old.IsCA {
			roots.AddCert(old)
		}
		if old.IsCA && !after[name].Equal(old) || !old.IsCA && !after[name].NotAfter.After(old.NotAfter) {
			t.Errorf("n%d: %s ended at %s, and now at %s", node, name, old.NotAfter, after[name].NotAfter)
		}
	}
	config := &tls.Config{RootCAs: roots, ServerName: r.Node(node).Address.String()}
	for name, port := range certsServedAt {
		if before[name] == nil {
			continue
		}
		pair, err := tls.X509KeyPair(r.certsFile(t, node, name),
			r.certsFile(t, node, strings.TrimSuffix(name, "crt")+"key"))
		harness.Must(t, err)
		config.Certificates = []tls.Certificate{pair}
		conn, err := r.Dial(t.Context(), "tcp", netip.AddrPortFrom(r.Node(node).Address, port).String())
		harness.Must(t, err)
		secured := tls.Client(conn, config)
		if err := secured.HandshakeContext(t.Context()); err != nil {
			t.Errorf("n%d, port %d: %v", node, port, err)
		} else if !secured.ConnectionState().PeerCertificates[0].Equal(after[name]) {
			t.Errorf("n%d does not serve its new %s on port %d", node, name, port)
		}
		secured.Close()
	}
}

// certsContainers has a line for each component that runs, with its container's ID.
func (r rig) certsContainers(t *testing.T, node int) string {
	t.Helper()
	return r.Shell(t, node, `for pid in $(pgrep -x 'etcd|kube-apiserver|kube-controller|kube-scheduler'); do
		echo "$(cat /proc/$pid/comm) $(grep -oE '[0-9a-f]{64}' /proc/$pid/cgroup | head -n 1)"; done`)
}

// certsAwaitReady waits until the Nodes are Ready, and their mirror pods show the containers that run now as Ready.
func (r rig) certsAwaitReady(t *testing.T, nodes ...int) {
	t.Helper()
	for _, node := range nodes {
		name := r.Node(node).Name
		harness.Eventually(t, func() error {
			pods, err := r.Client().CoreV1().Pods(metav1.NamespaceSystem).List(t.Context(),
				metav1.ListOptions{LabelSelector: "tier=control-plane", FieldSelector: "spec.nodeName=" + name})
			if err != nil {
				return err
			}
			running := r.certsContainers(t, node)
			for _, pod := range pods.Items {
				ready := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
					return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
				})
				if !ready ||
					!slices.ContainsFunc(pod.Status.ContainerStatuses, func(status corev1.ContainerStatus) bool {
						_, id, found := strings.Cut(status.ContainerID, "://")
						return found && status.Ready && strings.Contains(running, id)
					}) {
					return fmt.Errorf("%s is not Ready with one of these containers:\n%s", pod.Name, running)
				}
			}
			return nil
		})
		r.Kubectl(t, "wait", "--timeout=3m", "--for=condition=Ready", "node/"+name)
	}
}
