package configfile

import (
	"slices"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/template"
	"github.com/cpjoin/cpjoin/pkg/yamledit"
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

var componentVersions = map[string]string{
	"KubeletConfiguration":   "kubelet.config.k8s.io/v1beta1",
	"KubeProxyConfiguration": "kubeproxy.config.k8s.io/v1alpha1",
}

var oldVersions = []string{groupPrefix + "v1beta1", groupPrefix + "v1beta2", groupPrefix + "v1beta3"}

// convertStream rewrites the documents of one stream into what they should mean in v1beta4.
func (m *migration) convertStream(roots []*value) error {
	var configs []*value
	var status *value
	for _, root := range roots {
		if isKubeadm(root) && root.TextAt("kind") == statusKind {
			root.Dropped, status = true, root
			m.settle(root.Get("apiVersion"))
		}
	}
	for _, object := range unwrapLists(roots) {
		var err error
		switch {
		case object.Dropped:
		case !isKubeadm(object):
			err = m.convertForeign(object)
		case m.isIgnored(object):
			m.found, m.stillOld = true, true
		default:
			configs = append(configs, object)
			err = m.convertConfig(object)
		}
		if err != nil && (!m.readOnly || !inFile(m.name, err).Template) {
			return err
		}
	}
	if status != nil && len(configs) == 0 {
		return errorAt(status.Line(),
			"ClusterStatus no longer exists and there is no other kubeadm document here; delete it")
	}
	if err := m.moveControlPlaneTimeout(configs); err != nil && !m.readOnly {
		return err
	}
	for _, config := range configs {
		m.found = true
		m.checkFields(config)
		m.checkRemoved(config)
	}
	if !m.span.Branches() {
		m.checkRepeatedKinds(configs)
	}
	if !m.hosted && m.span.IsPlain() && slices.ContainsFunc(roots, isKubeadm) {
		m.checkSeparators()
	}
	return nil
}

func kindLine(config *value) int { return config.Find("kind").Line() }

func isKubeadm(object *value) bool {
	return strings.HasPrefix(object.TextAt("apiVersion"), groupPrefix)
}

// unwrapLists puts the items of each List, as kubectl prints it, in its place.
func unwrapLists(roots []*value) []*value {
	var objects []*value
	for _, root := range roots {
		if kind := root.TextAt("kind"); kind == "List" || kind == "ConfigMapList" {
			objects = append(objects, root.Get("items").List()...)
		} else {
			objects = append(objects, root)
		}
	}
	return objects
}

// isIgnored reports, and warns of, an old document whose kind kubeadm does not have in that API.
func (m *migration) isIgnored(config *value) bool {
	version, kind := config.Get("apiVersion"), config.TextAt("kind")
	if !slices.Contains(oldVersions, version.Text) || kind == "" || template.HasPlaceholder(kind) ||
		schemas[kind] != nil {
		return false
	}
	cure := "correct the kind to " + initKind + ", " + clusterKind + " or " + joinKind
	if home := componentVersions[kind]; home != "" {
		cure = "it takes effect with apiVersion " + home
	}
	m.badField(kindLine(config), "kubeadm ignores this %s, which is not a kind of %s, so it is left as it is; "+
		"%s, or else delete it", kind, version.Text, cure)
	m.settle(version)
	return true
}

func (m *migration) convertConfig(config *value) error {
	if err := m.checkConvertible(config); err != nil {
		return err
	}
	original := config.Clone()
	if version := config.Find("apiVersion"); version.Value.Text != currentVersion {
		m.stamped++
		m.settle(version.Value)
		m.checkCommentedArguments(config)
		version.Value = yamledit.NewString(currentVersion)
	}
	for _, arguments := range argumentFields(config) {
		if err := convertArguments(arguments.entry); err != nil {
			return err
		}
	}
	switch config.TextAt("kind") {
	case joinKind:
		return m.moveDiscoveryTimeout(config)
	case clusterKind:
		m.dropObsoleteFields(config)
		// The gate is valid in v1beta4 up to 1.36, so a document that is otherwise current keeps it.
		if !yamledit.Equal(original, config) || config.Find("apiServer", "timeoutForControlPlane") != nil {
			m.replaceECDSAGate(config)
		}
	}
	return nil
}

// dropObsoleteFields removes the fields that v1beta3 removed from ClusterConfiguration.
func (m *migration) dropObsoleteFields(cluster *value) {
	if e := cluster.Remove("useHyperKubeImage"); e != nil && isTrue(e.Value) {
		e.LeftoverComment = "removed from kubeadm"
		m.warn(e.Line(),
			"useHyperKubeImage is dropped: there is no hyperkube image any more, so each component uses its own")
	}
	if e := cluster.Get("dns").Remove("type"); e != nil && e.Value.Text != "" && e.Value.Text != "CoreDNS" {
		e.LeftoverComment = "removed from kubeadm"
		m.warn(e.Line(),
			"dns.type %q is dropped: kubeadm installs only CoreDNS; set dns.disabled to run your own", e.Value.Text)
	}
}

func (m *migration) replaceECDSAGate(cluster *value) {
	gate := cluster.Find("featureGates", "PublicKeysECDSA")
	if gate == nil {
		return
	}
	algorithm := ecdsaGateAlgorithm(gate.Value)
	after := m.placeAfter("featureGates")
	if algorithm == "" || after == "kind" && !m.view.CanMove(gate.Value, gate.Line(), kindLine(cluster)) {
		return
	}
	cluster.Get("featureGates").Remove(gate.Key)
	existing := cluster.Find("encryptionAlgorithm")
	if existing != nil && existing.Value.Text != algorithm {
		m.warn(existing.Line(),
			"encryptionAlgorithm becomes %s, the key type that PublicKeysECDSA was enforcing", algorithm)
	}
	cluster.Set(&entry{Key: "encryptionAlgorithm", Value: yamledit.NewString(algorithm), Origin: gate, After: after})
}

// ecdsaGateAlgorithm is the key type that PublicKeysECDSA enforces, or "" if it is not set to a boolean.
func ecdsaGateAlgorithm(gate *value) string {
	switch on, valid := gate.Bool(); {
	case on:
		return "ECDSA-P256"
	case valid:
		return "RSA-2048"
	}
	return ""
}

func isTrue(v *value) bool {
	on, _ := v.Bool()
	return on
}

// placeAfter names the key that a new field follows. In a template or a here-document that is the kind,
// since more may be printed at the end of any other field.
func (m *migration) placeAfter(usual string) string {
	if m.span.HereDocument || !m.span.IsPlain() {
		return "kind"
	}
	return usual
}
