//go:build e2e && matrix && linux

package recovery

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net/url"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"

	"github.com/cpjoin/cpjoin/test/harness"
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

// Every certificate of the control plane has expired, and so have those of n2's kubelet and the worker's.
func (r rig) testExpiredCertificates(t *testing.T) {
	controlPlane, lateKubelets := []int{1, 2}, []int{2, 3}
	for _, node := range controlPlane {
		r.expireControlPlane(t, node)
	}
	r.follow(t, restartSection, places{"On the node": controlPlane})
	r.awaitSymptom(t, 1, "certificate has expired")
	r.expectNoWrites(t)
	for _, node := range lateKubelets {
		pair := r.Shell(t, node, "cat "+kubeletClientCert)
		_, key := pem.Decode([]byte(pair))
		r.Write(t, node, r.Shell(t, node, "realpath "+kubeletClientCert), r.expired(t, "ca", pair)+string(key))
		r.Shell(t, node, "systemctl restart kubelet")
		r.awaitSymptom(t, node, "bootstrap-kubelet.conf")
	}

	r.follow(t, "Certificates have expired", places{"On every control-plane node": controlPlane})
	r.follow(t, restartSection, places{"On the node": controlPlane})
	for _, node := range lateKubelets {
		name, kubeconfig := r.Node(node).Name, r.kubeconfig(t, node, "kubelet.conf")
		server, err := url.Parse(kubeconfig.Clusters[kubeconfig.Contexts[kubeconfig.CurrentContext].Cluster].Server)
		harness.Must(t, err)
		r.follow(t, "A kubelet's certificate", places{"On a control-plane node": {1}}, "NODE="+name,
			"SERVER="+server.Host)
		r.Write(t, node, kubernetesDir+"bootstrap-kubelet.conf", r.Shell(t, 1, "cat /root/"+name+".conf"))
		r.Shell(t, node, "systemctl restart kubelet")
	}
	harness.Must(t, clientcmd.WriteToFile(*r.kubeconfig(t, 1, "admin.conf"), r.Kubeconfig()))
	r.awaitHealth(t, "n1", "n2")
	harness.Eventually(t, func() error {
		return r.PluginCommand(t, "certs", "check", "--nodes=n1,n2,n3").Run()
	})
	for _, node := range lateKubelets {
		r.Shell(t, node, "rm "+kubernetesDir+"bootstrap-kubelet.conf")
	}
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
