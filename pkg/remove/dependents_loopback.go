package remove

import (
	"bytes"
	"context"
	"encoding/pem"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// With two servers, chance alone misses the other one about once in ten million runs.
const tunnelTries = 24

var (
	loopbackHosts = []string{"127.0.0.1", "localhost", "::1", "0.0.0.0"}
	portSetting   = regexp.MustCompile(`(?i)^(kubernetes|k8s)[-_]?service[-_]?port$`)
)

// servesLoopback reports whether the node's API server listens on loopback, rather than leaving its port there to a
// balancer.
func (j *job) servesLoopback() bool {
	bound, _ := j.asRun().Flags(kubeadm.APIServer).Get("bind-address")
	address, err := netip.ParseAddr(bound)
	return j.asRun().Pods[kubeadm.APIServer] != nil && (err != nil || address.IsUnspecified() || address.IsLoopback())
}

// checkLoopback reports the node's own pods that reach its API server on loopback, as kube-proxy does under Kubespray.
// Such a kube-proxy stays Ready without it, while the node's Service rules freeze.
func (j *job) checkLoopback(configMaps map[string]map[string]string, port string) {
	if !j.servesLoopback() {
		return
	}
	for _, pod := range j.stayingPods {
		if usesLoopback(pod, configMaps, port) {
			j.Report(check.AddressStillNeeded.Block(j.options.Name,
				fmt.Sprintf("its pod %s/%s reaches the API on loopback, port %s, where nothing will listen",
					pod.Namespace, pod.Name, port),
				j.unlessInstaller("point that at an address that every node reaches; "+
					"or, if the workers have a balancer on loopback, "+
					"drain this node, ignore this check, and give it one afterwards")))
		}
	}
}

// usesLoopback reports whether a pod's settings name that port on the node's loopback.
// configMaps holds kube-system's, by name. Only on the host's network is loopback the node's.
func usesLoopback(pod *corev1.Pod, configMaps map[string]map[string]string, port string) bool {
	if !pod.Spec.HostNetwork {
		return false
	}
	settings := variables(pod.Spec)
	if pod.Namespace == metav1.NamespaceSystem {
		for _, name := range configMapsOf(pod.Spec) {
			maps.Copy(settings, configMaps[name])
		}
	}
	address, otherPort := apiAddress{hosts: loopbackHosts, port: port}, false
	for name, value := range settings {
		otherPort = otherPort || portSetting.MatchString(name) && value != "" && strings.TrimSpace(value) != port
	}
	for name, value := range settings {
		if address.in(value) || !otherPort && address.inSetting(name, value) {
			return true
		}
	}
	return slices.ContainsFunc(commandLines(pod.Spec), address.in)
}

// checkTunnel finds a kubeconfig that leads to the node under another address:
// by a name, by an SSH tunnel, or on the node itself.
func (j *job) checkTunnel(ctx context.Context) {
	server, err := url.Parse(j.Session.Server)
	own := j.ownCertificate()
	if err != nil || own == nil || server.Port() == "" || server.Host == j.State.EndpointAddress() {
		return
	}
	if address, err := netip.ParseAddr(server.Hostname()); err == nil && !address.IsLoopback() {
		return
	}
	dial := func(ctx context.Context, address string) (net.Conn, error) {
		return (&net.Dialer{}).DialContext(ctx, "tcp", address)
	}
	for range tunnelTries {
		// With no answer it is behind a proxy, which hides where it leads.
		if served, _ := controlplane.ServedCertificate(ctx, dial, server.Host); !bytes.Equal(served, own) {
			return
		}
	}
	j.Report(check.AddressStillNeeded.Block(j.options.Name,
		"your own kubeconfig leads only to its API server, through "+server.Host,
		"point it at another control-plane node, or at the endpoint"))
}

// ownCertificate is what tells the node's API server from the others.
// It is nil if they share one, as an external CA may issue.
func (j *job) ownCertificate() []byte {
	name := j.State.Config.PKI("apiserver.crt")
	own, _ := pem.Decode(j.target.Files[name].Data)
	if own == nil || slices.ContainsFunc(j.peers, func(peer *cluster.Node) bool {
		theirs, _ := pem.Decode(peer.Files[name].Data)
		return theirs != nil && bytes.Equal(own.Bytes, theirs.Bytes)
	}) {
		return nil
	}
	return own.Bytes
}
