package rehearse

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/host"
)

// Kubelet is a restart of a node's kubelet that is about to be made.
type Kubelet struct {
	Client kubernetes.Interface
	Host   *host.Host
	Node   *corev1.Node
	// Program is a staged kubelet that will replace the unit's. It is empty for the unit's own.
	Program string
	// Files is what will be written before the restart, by path on the node. It may hold secrets. Paths that
	// the kubelet does not read are ignored.
	Files map[string][]byte
	// ServerComesLater means that the API server that kubelet.conf will name is not up, or lacks its certificate
	// for that address, until the change has run. The credentials are proved against the present server instead.
	ServerComesLater bool
}

// Check reports a kubelet unit that systemd would not start.
func (k Kubelet) Check(ctx context.Context) (check.Findings, error) {
	output, err := k.Host.Command(ctx, "systemctl", "show", "--property=LoadState", "--value", "kubelet.service")
	if state := strings.TrimSpace(string(output)); err == nil && state != "loaded" {
		return check.KubeletStart.Block(k.Node.Name, "the kubelet's unit is "+state, "correct what `systemctl status kubelet` reports"), nil
	}
	return nil, err
}
