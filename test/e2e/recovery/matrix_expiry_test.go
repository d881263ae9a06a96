//go:build e2e && matrix && linux

package recovery

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"

	"github.com/cpjoin/cpjoin/test/harness"
	"github.com/cpjoin/cpjoin/test/lab"
)

const (
	kubernetesDir     = "/etc/kubernetes/"
	kubeletClientCert = "/var/lib/kubelet/pki/kubelet-client-current.pem"
)

var leavesByAuthority = map[string][]string{
	"ca":             {"apiserver", "apiserver-kubelet-client"},
	"front-proxy-ca": {"front-proxy-client"},
	"etcd/ca":        {"apiserver-etcd-client", "etcd/server", "etcd/peer", "etcd/healthcheck-client"},
}

// Every certificate of the control plane has expired, and so has that of n2's kubelet.
func (r rig) expiredCertificates(t *testing.T) {
	for node := 1; node <= 3; node++ {
		r.expireControlPlane(t, node)
	}
	r.expireKubelet(t, 2)
	for node := 1; node <= 3; node++ {
		r.Shell(t, node, killControlPlane+"; systemctl restart kubelet")
	}
	r.expectNoWrites(t)
	// Its peers' certificates keep it from a quorum, which is no reason to go on without them.
	r.Rescue(t, 1, "--yes").Exits(1).Says("admin.conf (kubernetes-admin, on ", "one can still be had")
	r.Rescue(t, 2, "--yes").Exits(0).Says("system:node:n2", "is healthy")
	r.KillRescue(t, 3, "put in place", "--yes")
	r.Rescue(t, 3, "--yes").Exits(0).Says("was interrupted", "/var/lib/cpjoin-rescue/kubeconfig")
	r.Rescue(t, 1, "--yes").Exits(0)
	r.Shell(t, 3, "kubectl --kubeconfig /var/lib/cpjoin-rescue/kubeconfig get nodes; "+
		"ls /var/lib/cpjoin-rescue/*/etc/kubernetes/pki/apiserver.key")
	r.awaitHealth(t, "n1", "n2", "n3")
	harness.Eventually(t, func() error { return r.PluginCommand(t, "certs", "check").Run() })
}

func (r rig) expireKubelet(t *testing.T, node int) {
	pair := r.Shell(t, node, "cat "+kubeletClientCert)
	_, key := pem.Decode([]byte(pair))
	r.Write(t, node, r.Shell(t, node, "realpath "+kubeletClientCert), r.expired(t, "ca", pair)+string(key))
}

// A worker has no CA key, so this is the one cure that docs/recovery.md gives as a block of shell.
func TestMatrixAWorkersExpiredKubelet(t *testing.T) {
	r := up(t, lab.Options{Workers: 1})
	r.expireKubelet(t, 2)
	r.Shell(t, 2, "systemctl restart kubelet")
	page, err := os.ReadFile("../../../docs/recovery.md")
	harness.Must(t, err)
	block := regexp.MustCompile("(?s)```sh\n(# On a control-plane node\n.*?)```").FindSubmatch(page)[1]
	server := r.kubeconfig(t, 1, "admin.conf").Clusters["kubernetes"].Server
	r.RunOn(t, 1, "env", "NODE=n2", "SERVER="+strings.TrimPrefix(server, "https://"), "bash", "-ec",
		string(block)).Exits(0)
	r.Write(t, 2, kubernetesDir+"bootstrap-kubelet.conf", r.Shell(t, 1, "cat /root/n2.conf"))
	r.Shell(t, 2, "systemctl restart kubelet")
	harness.Eventually(t, func() error { return r.PluginCommand(t, "certs", "check", "--nodes=n2").Run() })
}

func (r rig) expireControlPlane(t *testing.T, node int) {
	for authority, leaves := range leavesByAuthority {
		for _, leaf := range leaves {
			path := kubernetesDir + "pki/" + leaf + ".crt"
			r.Write(t, node, path, r.expired(t, authority, r.Shell(t, node, "cat "+path)))
		}
	}
	for name := range strings.FieldsSeq("admin.conf controller-manager.conf scheduler.conf") {
		kubeconfig := r.kubeconfig(t, node, name)
		for _, user := range kubeconfig.AuthInfos {
			user.ClientCertificateData = []byte(r.expired(t, "ca", string(user.ClientCertificateData)))
		}
		text, err := clientcmd.Write(*kubeconfig)
		harness.Must(t, err)
		r.Write(t, node, kubernetesDir+name, string(text))
	}
}

func (r rig) kubeconfig(t *testing.T, node int, name string) *clientcmdapi.Config {
	kubeconfig, err := clientcmd.Load([]byte(r.Shell(t, node, "cat "+kubernetesDir+name)))
	harness.Must(t, err)
	return kubeconfig
}

// expired has the cluster's own authority sign a certificate again, to have ended yesterday.
// The lab cannot set its clock.
func (r rig) expired(t *testing.T, authority, certificate string) string {
	files := []byte(r.Shell(t, 1, "cd "+kubernetesDir+"pki && cat "+authority+".crt "+authority+".key"))
	signer, err := tls.X509KeyPair(files, files)
	harness.Must(t, err)
	parsed, err := cert.ParseCertsPEM([]byte(certificate))
	harness.Must(t, err)
	leaf := parsed[0]
	leaf.NotBefore, leaf.NotAfter = time.Now().AddDate(-1, 0, -1), time.Now().AddDate(0, 0, -1)
	signed, err := x509.CreateCertificate(rand.Reader, leaf, signer.Leaf, leaf.PublicKey, signer.PrivateKey)
	harness.Must(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: cert.CertificateBlockType, Bytes: signed}))
}
