//go:build linux

package lab

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"strings"
)

const (
	// MaxNodes is the highest node number.
	MaxNodes = 9

	workstationNetns = "cpjoin"
	apiPort          = 6443
)

func netnsPath(name string) string { return "/run/netns/" + name }

// network is the lab's address plan. Its exported methods serve the templates.
// With both families, a method that gives one address gives the first family's.
type network struct{ IPv6, DualStack bool }

// Families returns a single-stack plan for each family, in order.
func (w network) Families() []network {
	if w.DualStack {
		return []network{{IPv6: w.IPv6}, {IPv6: !w.IPv6}}
	}
	return []network{w}
}

// each joins the families' values with commas, as Kubernetes takes them.
func (w network) each(value func(network) string) string {
	var values []string
	for _, family := range w.Families() {
		values = append(values, value(family))
	}
	return strings.Join(values, ",")
}

func (w network) PodSubnet() string {
	return w.each(func(w network) string { return w.pick("10.244.0.0/16", "fd00:244::/56") })
}

func (w network) ServiceSubnet() string {
	return w.each(func(w network) string { return w.pick("10.96.0.0/12", "fd00:96::/112") })
}

func (w network) AddressesOf(n int) string {
	return w.each(func(w network) string { return w.node(n).String() })
}

func (w network) pick(v4, v6 string) string {
	if w.IPv6 {
		return v6
	}
	return v4
}

func (w network) host(number int) netip.Addr {
	return netip.MustParseAddr(fmt.Sprintf(w.pick("10.78.0.%d", "fd00:78::%d"), number))
}

func (w network) workstation() netip.Addr    { return w.host(1) }
func (w network) node(number int) netip.Addr { return w.host(10 + number) }

func (w network) LoadBalancer() netip.AddrPort   { return netip.AddrPortFrom(w.workstation(), apiPort) }
func (w network) TCPBalancer() netip.AddrPort    { return netip.AddrPortFrom(w.workstation(), apiPort+1) }
func (w network) APIServer(n int) netip.AddrPort { return netip.AddrPortFrom(w.node(n), apiPort) }
func (w network) Everywhere() string             { return w.pick("0.0.0.0/0", "::/0") }

func (w network) PodsOf(n int) string {
	return fmt.Sprintf(w.pick("10.244.%d.0/24", "fd00:244:0:%d::/64"), n)
}

// createWorkstation makes the namespace that holds the bridge. No interface leads out of it.
func (w network) createWorkstation(ctx context.Context) error {
	if err := w.createNetns(ctx, workstationNetns); err != nil {
		return err
	}
	// The bridge's own MAC address is fixed, or it would follow its ports' and go stale in the nodes' caches.
	setup := []string{"link add br0 address 02:00:00:78:00:01 type bridge mcast_snooping 0"}
	for _, family := range w.Families() {
		setup = append(setup, family.interfaceSetup("br0", family.workstation())...)
	}
	return ipBatch(ctx, workstationNetns, setup...)
}

// connect gives the node a namespace and a cable to the bridge, which PowerOn brings up.
func (w network) connect(ctx context.Context, node *Node) error {
	if err := w.createNetns(ctx, node.netns()); err != nil {
		return err
	}
	cable := fmt.Sprintf("link add %s master br0 type veth peer name eth0 netns %s", node.bridgePort(), node.netns())
	if err := ipBatch(ctx, workstationNetns, cable); err != nil {
		return err
	}
	return ipBatch(ctx, node.netns(), w.NodeSetup(node.Number)...)
}

// NodeSetup returns the ip commands that bring up a node's eth0.
func (w network) NodeSetup(n int) (setup []string) {
	for _, family := range w.Families() {
		setup = append(setup, family.interfaceSetup("eth0", family.node(n))...)
		setup = append(setup, fmt.Sprintf("route add %s via %s", family.Everywhere(), family.workstation()))
	}
	return setup
}

// interfaceSetup returns the ip commands that give a host its address and a route to every other node's pods.
func (w network) interfaceSetup(device string, address netip.Addr) []string {
	setup := []string{
		"link set lo up",
		fmt.Sprintf("address add %s/%s dev %s", address, w.pick("24", "64 nodad"), device),
		"link set " + device + " up",
	}
	for n := 1; n <= MaxNodes; n++ {
		if w.node(n) != address {
			setup = append(setup, fmt.Sprintf("route add %s via %s", w.PodsOf(n), w.node(n)))
		}
	}
	return setup
}

// createNetns turns forwarding on in the workstation too: what has no route is then refused at once, not dropped.
func (w network) createNetns(ctx context.Context, name string) error {
	if err := run(ctx, "ip", "netns", "add", name); err != nil {
		return err
	}
	settings := map[string]string{"ipv4/ip_forward": "1"}
	if w.IPv6 || w.DualStack {
		settings["ipv6/conf/all/forwarding"] = "1"
		settings["ipv6/conf/default/forwarding"] = "1"
		settings["ipv6/conf/default/accept_dad"] = "0"
	}
	return inNetns(name, func() error {
		for key, value := range settings {
			if err := os.WriteFile("/proc/sys/net/"+key, []byte(value), 0o644); err != nil {
				return err
			}
		}
		return nil
	})
}

func ipBatch(ctx context.Context, netns string, commands ...string) error {
	cmd := command(ctx, "ip", "-netns", netns, "-batch", "-")
	cmd.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	_, err := outputAs(fmt.Sprintf("ip, in %s: %s", netns, strings.Join(commands, "; ")), cmd)
	return err
}
