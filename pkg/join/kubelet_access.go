package join

import (
	"context"
	"fmt"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	certutil "k8s.io/client-go/util/cert"

	"github.com/cpjoin/cpjoin/internal/retry"
	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
)

// Older releases of kubeadm put the API server's kubelet client in an administrators' group. Newer ones
// rely on a binding that only init and upgrade create; without it, exec through the new node would fail.
const (
	kubeletClientCert    = "apiserver-kubelet-client.crt"
	kubeletClientUser    = "kube-apiserver-kubelet-client"
	kubeletClientBinding = "kubeadm:apiserver-kubelet-client"
)

func inAGroup(certificatePEM []byte) bool {
	certificates, err := certutil.ParseCertsPEM(certificatePEM)
	return err == nil && len(certificates[0].Subject.Organization) > 0
}

// needsKubeletBinding is false if a peer manages without a group, which shows that the binding is there.
func (c *candidate) needsKubeletBinding() bool {
	path := c.config.PKI(kubeletClientCert)
	if slices.ContainsFunc(c.reachedPeers(), func(p *peer) bool { return !inAGroup(p.files[path].Data) }) {
		return false
	}
	if c.files.Has(path) {
		return !inAGroup(c.files[path].Data)
	}
	return c.machine.KubeadmUsesKubeletBinding
}

func (c *candidate) checkRightToBind(ctx context.Context) error {
	if !c.needsKubeletBinding() {
		return nil
	}
	missing, err := cluster.MissingPermissions(ctx, c.session.Client,
		[]cluster.Permission{{Verbs: []string{"create"}, Group: rbacv1.GroupName, Resource: "clusterrolebindings"}})
	c.report(check.Access(missing))
	return err
}

func (c *candidate) bindKubeletAccess(ctx context.Context) error {
	binding := &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: kubeletClientBinding},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: "system:kubelet-api-admin"},
		Subjects:   []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: kubeletClientUser}},
	}
	err := retry.Call(ctx, func(ctx context.Context) error {
		_, err := c.session.Client.RbacV1().ClusterRoleBindings().Create(ctx, binding, metav1.CreateOptions{})
		return err
	})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("creating ClusterRoleBinding %s, which this node's newer kubeadm needs: %w", kubeletClientBinding, err)
	}
	return nil
}
