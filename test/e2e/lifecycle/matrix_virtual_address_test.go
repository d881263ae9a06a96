//go:build e2e && matrix && linux

package lifecycle

import (
	"strings"
	"testing"

	"github.com/cpjoin/cpjoin/test/harness"
	"github.com/cpjoin/cpjoin/test/lab"
)

// The address stays on n1 throughout. The client on loopback asks as kube-vip does for its lease.
func TestMatrixNoRequestFailsAtAVirtualAddress(t *testing.T) {
	r := rig{harness.Up(t, lab.Options{ControlPlanes: 3, ClusterConfiguration: "encryptionAlgorithm: ECDSA-P256"})}
	r.DiagnoseOnFailure(t)
	r.loadKeepalived(t)
	r.Write(t, 1, "/etc/keepalived/keepalived.conf", keepalivedConfig)
	// keepalived itself reads no kubeconfig, so a renewal does not restart it.
	r.Write(t, 1, "/etc/kubernetes/manifests/keepalived.yaml",
		strings.Replace(keepalivedPod, "/etc/kubernetes/admin.conf", "/etc/hostname", 1))
	r.awaitOneHolder(t)
	r.Plugin(t, "endpoint", "set", virtualEndpoint, "--yes").Exits(0)

	expectNoFailure := r.Clients(t, map[string]lab.Client{
		"the virtual address": {Address: virtualEndpoint}, "its holder": {From: 1, Address: virtualEndpoint},
		"loopback": {From: 1, Address: "127.0.0.1:6443"}, "one connection": {Address: virtualEndpoint, KeepsConnection: true},
	})
	r.Plugin(t, "certs", "renew", "--yes", "--nodes", "n1,n2").Exits(0).DoesNotSay("restart-outage")
	expectNoFailure()
	r.ExpectNoLeftovers(t, 1, 2, 3)
}
