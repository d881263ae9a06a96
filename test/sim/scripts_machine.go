package sim

import (
	"errors"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

func init() {
	scripts["inspect-machine"] = inspectMachine
	scripts["try-addresses"] = tryAddresses
	scripts["kubelet-command"] = printKubeletCommand
	scripts["survey-certificates"] = surveyCertificates
	scripts["read-log"] = readLog
	scripts["await-end"] = awaitEnd
	scripts["list-clients"] = listClients
	// No release here needs kubeadm's binding for kubelets, and nothing but cpjoin uses a node's files or ports.
	for _, silent := range []string{"inspect-kubeadm", "find-users", "list-proxy-servers"} {
		scripts[silent] = func(*process) error { return nil }
	}
}

// inspectMachine is pkg/cluster/machine.sh.
func inspectMachine(p *process) error {
	if p.args[0] != "" {
		return p.unmodelled("resolving " + p.args[0])
	}
	p.printf("time %s\nkubeadm %s\nkubelet %s\nkubectl /usr/bin/kubectl\n",
		clock(time.Now()), p.binaryVersion("kubeadm"), p.binaryVersion("kubelet"))
	p.printf("cpus 4\nmemory 8000000\nforward4 1\nforward6 0\ninterface lo\ninterface eth0\naddress lo 127.0.0.1\n"+
		"address eth0 %s\n", p.Address)
	for port := range ports {
		if p.listens(port) {
			p.printf("listening %d\n", port)
		}
	}
	p.printf("listening %d\nlistening %d\n", kubeletPort, kubeletHealthPort)
	for _, destination := range p.args[1:] {
		p.printf("route %s %s\n", destination, p.Address)
	}
	return nil
}

func tryAddresses(p *process) error {
	for pair := range slices.Chunk(p.args, 2) {
		if _, reason := p.connect(net.JoinHostPort(pair[0], pair[1])); reason != "" {
			p.printf("%s %s %s\n", pair[0], pair[1], reason)
		}
	}
	return nil
}

// listClients is pkg/remove/clients.sh. Only the other nodes' kubelets are clients here.
func listClients(p *process) error {
	for _, n := range p.cluster.Nodes {
		if n != p.Node && n.kubelet != nil && n.kubelet.server == p.at(apiPort) && !n.behindNAT {
			p.printf("%s\n", n.at(40000))
		}
	}
	return nil
}

func printKubeletCommand(p *process) error {
	if p.kubelet == nil {
		return errors.New("cat: /proc/0/cmdline: No such file or directory")
	}
	p.printf("%s\x00", strings.Join(p.kubelet.command, "\x00"))
	return nil
}

// surveyCertificates is pkg/certs/survey.sh.
func surveyCertificates(p *process) error {
	p.printf("kubeadm /usr/bin/kubeadm\n")
	for _, key := range p.args[1:] {
		if p.exists(key) {
			p.printf("key %s\n", key)
		}
	}
	for _, name := range []string{"controller-manager", "scheduler"} {
		running, config := p.container("kube-"+name), kubeadm.KubernetesDir+"/"+name+".conf"
		if running != nil && p.exists(config) && p.files[config].written.Unix() > running.started.Unix() {
			p.printf("stale %s\n", config)
		}
	}
	return nil
}

func readLog(p *process) error {
	if pod := p.staticPods[strings.TrimSuffix(p.args[0], "-"+p.Name+"_kube-system")]; pod != nil {
		p.printf("%s\n", pod.lastExit)
	}
	return nil
}

// awaitEnd is pkg/controlplane/ended.sh.
func awaitEnd(p *process) error {
	if !p.within(65*time.Second, func() bool { return p.container(p.args[1]) == nil }) {
		return errors.New(p.args[1] + " still runs")
	}
	p.sleep(25 * time.Second)
	return nil
}
