package configfile

import (
	"strings"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/template"
)

// checkRemoved warns of settings that are well formed, but that recent versions reject.
func (m *migration) checkRemoved(config *value) {
	for _, gate := range config.Get("featureGates").Fields() {
		m.checkKubeadmGate(gate)
	}
	for _, socket := range []*entry{config.Find("nodeRegistration", "criSocket"), config.Find("criSocket")} {
		m.checkSocket(socket)
	}
	for _, field := range argumentFields(config) {
		for _, argument := range field.entry.Value.List() {
			m.checkArgument(field.component, argument)
		}
	}
}

func (m *migration) checkKubeadmGate(gate *entry) {
	minor, removed := kubeadm.GateRemovedIn(gate.Key)
	switch algorithm := ecdsaGateAlgorithm(gate.Value); {
	case gate.Key == "PublicKeysECDSA" && algorithm != "":
		m.warn(gate.Line(),
			"kubeadm 1.%d and later reject the feature gate %s; replace it with encryptionAlgorithm: %s",
			minor, gate.Key, algorithm)
	case removed:
		m.warn(gate.Line(), "kubeadm 1.%d and later reject the feature gate %s; remove it by then", minor, gate.Key)
	case !kubeadm.Release{Minor: kubeadm.NewestMinor}.HasGate(gate.Key) && !template.HasPlaceholder(gate.Key):
		m.warn(gate.Line(), "recent kubeadm rejects the feature gate %s; remove it or, if it is a component's gate, "+
			"set it in that component's feature-gates argument", gate.Key)
	}
}

func (m *migration) checkSocket(socket *entry) {
	if socket != nil && strings.Contains(socket.Value.Text, "dockershim") {
		m.warn(socket.Line(),
			"dockershim was removed in Kubernetes 1.24; name the socket of containerd, CRI-O or cri-dockerd")
	}
}

func (m *migration) checkArgument(component string, argument *value) {
	name, text, line := argument.TextAt("name"), argument.TextAt("value"), argument.Line()
	switch {
	case name == "cloud-provider" && text != "" && text != "external" && !template.HasPlaceholder(text):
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
		m.checkSocket(argument.Find("value"))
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
	for _, gate := range config.Get("featureGates").Fields() {
		m.checkComponentGate(component, gate.Key, gate.Line())
	}
	m.checkSocket(config.Find("containerRuntimeEndpoint"))
}

func (m *migration) checkComponentGate(component, gate string, line int) {
	if kubeadm.ComponentGateRemoved(gate) {
		m.warn(line, "recent %s no longer has the feature gate %s and will not start with it; remove it",
			component, gate)
	}
}
