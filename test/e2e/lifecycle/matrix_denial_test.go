//go:build e2e && matrix && linux

package lifecycle

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cpjoin/cpjoin/test/harness"
	"github.com/cpjoin/cpjoin/test/lab"
)

func TestMatrixKubeletRemembersADenial(t *testing.T) {
	r := rig{harness.Up(t, lab.Options{ControlPlanes: 3})}
	r.DiagnoseOnFailure(t)
	const (
		exec     = "-n kube-system exec etcd-n3 -- etcd --version"
		settings = "get --raw /api/v1/nodes/n3/proxy/configz"
	)
	for _, c := range []struct {
		name, request string
		through       []int
		command       []string
	}{
		{"of execs through some API servers", exec, []int{1, 2}, []string{"remove", "n3", "--dry-run"}},
		{"of execs through all", exec, []int{1, 2, 3}, []string{"remove", "n3", "--dry-run"}},
		{"of its settings", settings, []int{1, 2, 3}, []string{"certs", "renew", "--dry-run"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			r.plantDenial(t, 3, c.request, c.through)
			r.Plugin(t, c.command...).Exits(0)
			r.ExpectNoLeftovers(t, 1, 2, 3)
		})
	}
}

// plantDenial has a kubelet ask for the API servers' rights while they have none,
// as it does of an API server that has just started.
func (r rig) plantDenial(t *testing.T, node int, request string, through []int) {
	t.Helper()
	const kubectl = "kubectl --kubeconfig /etc/kubernetes/super-admin.conf "
	r.Shell(t, 1, kubectl+"delete clusterrolebinding kubeadm:cluster-admins")
	defer r.Shell(t, 1,
		kubectl+"create clusterrolebinding kubeadm:cluster-admins --clusterrole cluster-admin --group "+
			"kubeadm:cluster-admins")
	// It would go by an earlier yes for five minutes.
	r.Shell(t, node, "systemctl restart kubelet")
	for _, server := range through {
		harness.Eventually(t, func() error {
			answer := r.Shell(t, 1,
				fmt.Sprintf("%s --server https://%s:6443 %s 2>&1 || true", kubectl, r.Node(server).Address, request))
			if !strings.Contains(answer, "Forbidden (user=kube-apiserver-kubelet-client") {
				return fmt.Errorf("not denied: %s", answer)
			}
			return nil
		})
	}
}
