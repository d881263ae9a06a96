package sim

import (
	"encoding/base64"
	"fmt"
	"strings"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

func init() {
	scripts["read-kubelet-unit"] = readKubeletUnit
	scripts["rehearse-kubelet"] = rehearseKubelet
}

// kubeletUnit is the packages' unit and drop-in in one. loadKubelet makes the same command line.
const kubeletUnit = `[Service]
Environment="KUBELET_KUBECONFIG_ARGS=--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf"
Environment="KUBELET_CONFIG_ARGS=--config=/var/lib/kubelet/config.yaml"
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
ExecStart=/usr/bin/kubelet $KUBELET_KUBECONFIG_ARGS $KUBELET_CONFIG_ARGS $KUBELET_KUBEADM_ARGS
`

func encoded[Text string | []byte](text Text) string {
	return base64.StdEncoding.EncodeToString([]byte(text))
}

// readKubeletUnit is pkg/trial/unit.sh, followed by pkg/rehearse/kubelet_survey.sh.
func readKubeletUnit(p *process) error {
	show := func(kind, name, text string) { p.printf("%s %s %s\n", kind, encoded(name), encoded(text)) }
	show("unit", "/usr/lib/systemd/system/kubelet.service", kubeletUnit)
	if p.exists(kubeadm.KubeletFlags) {
		show("environment", kubeadm.KubeletFlags, string(p.read(kubeadm.KubeletFlags)))
	}
	show("fact", "loaded", "LoadState=loaded\nNeedDaemonReload=no\n")
	show("fact", "hostname", p.Name+"\n")
	show("fact", "addresses", fmt.Sprintf("1: lo inet 127.0.0.1/8\n2: eth0 inet %s/24\n", p.Address))
	for _, name := range p.args {
		if p.exists(name) {
			show("fact", name, string(p.read(name)))
		}
	}
	if p.kubelet != nil {
		show("fact", "running-program", p.kubelet.command[0])
		show("fact", "running-command", strings.Join(p.kubelet.command, "\x00")+"\x00")
	}
	return nil
}

var (
	sandboxEscapes = strings.NewReplacer(`\\`, `\`, `\n`, "\n", `\0000`, "\x00")
	readableYAML   memo[string, bool]
)

// rehearseKubelet is pkg/rehearse/kubelet_sandbox.sh.
// The kubelet gets as far as its sysctls if loadKubelet would start it.
func rehearseKubelet(p *process) error {
	var (
		staged = map[string][]byte{}
		name   string
		words  []string
	)
	read := func(name string) []byte {
		if data, found := staged[name]; found {
			return data
		}
		return p.read(name)
	}
	for line := range strings.Lines(string(p.stdin)) {
		kind, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		switch value = sandboxEscapes.Replace(value); kind {
		case "path":
			name = value
		case "content":
			staged[name] = []byte(value)
		case "word":
			words = append(words, value)
		case "run":
			p.sleep(300 * time.Millisecond)
			status, output := p.kubeletVerdict(words[0], read)
			p.printf("ran %d %s 0\n", status, encoded(output))
			words = nil
		case "compiled", "writable", "variable", "exists", "end":
		default:
			return p.unmodelled("the sandbox's order " + kind)
		}
	}
	return nil
}

func (n *Node) kubeletVerdict(program string, read func(string) []byte) (status int, output string) {
	config := read(kubeadm.KubeletConfig)
	readable := readableYAML.get(string(config), func() bool {
		return len(config) > 0 && yaml.Unmarshal(config, &map[string]any{}) == nil
	})
	switch {
	case n.binaryVersion(program) == "":
		return 127, program + ": not found"
	case !readable:
		return 1, "Error: failed to load kubelet config file"
	case serverIn(read(kubeadm.KubeletKubeconfig)) == "":
		return 1, "Error: failed to run Kubelet: invalid kubeconfig"
	}
	return 1, "Using cgroup driver setting received from the CRI runtime\n" +
		`Error: failed to run Kubelet: the sysctls "cpjoin.end-of-rehearsal" are not known to be namespaced`
}
