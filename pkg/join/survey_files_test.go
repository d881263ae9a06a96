package join

import (
	"testing"

	certutil "k8s.io/client-go/util/cert"

	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

func TestCredentialsLeftOnTheNode(t *testing.T) {
	// The chain ends with its own authority.
	issue := func(name string) (chain, key, authority []byte) {
		chain, key, err := certutil.GenerateSelfSignedCertKey(name, nil, nil)
		if err != nil {
			t.Fatal(err)
		}
		certificates, _ := certutil.ParseCertsPEM(chain)
		authority, _ = certutil.EncodeCertificates(certificates[1])
		return chain, key, authority
	}
	own, ownKey, ownAuthority := issue("10.0.0.3")
	other, otherKey, otherAuthority := issue("10.0.0.9")
	for _, test := range []struct {
		certificate, key, authority, admin []byte
		problem                            string
	}{
		{certificate: own, key: ownKey, authority: ownAuthority},
		{certificate: own, key: ownKey, authority: otherAuthority, problem: "unknown authority"},
		{certificate: own, key: otherKey, authority: ownAuthority, problem: "no certificate with its key"},
		{certificate: other, key: otherKey, authority: otherAuthority, problem: "not 10.0.0.3"},
		{key: ownKey, problem: "its certificate is missing"},
		{admin: []byte("kind: Config"), problem: "no kubeconfig"},
	} {
		c := joining(t, "a")
		c.job.State.Config.CertificatesDir, c.Files, c.job.peers[0].Files = "/pki", host.Files{}, host.Files{
			"/pki/ca.crt": {Data: test.authority},
		}
		for path, data := range map[string][]byte{
			"/pki/apiserver.crt": test.certificate, "/pki/apiserver.key": test.key, kubeadm.AdminKubeconfig: test.admin,
		} {
			if data != nil {
				c.Files[path] = host.NewFile(path, data, 0o600)
			}
		}
		c.job.Report(c.checkOwnCredentials())
		c.expectProblem(t, test.problem)
	}
}
