package join

import (
	"context"
	"slices"

	certutil "k8s.io/client-go/util/cert"

	"github.com/cpjoin/cpjoin/pkg/renewal"
)

// Older releases of kubeadm put the API server's kubelet client in an administrators' group. Newer ones
// rely on a binding that only init and upgrade create; without it, exec through the new node would fail.
const kubeletClientCert = "apiserver-kubelet-client.crt"

func inAGroup(certificatePEM []byte) bool {
	certificates, err := certutil.ParseCertsPEM(certificatePEM)
	return err == nil && len(certificates[0].Subject.Organization) > 0
}

// needsKubeletBinding reports whether the new API server needs kubeadm's ClusterRoleBinding to be created before it can
// reach kubelets. It is false if a peer manages without a group, which shows that the binding is there.
func (c *candidate) needsKubeletBinding() bool {
	path := c.config().PKI(kubeletClientCert)
	if slices.ContainsFunc(c.job.reachedPeers(), func(p *peer) bool { return !inAGroup(p.Files[path].Data) }) {
		return false
	}
	if c.Files.Has(path) {
		return !inAGroup(c.Files[path].Data)
	}
	return c.Machine.KubeadmUsesKubeletBinding
}

func (c *candidate) checkRightToBind(ctx context.Context) error {
	if !c.needsKubeletBinding() {
		return nil
	}
	return c.job.Note(renewal.CheckRightToBind(ctx, c.job.Session))
}
