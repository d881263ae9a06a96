package endpoint

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// The C library takes names such as 10.1 and 010.0.0.1 for addresses, and Go does not.
var endsInNumber = regexp.MustCompile(`(^|\.)\d+$`)

// Address is a host and a port, in a form that can be compared.
type Address struct {
	host string
	port uint16
}

// ParseAddress reads the HOST:PORT that a user typed.
func ParseAddress(text string) (Address, error) {
	if strings.Contains(text, "/") {
		return Address{}, fmt.Errorf("%q is not HOST:PORT; leave out the scheme and any path", text)
	}
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		return Address{}, fmt.Errorf(
			"%q is not HOST:PORT, such as api.example.com:6443, 10.0.0.100:6443 or [fd00::100]:6443", text)
	}
	address := newAddress(host, port)
	switch ip := address.ip(); {
	case address.port == 0:
		return Address{}, fmt.Errorf("the port must be from 1 to 65535, not %q", port)
	case !ip.IsValid() && (len(validation.IsDNS1123Subdomain(address.host)) > 0 || endsInNumber.MatchString(host)):
		return Address{}, fmt.Errorf("%q is neither an IP address nor a DNS name", host)
	case ip.IsValid() && (ip.Zone() != "" || !ip.IsGlobalUnicast() && !ip.IsLoopback()):
		return Address{}, fmt.Errorf("%s is not an address that every node can use", host)
	}
	return address, nil
}

// newAddress makes an Address, with port 0 for what is no port.
func newAddress(host, port string) Address {
	address := Address{host: kubeadm.CanonicalHost(host)}
	if number, err := strconv.ParseUint(port, 10, 16); err == nil {
		address.port = uint16(number)
	}
	return address
}

func addressOfEndpoint(endpoint netip.AddrPort) Address {
	return Address{host: endpoint.Addr().Unmap().String(), port: endpoint.Port()}
}

// addressOfServer reads a kubeconfig's server, in which the scheme and the port are optional.
func addressOfServer(server string) (Address, error) {
	if !strings.Contains(server, "://") {
		server = "https://" + server
	}
	parsed, err := url.Parse(server)
	if err != nil || parsed.Hostname() == "" {
		// The parser's message could quote a password.
		return Address{}, errors.New("its server is not a URL")
	}
	return newAddress(parsed.Hostname(), cmp.Or(parsed.Port(), "443")), nil
}

func (a Address) String() string { return net.JoinHostPort(a.host, strconv.Itoa(int(a.port))) }

// URL is the address as a kubeconfig's server.
func (a Address) URL() string { return "https://" + a.String() }

// IsServer reports whether a kubeconfig's server is this address.
func (a Address) IsServer(server string) bool {
	address, err := addressOfServer(server)
	return err == nil && address == a
}

// MarshalText implements encoding.TextMarshaler.
func (a Address) MarshalText() ([]byte, error) { return []byte(a.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
// It takes whatever a cluster has used, not only what ParseAddress would.
func (a *Address) UnmarshalText(text []byte) error {
	host, port, err := net.SplitHostPort(string(text))
	*a = newAddress(host, port)
	return err
}

// ip returns the host as an IP address, which is invalid for a DNS name.
func (a Address) ip() netip.Addr {
	ip, _ := netip.ParseAddr(a.host)
	return ip
}

func (a Address) isLoopback() bool { return a.host == "localhost" || a.ip().IsLoopback() }
