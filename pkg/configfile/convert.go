package configfile

import (
	"slices"
	"strings"
)

const (
	groupPrefix    = "kubeadm.k8s.io/"
	currentVersion = groupPrefix + "v1beta4"

	initKind    = "InitConfiguration"
	joinKind    = "JoinConfiguration"
	clusterKind = "ClusterConfiguration"
	statusKind  = "ClusterStatus"

	tooOld = "is laid out differently and cannot be migrated; rewrite it as v1beta4, " +
		"starting from `kubeadm config print init-defaults`"
)

var oldVersions = []string{groupPrefix + "v1beta1", groupPrefix + "v1beta2", groupPrefix + "v1beta3"}

// convertStream rewrites the documents of one stream into what they should mean in v1beta4.
func (m *migration) convertStream(roots []*value) error {
	var configs, others []*value
	var status *value
	for _, root := range roots {
		if isKubeadm(root) && root.textAt("kind") == statusKind {
			root.dropped, status = true, root
		}
	}
	for _, object := range unwrapLists(roots) {
		if !isKubeadm(object) {
			others = append(others, object)
		} else if !object.dropped {
			configs = append(configs, object)
		}
	}
	if status != nil && len(configs) == 0 {
		return errorAt(status.line(),
			"ClusterStatus no longer exists and there is no other kubeadm document here; delete it")
	}
	m.found = len(configs) > 0
	for _, object := range others {
		if err := m.convertForeign(object); err != nil {
			return err
		}
	}
	for _, config := range configs {
		if err := m.convertConfig(config); err != nil {
			return err
		}
	}
	m.moveControlPlaneTimeout(configs)
	for _, config := range configs {
		m.checkFields(config)
		m.checkRemoved(config)
	}
	m.checkRepeatedKinds(configs)
	return nil
}

func isKubeadm(object *value) bool {
	return strings.HasPrefix(object.textAt("apiVersion"), groupPrefix)
}

// unwrapLists puts the items of each List, as kubectl prints it, in its place.
func unwrapLists(roots []*value) []*value {
	var objects []*value
	for _, root := range roots {
		if kind := root.textAt("kind"); kind == "List" || kind == "ConfigMapList" {
			objects = append(objects, root.get("items").list()...)
		} else {
			objects = append(objects, root)
		}
	}
	return objects
}

func (m *migration) convertConfig(config *value) error {
	if err := checkVersionAndKind(config); err != nil {
		return err
	}
	if err := checkOldTimeouts(config); err != nil {
		return err
	}
	original := config.clone()
	config.find("apiVersion").value = newString(currentVersion)
	for _, arguments := range argumentFields(config) {
		if err := convertArguments(arguments.entry); err != nil {
			return err
		}
	}
	switch config.textAt("kind") {
	case joinKind:
		m.moveDiscoveryTimeout(config)
	case clusterKind:
		m.dropObsoleteFields(config)
		// The gate is valid in v1beta4 up to 1.36, so a document that is otherwise current keeps it.
		if !equal(original, config) || config.find("apiServer", "timeoutForControlPlane") != nil {
			m.replaceECDSAGate(config)
		}
	}
	return nil
}

func checkVersionAndKind(config *value) error {
	version, kind := config.find("apiVersion"), config.textAt("kind")
	switch text := version.value.text; {
	case strings.HasPrefix(text, groupPrefix+"v1alpha"):
		return errorAt(version.line(), "%s (MasterConfiguration and its successors, up to Kubernetes 1.13) %s",
			text, tooOld)
	case hasPlaceholder(text):
		return templateAt(version.line(),
			"the kubeadm apiVersion is a template placeholder; migrate this document by hand")
	case text != currentVersion && !slices.Contains(oldVersions, text):
		return errorAt(version.line(), "unknown apiVersion %q; v1beta1 to v1beta4 are known", text)
	case kind == "":
		return errorAt(version.line(), "this kubeadm document has no kind")
	case hasPlaceholder(kind) && text != currentVersion:
		return templateAt(version.line(), "the kind is a template placeholder; migrate this document by hand")
	case schemas[kind] == nil && text != currentVersion:
		return errorAt(config.find("kind").line(), "cannot migrate kind %q; %s, %s and %s are known",
			kind, initKind, clusterKind, joinKind)
	}
	return nil
}

// dropObsoleteFields removes the fields that v1beta3 removed from ClusterConfiguration.
func (m *migration) dropObsoleteFields(cluster *value) {
	if e := cluster.remove("useHyperKubeImage"); e != nil && slices.Contains(trueWords, e.value.text) {
		e.leftoverComment = "removed from kubeadm"
		m.warn(e.line(),
			"useHyperKubeImage is dropped: there is no hyperkube image any more, so each component uses its own")
	}
	if e := cluster.get("dns").remove("type"); e != nil && e.value.text != "" && e.value.text != "CoreDNS" {
		e.leftoverComment = "removed from kubeadm"
		m.warn(e.line(),
			"dns.type %q is dropped: kubeadm installs only CoreDNS; set dns.disabled to run your own", e.value.text)
	}
}

func (m *migration) replaceECDSAGate(cluster *value) {
	gate := cluster.find("featureGates", "PublicKeysECDSA")
	if gate == nil {
		return
	}
	algorithm := ecdsaGateAlgorithm(gate.value)
	if algorithm == "" {
		return
	}
	cluster.get("featureGates").remove(gate.key)
	existing := cluster.find("encryptionAlgorithm")
	if existing != nil && existing.value.text != algorithm {
		m.warn(existing.line(),
			"encryptionAlgorithm becomes %s, the key type that PublicKeysECDSA was enforcing", algorithm)
	}
	cluster.set(&entry{key: "encryptionAlgorithm", value: newString(algorithm), origin: gate, after: "featureGates"})
}

// ecdsaGateAlgorithm is the key type that PublicKeysECDSA enforces, or "" if it is not set to a boolean.
func ecdsaGateAlgorithm(gate *value) string {
	switch {
	case slices.Contains(trueWords, gate.text):
		return "ECDSA-P256"
	case slices.Contains(falseWords, gate.text):
		return "RSA-2048"
	}
	return ""
}
