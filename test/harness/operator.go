//go:build e2e && linux

package harness

import (
	"fmt"
	"net/netip"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

// Operator is the user who runs the plugin. All its rights come from deploy/rbac.yaml, so every test proves that file.
const Operator = "lab-operator"

const operators = "cpjoin:operators"

func (r *Rig) admitOperator(tb testing.TB) {
	tb.Helper()
	module, err := exec.CommandContext(tb.Context(), "go", "env", "GOMOD").Output()
	Must(tb, err)
	r.Kubectl(tb, "apply", "-f", filepath.Join(filepath.Dir(strings.TrimSpace(string(module))), "deploy", "rbac.yaml"))
	r.PluginKubeconfig = filepath.Join(tb.TempDir(), "operator.conf")
	Must(tb, r.WriteUserKubeconfig(tb.Context(), r.PluginKubeconfig, Operator, operators))
	r.awaitRights(tb, "kube-system")
}

// AllowHelpersIn lets the operator start helper pods in a namespace, in the way that docs/security.md gives.
func (r *Rig) AllowHelpersIn(tb testing.TB, namespace string) {
	tb.Helper()
	r.Kubectl(tb, "-n", namespace, "create", "rolebinding", "cpjoin:helpers", "--clusterrole=cpjoin:helpers",
		"--group="+operators)
	r.awaitRights(tb, namespace)
}

// awaitRights asks each of the lab's first API servers, since each learns of a binding in its own time.
// A session's rights come from all of the file's bindings.
func (r *Rig) awaitRights(tb testing.TB, helperNamespace string) {
	tb.Helper()
	for node := 1; node <= r.ControlPlanes(); node++ {
		config := r.pluginRESTConfig(tb)
		config.Host = "https://" + netip.AddrPortFrom(r.Node(node).Address, 6443).String()
		client, err := kubernetes.NewForConfig(config)
		Must(tb, err)
		Eventually(tb, func() error {
			missing, err := cluster.MissingPermissions(tb.Context(), client, operation.Permissions(helperNamespace))
			if len(missing) > 0 {
				return fmt.Errorf("n%d denies the operator %+v", node, missing)
			}
			return err
		})
	}
}

// AsAdmin returns the same workstation with the plugin run by the admin, who may use --as.
func (r *Rig) AsAdmin() *Rig {
	admin := *r
	admin.PluginKubeconfig = r.Kubeconfig()
	return &admin
}

// pluginRESTConfig dials from the workstation, as the plugin's user.
func (r *Rig) pluginRESTConfig(tb testing.TB) *rest.Config {
	tb.Helper()
	user, err := clientcmd.BuildConfigFromFlags("", r.PluginKubeconfig)
	Must(tb, err)
	config := r.RESTConfig()
	config.CertData, config.KeyData = user.CertData, user.KeyData
	return config
}

// PluginCertificate returns the client certificate of the plugin's user, in PEM.
func (r *Rig) PluginCertificate(tb testing.TB) []byte {
	tb.Helper()
	return r.pluginRESTConfig(tb).CertData
}
