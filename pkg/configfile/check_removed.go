package configfile

import (
	"strings"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// checkRemoved warns of settings that are well formed, but that recent versions reject.
func (m *migration) checkRemoved(config *value) {
	for _, gate := range config.get("featureGates").fields() {
		m.checkKubeadmGate(gate)
	}
	for _, socket := range []*entry{config.find("nodeRegistration", "criSocket"), config.find("criSocket")} {
		m.checkSocket(socket)
	}
	for _, field := range argumentFields(config) {
		for _, argument := range field.entry.value.list() {
			m.checkArgument(field.component, argument)
		}
	}
}

func (m *migration) checkKubeadmGate(gate *entry) {
	minor, removed := kubeadm.GateRemovedIn(gate.key)
	switch algorithm := ecdsaGateAlgorithm(gate.value); {
	case gate.key == "PublicKeysECDSA" && algorithm != "":
		m.warn(gate.line(),
			"kubeadm 1.%d and later reject the feature gate %s; replace it with encryptionAlgorithm: %s",
			minor, gate.key, algorithm)
	case removed:
		m.warn(gate.line(), "kubeadm 1.%d and later reject the feature gate %s; remove it by then", minor, gate.key)
	case !kubeadm.Release{Minor: kubeadm.NewestMinor}.HasGate(gate.key) && !hasPlaceholder(gate.key):
		m.warn(gate.line(), "recent kubeadm rejects the feature gate %s; remove it or, if it is a component's gate, "+
			"set it in that component's feature-gates argument", gate.key)
	}
}

func (m *migration) checkSocket(socket *entry) {
	if socket != nil && strings.Contains(socket.value.text, "dockershim") {
		m.warn(socket.line(),
			"dockershim was removed in Kubernetes 1.24; name the socket of containerd, CRI-O or cri-dockerd")
	}
}

func (m *migration) checkArgument(component string, argument *value) {
	name, text, line := argument.textAt("name"), argument.textAt("value"), argument.line()
	switch {
	case name == "cloud-provider" && text != "" && text != "external" && !hasPlaceholder(text):
		cure := "use \"external\""
		if kubeadm.FlagRemoved(component, name) {
			cure = "remove the argument"
		}
		m.warn(line, "recent %s rejects the in-tree cloud-provider %q; %s and run a cloud controller manager",
			component, text, cure)
	case kubeadm.FlagRemoved(component, name):
		m.warn(line, "recent %s no longer has --%s and will not start with it; remove it", component, name)
	case component == kubeadm.Etcd && strings.HasPrefix(name, "experimental-"):
		m.warn(line,
			"etcd 3.7 (Kubernetes 1.37) will not start with --%s; "+
				"by then, change to the flag or feature gate that replaces it in 3.6", name)
	case name == "container-runtime-endpoint":
		m.checkSocket(argument.find("value"))
	case name == "feature-gates" && component != kubeadm.Etcd:
		for setting := range strings.SplitSeq(text, ",") {
			gate, _, _ := strings.Cut(setting, "=")
			m.checkComponentGate(component, strings.TrimSpace(gate), line)
		}
	case name == "enable-admission-plugins" || name == "disable-admission-plugins":
		for plugin := range strings.SplitSeq(text, ",") {
			plugin = strings.TrimSpace(plugin)
			if kubeadm.AdmissionPluginRemoved(plugin) {
				m.warn(line, "recent %s no longer has the admission plugin %s and will not start with it; remove it",
					component, plugin)
			}
		}
	}
}

// checkComponentConfig looks at a KubeletConfiguration or KubeProxyConfiguration, which is never changed.
func (m *migration) checkComponentConfig(component string, config *value) {
	for _, gate := range config.get("featureGates").fields() {
		m.checkComponentGate(component, gate.key, gate.line())
	}
	m.checkSocket(config.find("containerRuntimeEndpoint"))
}

func (m *migration) checkComponentGate(component, gate string, line int) {
	if kubeadm.ComponentGateRemoved(gate) {
		m.warn(line, "recent %s no longer has the feature gate %s and will not start with it; remove it",
			component, gate)
	}
}
