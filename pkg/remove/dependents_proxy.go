package remove

import (
	"context"
	_ "embed"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kube"
)

var (
	//go:embed clients.sh
	clientsScript string
	//go:embed proxy_servers.sh
	proxyServersScript string
)

const proxyName = "kube-proxy"

// checkRunningProxies reports kube-proxy pods that may still use the node, since their ConfigMap was corrected without
// a restart. A kube-proxy does not say which server it uses, so one is suspect if it is older than its ConfigMap and
// its node is connected straight to this one.
func (j *job) checkRunningProxies(ctx context.Context, clients map[netip.Addr]bool) error {
	core := j.Session.Client.CoreV1()
	config, err := kube.Get(ctx, core.ConfigMaps(metav1.NamespaceSystem), proxyName)
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return err
	}
	var changed time.Time
	for _, entry := range config.ManagedFields {
		if entry.Time != nil && entry.Time.After(changed) {
			changed = entry.Time.Time
		}
	}
	var suspects []string
	err = kube.Each(ctx, core.Pods(metav1.NamespaceSystem).List,
		metav1.ListOptions{LabelSelector: "k8s-app=" + proxyName}, func(pod *corev1.Pod) {
			address, _ := netip.ParseAddr(pod.Status.HostIP)
			// The node's own kubelet is always connected.
			if clients[address] && pod.Spec.NodeName != j.options.Name &&
				slices.ContainsFunc(pod.Status.ContainerStatuses, func(status corev1.ContainerStatus) bool {
					return status.State.Running != nil && status.State.Running.StartedAt.Time.Before(changed)
				}) {
				suspects = append(suspects, pod.Spec.NodeName)
			}
		})
	suspects = slices.DeleteFunc(suspects, func(node string) bool { return j.proxyIsSeenElsewhere(ctx, node) })
	if len(suspects) > 0 {
		j.Report(check.AddressStillNeeded.Block(j.options.Name,
			fmt.Sprintf("kube-proxy on %s may still use its address: it has not restarted since its ConfigMap changed",
				strings.Join(slices.Sorted(slices.Values(suspects)), ", ")),
			"run `kubectl -n kube-system rollout restart daemonset/kube-proxy`"))
	}
	return err
}

// proxyIsSeenElsewhere asks a node that has been entered anyway. A peer stays connected to this node for as long as the
// connections last that it forwarded during its own restart.
func (j *job) proxyIsSeenElsewhere(ctx context.Context, node string) bool {
	index := slices.IndexFunc(j.peers, func(peer *cluster.Node) bool { return peer.Name == node && peer.Host != nil })
	if index < 0 {
		return false
	}
	output, err := j.peers[index].Host.Run(ctx, host.Script{Name: "list-proxy-servers", Text: proxyServersScript})
	servers := strings.Fields(string(output))
	return err == nil && len(servers) > 0 && !slices.ContainsFunc(servers, func(server string) bool {
		at, err := netip.ParseAddrPort(server)
		return err != nil || j.target.Machine.Holds(at.Addr().Unmap())
	})
}

func connectedClients(ctx context.Context, on *host.Host, port string) (map[netip.Addr]bool, error) {
	output, err := on.Run(ctx, host.Script{Name: "list-clients", Text: clientsScript, Args: []string{port}})
	clients := map[netip.Addr]bool{}
	for word := range strings.FieldsSeq(string(output)) {
		if client, err := netip.ParseAddrPort(word); err == nil {
			clients[client.Addr().Unmap()] = true
		}
	}
	return clients, err
}
