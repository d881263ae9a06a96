package controlplane

import (
	"cmp"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

const readyPath = "/readyz"

// The ports on which the components serve unless --secure-port says otherwise.
var securePorts = map[string]string{
	kubeadm.APIServer: "6443", kubeadm.ControllerManager: "10257", kubeadm.Scheduler: "10259",
}

// probeURL gives the strictest of the pod's probes, if that is a plain HTTP request.
func probeURL(pod *corev1.Pod) (string, bool) {
	container := kubeadm.ComponentContainer(pod, pod.Name)
	probe := cmp.Or(container.ReadinessProbe, container.StartupProbe, container.LivenessProbe)
	if probe == nil || probe.HTTPGet == nil || len(probe.HTTPGet.HTTPHeaders) > 0 {
		return "", false
	}
	get := probe.HTTPGet
	port := get.Port.IntValue()
	for _, named := range container.Ports {
		if named.Name == get.Port.String() {
			port = int(named.ContainerPort)
		}
	}
	// kubeadm leaves the host out for a component that listens on every address.
	address := get.Host
	if own, found := ownHealth(pod); found && address == "" {
		address = own.Hostname()
	}
	scheme := strings.ToLower(string(cmp.Or(get.Scheme, corev1.URISchemeHTTP)))
	return scheme + "://" + net.JoinHostPort(address, strconv.Itoa(port)) + "/" + strings.TrimPrefix(get.Path, "/"),
		address != "" && port != 0
}

// HealthURL is probeURL or, for a probe of another kind, the health endpoint that the component's flags give it.
func HealthURL(pod *corev1.Pod) (string, bool) {
	if probe, found := probeURL(pod); found {
		return probe, true
	}
	own, found := ownHealth(pod)
	return own.String(), found
}

// probeWords gives a URL as request.sh takes it: "HOST PORT SERVER PATH".
func probeWords(address string) string {
	parsed, err := url.Parse(address)
	if err != nil {
		return ""
	}
	server := parsed.Scheme + "://" + parsed.Host
	return strings.Join([]string{parsed.Hostname(), parsed.Port(), server, parsed.RequestURI()}, " ")
}

func ownHealth(pod *corev1.Pod) (url.URL, bool) {
	flags := kubeadm.ContainerFlags(kubeadm.ComponentContainer(pod, pod.Name))
	if pod.Name == kubeadm.Etcd {
		urls, _ := flags.Get("listen-metrics-urls")
		first, _, _ := strings.Cut(urls, ",")
		metrics, err := url.Parse(first)
		if err != nil || metrics.Scheme != "http" {
			return url.URL{}, false
		}
		return url.URL{
			Scheme: "http", Host: net.JoinHostPort(Dialable(metrics.Hostname()), metrics.Port()), Path: "/health",
		}, true
	}
	address, _ := flags.Get("bind-address")
	port, _ := flags.Get("secure-port")
	own := url.URL{
		Scheme: "https",
		Host:   net.JoinHostPort(Dialable(address), cmp.Or(port, securePorts[pod.Name])),
		Path:   "/healthz",
	}
	if pod.Name == kubeadm.APIServer {
		own.Path = readyPath
	}
	return own, securePorts[pod.Name] != "" && port != "0"
}

// Dialable turns an address that a program listens on into one that reaches it from its own node.
// Go serves both families on either wildcard.
func Dialable(bound string) string {
	if parsed, err := netip.ParseAddr(bound); bound == "" || err == nil && parsed.IsUnspecified() {
		return "127.0.0.1"
	}
	return bound
}
