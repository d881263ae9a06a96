package cluster

import (
	"context"
	_ "embed"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cpjoin/cpjoin/pkg/host"
)

//go:embed machine.sh
var machineScript string

// Machine is what can only be seen from inside a node.
type Machine struct {
	Name string
	// KubeadmVersion and KubeletVersion are of the binaries on disk, and empty if there is none.
	KubeadmVersion, KubeletVersion string
	// Kubectl is the path of the node's kubectl, and empty if there is none.
	Kubectl string
	// KubeadmUsesKubeletBinding means that its API server certificate for kubelets gets its rights from a binding,
	// not a group.
	KubeadmUsesKubeletBinding  bool
	CPUs, MemoryMiB            int
	ForwardsIPv4, ForwardsIPv6 bool
	MissingTools, ReadOnlyDirs []string
	Interfaces                 map[string]bool
	// ConfinedTo is the helper pod's SELinux domain, if the policy keeps that from systemd's units.
	ConfinedTo string
	// Addresses maps each of the machine's addresses to its interface.
	Addresses map[netip.Addr]string
	// Routes maps each destination asked about to the source address that the machine would use.
	Routes    map[netip.Addr]netip.Addr
	Listening map[uint16]bool
	// EndpointAddresses are what the controlPlaneEndpoint's name resolves to here. An IP address leaves it empty.
	EndpointAddresses []netip.Addr
	// The machine's clock is ahead of the workstation's by between these two; the gap is the round trip.
	ClockAheadMin, ClockAheadMax time.Duration
}

// InspectMachine reads a node's facts. As the first command on a node, it fails fast with a *host.StartError.
func InspectMachine(ctx context.Context, on *host.Host, routesTo ...netip.Addr) (Machine, error) {
	return InspectMachineResolving(ctx, on, "", routesTo...)
}

// InspectMachineResolving is InspectMachine, and fills in EndpointAddresses too.
func InspectMachineResolving(
	ctx context.Context, on *host.Host, endpointName string, routesTo ...netip.Addr,
) (Machine, error) {
	script := host.Script{Name: "inspect-machine", Text: machineScript, Args: []string{endpointName}}
	for _, address := range routesTo {
		script.Args = append(script.Args, address.String())
	}
	before := time.Now()
	output, err := on.Try(ctx, script)
	if err != nil {
		return Machine{}, err
	}
	machine := parseMachine(string(output), before, time.Now())
	machine.Name = on.Node
	return machine, nil
}

// Resolve returns the addresses that a name has on a node, which may differ from those anywhere else.
func Resolve(ctx context.Context, on *host.Host, name string) ([]netip.Addr, error) {
	output, err := on.Run(ctx, host.Script{Name: "inspect-machine", Text: machineScript, Args: []string{name}})
	return parseMachine(string(output), time.Time{}, time.Time{}).EndpointAddresses, err
}

// Holds reports whether a connection from the machine to the address stays on it.
func (m Machine) Holds(address netip.Addr) bool {
	return address.IsLoopback() || m.Addresses[address] != ""
}

func parseMachine(output string, before, after time.Time) Machine {
	machine := Machine{
		Interfaces: map[string]bool{}, Addresses: map[netip.Addr]string{},
		Routes: map[netip.Addr]netip.Addr{}, Listening: map[uint16]bool{},
	}
	for line := range strings.Lines(output) {
		key, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		value, second, _ := strings.Cut(rest, " ")
		// A value that does not parse stays zero, which the checks report.
		number, _ := strconv.ParseFloat(value, 64)
		address, _ := netip.ParseAddr(second)
		switch key {
		case "time":
			clock := time.UnixMilli(int64(number * 1000))
			machine.ClockAheadMin, machine.ClockAheadMax = clock.Sub(after), clock.Sub(before)
		case "kubeadm":
			machine.KubeadmVersion = value
		case "kubelet":
			machine.KubeletVersion = value
		case "kubectl":
			machine.Kubectl = rest
		case "kubelet-binding":
			machine.KubeadmUsesKubeletBinding = true
		case "cpus":
			machine.CPUs = int(number)
		case "memory":
			machine.MemoryMiB = int(number / 1024)
		case "forward4":
			machine.ForwardsIPv4 = number == 1
		case "forward6":
			machine.ForwardsIPv6 = number == 1
		case "missing":
			machine.MissingTools = append(machine.MissingTools, value)
		case "readonly":
			machine.ReadOnlyDirs = append(machine.ReadOnlyDirs, value)
		case "confined":
			machine.ConfinedTo = value
		case "interface":
			machine.Interfaces[value] = true
		case "address":
			machine.Addresses[address] = value
		case "listening":
			machine.Listening[uint16(number)] = true
		case "resolved":
			if address.IsValid() && !slices.Contains(machine.EndpointAddresses, address.Unmap()) {
				machine.EndpointAddresses = append(machine.EndpointAddresses, address.Unmap())
			}
		case "route":
			destination, _ := netip.ParseAddr(value)
			machine.Routes[destination] = address
		}
	}
	return machine
}
