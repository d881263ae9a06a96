package renewal

import (
	"context"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

// Patch releases differ in this, and no kubeadm command tells.
const bindingScript = `! grep -qF kubeadm:apiserver-kubelet-client "$1" || echo binding`

// NeedsKubeletBinding reports that the kubeadm at that path takes the API server's certificate for kubelets out of
// its administrators' group. The server then has no rights on kubelets without kubeadm's ClusterRoleBinding.
func (p Plan) NeedsKubeletBinding(ctx context.Context, on *host.Host, kubeadm string) (bool, error) {
	if !slices.ContainsFunc(p.Renew, func(credential Credential) bool {
		return credential.Old.Subject.CommonName == "kube-apiserver-kubelet-client" &&
			len(credential.Old.Subject.Organization) > 0
	}) {
		return false, nil
	}
	output, err := on.Run(ctx, host.Script{Name: "inspect-kubeadm", Text: bindingScript, Args: []string{kubeadm}})
	return len(output) > 0, err
}

// CheckRightToBind reports a user who may not take BindingStep.
func CheckRightToBind(ctx context.Context, session *operation.Session) (check.Findings, error) {
	missing, err := cluster.MissingPermissions(ctx, session.Client,
		[]cluster.Permission{{Verbs: []string{"create"}, Group: rbacv1.GroupName, Resource: "clusterrolebindings"}})
	return check.MissingPermissions(missing), err
}

// BindingStep creates that binding.
func BindingStep(session *operation.Session) operation.Step {
	return operation.Step{
		Description: "create ClusterRoleBinding " + cluster.KubeletClientBinding +
			", so that the API servers may call kubelets with their new certificates",
		Do: func(ctx context.Context) error { return cluster.BindKubeletClient(ctx, session.Client) },
	}
}
