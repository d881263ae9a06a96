package status

import (
	"testing"

	certutil "k8s.io/client-go/util/cert"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

func TestTheNearestExpiryFollowsAKubeconfigToItsCertificate(t *testing.T) {
	const named = "/etc/kubernetes/pki/manager.crt"
	certificate, _, err := certutil.GenerateSelfSignedCertKey("manager", nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	s := &survey{state: &cluster.State{Config: kubeadm.ClusterConfiguration{CertificatesDir: "/etc/kubernetes/pki"}}}
	n := &node{inside: &inside{}, Node: &cluster.Node{Files: host.Files{
		named: {Data: certificate},
		"/etc/kubernetes/controller-manager.conf": {
			Data: []byte("{current-context: a, contexts: [{name: a, context: {cluster: a, user: a}}],\n" +
				"clusters: [{name: a, cluster: {}}], users: [{name: a, user: {client-certificate: pki/manager.crt, " +
				"client-key: pki/manager.key}}]}"),
		},
	}}}
	if err := n.readCertificates(t.Context(), s.state.Config); err != nil {
		t.Fatal(err)
	}
	if leaf, _ := s.expiries(n); leaf == nil || leaf.Certificate != named {
		t.Errorf("got %+v, want %s", leaf, named)
	}
}
