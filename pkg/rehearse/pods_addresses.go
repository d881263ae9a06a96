package rehearse

import (
	"cmp"
	"encoding/binary"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// podListener is an address that a flag makes a component bind.
type podListener struct {
	netip.AddrPort
	flag string
}

func (l podListener) overlaps(other podListener) bool {
	return l.Port() == other.Port() &&
		(l.Addr() == other.Addr() || l.Addr().IsUnspecified() || other.Addr().IsUnspecified())
}

func (c *podComponent) listeners() (listeners []podListener) {
	add := func(flag, hostname, port string) {
		address, err := netip.ParseAddr(strings.Replace(hostname, "localhost", "127.0.0.1", 1))
		if number, _ := strconv.ParseUint(port, 10, 16); err == nil && number != 0 {
			listeners = append(listeners, podListener{
				netip.AddrPortFrom(address.Unmap().WithZone(""), uint16(number)), flag,
			})
		}
	}
	if c.name != kubeadm.Etcd {
		port := map[string]string{
			kubeadm.APIServer: "6443", kubeadm.ControllerManager: "10257", kubeadm.Scheduler: "10259",
		}[c.name]
		add("bind-address", cmp.Or(c.value("bind-address"), "0.0.0.0"), cmp.Or(c.value("secure-port"), port))
		return listeners
	}
	for _, flag := range []string{
		"listen-client-urls", "listen-client-http-urls", "listen-peer-urls", "listen-metrics-urls",
	} {
		for text := range strings.SplitSeq(c.value(flag), ",") {
			if parsed, err := url.Parse(text); err == nil {
				add(flag, parsed.Hostname(), parsed.Port())
			}
		}
	}
	return listeners
}

// judgeAddresses finds an address that has left the machine, which a socket that is already bound outlives,
// and a port that is taken.
func (c *podComponent) judgeAddresses() {
	machine := c.facts.ask("machine", "", "")
	if machine == nil || !c.pod.Spec.HostNetwork {
		return
	}
	cure := "give the machine that address again, or correct " + c.settingsHome("extraArgs")
	for _, listener := range c.listeners() {
		if !bindable(machine, listener.Addr()) {
			c.block(check.StaticPodAddress, cure,
				"%s would not start: --%s names %s, which is not an address of the machine",
				c.name, listener.flag, listener.Addr())
		}
	}
	// An address that is only advertised may be translated on its way.
	if address, err := netip.ParseAddr(c.value("advertise-address")); err == nil && !bindable(machine, address) {
		c.findings = append(c.findings, check.StaticPodAddress.Warn(c.node,
			c.name+" advertises "+address.String()+", which is not an address of the machine",
			"nothing, if it leads there; or "+cure)...)
	}
	current := c.current()
	if current == nil {
		return
	}
	for _, words := range machine["listening"] {
		taken := procListener(words[0])
		if slices.ContainsFunc(c.listeners(), taken.overlaps) &&
			!slices.ContainsFunc(current.listeners(), taken.overlaps) {
			c.block(check.StaticPodAddress, "choose another address or port in "+c.settingsHome("extraArgs"),
				"%s would not start: another program listens on %s", c.name, taken.AddrPort)
		}
	}
}

func bindable(machine podAnswer, address netip.Addr) bool {
	family := "6"
	if address.Is4() {
		family = "4"
	}
	return address.IsUnspecified() || address.Is4() && address.IsLoopback() ||
		slices.ContainsFunc(machine["nonlocal"], func(words []string) bool { return words[0] == family }) ||
		slices.ContainsFunc(machine["address"], func(words []string) bool { return words[0] == address.String() })
}

// procListener reads an address of /proc/net/tcp, whose words of 32 bits are in the order of a little-endian machine.
func procListener(text string) podListener {
	digits, portDigits, _ := strings.Cut(text, ":")
	var raw []byte
	for chunk := range slices.Chunk([]byte(digits), 8) {
		word, _ := strconv.ParseUint(string(chunk), 16, 32) // the kernel has written it
		raw = binary.LittleEndian.AppendUint32(raw, uint32(word))
	}
	address, _ := netip.AddrFromSlice(raw)
	port, _ := strconv.ParseUint(portDigits, 16, 16)
	return podListener{AddrPort: netip.AddrPortFrom(address.Unmap(), uint16(port))}
}
