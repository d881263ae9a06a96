package kubeadm

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// advertisedEndpoints returns every value that the flags allow for the annotation, best first.
// There is at least one unless it fails.
func advertisedEndpoints(component string, pod *corev1.Pod) ([]string, error) {
	container := ComponentContainer(pod, component)
	if container == nil {
		return nil, errors.New("the pod has no containers")
	}
	if component == Etcd {
		return advertisedEtcdURLs(ContainerFlags(container))
	}
	endpoint, err := advertisedAPIEndpoint(ContainerFlags(container))
	return []string{endpoint.String()}, err
}

func advertisedAPIEndpoint(flags Flags) (netip.AddrPort, error) {
	address, err := advertisedAPIAddress(flags)
	if err != nil {
		return netip.AddrPort{}, err
	}
	value, set := flags.Get("secure-port")
	if !set {
		return netip.AddrPortFrom(address, DefaultAPIPort), nil
	}
	port, valid := parsePort(value)
	if !valid {
		return netip.AddrPort{}, fmt.Errorf("--secure-port=%q is not a port", value)
	}
	return netip.AddrPortFrom(address, port), nil
}

// advertisedAPIAddress returns the address that an API server with these flags advertises. It follows kube-apiserver,
// which falls back on its bind address, and then on the host's default route, which a pod does not show.
func advertisedAPIAddress(flags Flags) (netip.Addr, error) {
	if value, _ := flags.Get("advertise-address"); value != "" {
		address, err := netip.ParseAddr(value)
		if err != nil || address.Zone() != "" {
			return netip.Addr{}, fmt.Errorf("--advertise-address=%q is not an IP address", value)
		}
		if !address.IsUnspecified() {
			return address, nil
		}
	}
	value, _ := flags.Get("bind-address")
	if address, err := netip.ParseAddr(value); err == nil && address.IsGlobalUnicast() && address.Zone() == "" {
		return address, nil
	}
	return netip.Addr{}, errors.New("neither --advertise-address nor --bind-address names the node's address")
}

func advertisedEtcdURLs(flags Flags) ([]string, error) {
	if file, _ := flags.Get("config-file"); file != "" {
		return nil, errors.New("etcd ignores its flags when it has --config-file")
	}
	list, set := flags.Get("advertise-client-urls")
	if !set {
		return nil, errors.New("there is no --advertise-client-urls")
	}
	var usable []etcdURL
	for item := range strings.SplitSeq(list, ",") {
		// The kubelet fills in $(NAME), so such a URL might be any value at all.
		if strings.Contains(item, "$(") {
			return nil, fmt.Errorf("--advertise-client-urls=%q depends on the container's environment", list)
		}
		if parsed, err := parseEtcdURL(strings.TrimSpace(item)); err == nil {
			usable = append(usable, parsed)
		}
	}
	if len(usable) == 0 {
		return nil, fmt.Errorf("--advertise-client-urls=%q has no URL that a client could dial", list)
	}
	slices.SortStableFunc(usable, func(a, b etcdURL) int { return cmp.Compare(a.drawbacks(), b.drawbacks()) })
	urls := make([]string, len(usable))
	for i, parsed := range usable {
		urls[i] = parsed.String()
	}
	return urls, nil
}

type etcdURL struct {
	scheme, host string
	port         uint16
	portless     bool
	loopback     bool
}

func parseEtcdURL(value string) (etcdURL, error) {
	parsed, err := url.Parse(value)
	if err != nil {
		return etcdURL{}, err
	}
	bare := strings.EqualFold(strings.TrimSuffix(value, "/"), parsed.Scheme+"://"+parsed.Host)
	if !bare || (parsed.Scheme != "https" && parsed.Scheme != "http") {
		return etcdURL{}, errors.New("not a bare HTTP or HTTPS URL")
	}

	result := etcdURL{scheme: parsed.Scheme, host: strings.ToLower(parsed.Hostname()), port: etcdClientPort}
	if address, err := netip.ParseAddr(result.host); err == nil {
		if address.IsUnspecified() || address.Is6() != strings.HasPrefix(parsed.Host, "[") {
			return etcdURL{}, errors.New("not an address to dial")
		}
		result.host, result.loopback = address.String(), address.IsLoopback()
	} else if len(validation.IsDNS1123Subdomain(strings.TrimSuffix(result.host, "."))) > 0 {
		return etcdURL{}, errors.New("not a host name")
	} else {
		result.loopback = result.host == "localhost"
	}

	result.portless = parsed.Port() == ""
	if !result.portless {
		var valid bool
		result.port, valid = parsePort(parsed.Port())
		if !valid {
			return etcdURL{}, errors.New("not a port")
		}
	}
	return result, nil
}

func (u etcdURL) String() string {
	return u.scheme + "://" + net.JoinHostPort(u.host, strconv.Itoa(int(u.port)))
}

// drawbacks ranks URLs for kubeadm, which dials from other nodes, and with a client certificate.
func (u etcdURL) drawbacks() int {
	rank := 0
	if u.loopback {
		rank += 2
	}
	if u.scheme != "https" {
		rank++
	}
	return rank
}

func parsePort(value string) (uint16, bool) {
	port, err := strconv.ParseUint(value, 10, 16)
	return uint16(port), err == nil && port != 0
}
