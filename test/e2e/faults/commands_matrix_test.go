//go:build e2e && matrix && linux

package faults

import (
	"fmt"
	"net"
	"testing"

	certutil "k8s.io/client-go/util/cert"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/test/harness"
)

func renewal(node int) *command {
	const served, onDisk = "curl -sk -o /dev/null -w '%{certs}' https://127.0.0.1:6443/livez",
		"cat /etc/kubernetes/pki/apiserver.crt"
	serial := func(t *testing.T, s *site, script string) string {
		chain, err := certutil.ParseCertsPEM([]byte(s.Shell(t, node, script)))
		harness.Must(t, err)
		return chain[0].SerialNumber.String()
	}
	var before string
	return &command{
		name: "certs renew", node: node, repeats: true,
		prepare: func(t *testing.T, s *site) []string {
			before = serial(t, s, served)
			s.makeLeader(t, node, s.members...)
			return []string{"certs", "renew", "--nodes", nameOf(node), "--yes"}
		},
		expect: func(t *testing.T, s *site) {
			if now, saved := serial(t, s, served), serial(t, s, onDisk); now == before || now != saved {
				t.Errorf("the API server served %s, and now serves %s; its file has %s", before, now, saved)
			}
		},
	}
}

// endpointMove gives the load balancer a new name each time, so that every certificate and kubeconfig must change.
func endpointMove(worker int) *command {
	var (
		moves    int
		endpoint string
	)
	return &command{
		name: "endpoint set", node: 1, repeats: true,
		prepare: func(t *testing.T, s *site) []string {
			address, port, err := net.SplitHostPort(s.LoadBalancer())
			harness.Must(t, err)
			moves++
			name := fmt.Sprintf("api%d.lab.test", moves)
			for _, node := range s.Nodes() {
				s.Shell(t, node, fmt.Sprintf("echo %s %s >>/etc/hosts", address, name))
			}
			endpoint = net.JoinHostPort(name, port)
			return []string{"endpoint", "set", endpoint, "--yes"}
		},
		expect: func(t *testing.T, s *site) {
			for _, node := range s.members {
				harness.ExpectContains(t, s.Shell(t, node, "grep server: "+kubeadm.AdminKubeconfig), endpoint)
				name, _, _ := net.SplitHostPort(endpoint) // JoinHostPort made it
				s.Kubectl(t, fmt.Sprintf("--server=https://%s:6443", s.Node(node).Address), "--tls-server-name="+name,
					"get", "--raw=/version")
			}
			harness.ExpectContains(t, s.Shell(t, worker, "grep server: "+kubeadm.KubeletKubeconfig), endpoint)
			for _, configMap := range []string{kubeadm.ConfigMapName, "kube-proxy"} {
				harness.ExpectContains(t,
					s.Kubectl(t, "-n", "kube-system", "get", "configmap", configMap, "-o", "jsonpath={.data}"),
					endpoint)
			}
		},
	}
}
