package configfile

import (
	"errors"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// convertForeign handles an object that is not kubeadm's, but may hold kubeadm's documents.
func (m *migration) convertForeign(object *value) error {
	group, _, _ := strings.Cut(object.textAt("apiVersion"), "/")
	switch {
	case object.textAt("kind") == "ConfigMap" && !m.embedded:
		return m.convertConfigMap(object.get("data"))
	case group == "kubelet.config.k8s.io":
		m.checkComponentConfig("kubelet", object)
	case group == "kubeproxy.config.k8s.io":
		m.checkComponentConfig("kube-proxy", object)
	}
	if err := m.checkUndeclared(object); err != nil {
		return err
	}

	// Cluster API's own fields may carry a kubeadm apiVersion, but Cluster API converts those itself.
	old := findOldDocument(object, !strings.HasSuffix(group, "cluster.x-k8s.io"))
	switch {
	case old == nil:
		return nil
	case group == "kind.x-k8s.io":
		return templateAt(old.line(),
			"this kind patch is for an old kubeadm API, and kind applies it only to node images "+
				"that use that API; migrate it by hand when you change the image")
	}
	return templateAt(old.line(),
		"an old kubeadm document is embedded here, in another program's file; migrate it by hand")
}

// checkUndeclared reports a document that has one of kubeadm's kinds, but not its apiVersion.
func (m *migration) checkUndeclared(object *value) error {
	version, kind := object.textAt("apiVersion"), object.textAt("kind")
	switch {
	case kind == "MasterConfiguration" && version == "":
		return errorAt(object.find("kind").line(), "MasterConfiguration (v1alpha, up to Kubernetes 1.11) %s", tooOld)
	case schemas[kind] == nil:
	case version == "":
		m.badField(object.find("kind").line(), "this %s has no apiVersion, so it is left as it is", kind)
	case hasPlaceholder(version) && hasOldFields(object):
		return templateAt(object.find("apiVersion").line(),
			"the kubeadm apiVersion is a template placeholder; migrate this document by hand")
	case !hasPlaceholder(version) && strings.HasPrefix(strings.ToLower(version), "kubeadm"):
		return errorAt(object.find("apiVersion").line(), "unknown apiVersion %q; kubeadm's start with %s",
			version, groupPrefix)
	}
	return nil
}

// hasOldFields reports whether a document has a field that v1beta4 lays out differently.
func hasOldFields(config *value) bool {
	return config.find("apiServer", "timeoutForControlPlane") != nil || config.find("discovery", "timeout") != nil ||
		slices.ContainsFunc(argumentFields(config), func(field argumentField) bool {
			return field.entry.value.is(mapShape)
		})
}

// findOldDocument looks for an old kubeadm document in the strings of a value and, if asked, in its maps.
func findOldDocument(v *value, inMaps bool) *value {
	if inMaps && isKubeadm(v) && v.find("kind") != nil &&
		(v.textAt("apiVersion") != currentVersion || hasOldFields(v)) {
		return v
	}
	if v.is(stringShape) && scanText(v.text).oldLine > 0 {
		return v
	}
	for _, e := range v.entries {
		if old := findOldDocument(e.value, inMaps); old != nil {
			return old
		}
	}
	for _, item := range v.items {
		if old := findOldDocument(item, inMaps); old != nil {
			return old
		}
	}
	return nil
}

func (m *migration) convertConfigMap(data *value) error {
	if strings.Contains(data.textAt(statusKind), groupPrefix) {
		data.remove(statusKind)
		m.found = true
	}
	for _, e := range data.fields() {
		if !e.value.is(stringShape) || !scanText(e.value.text).declared {
			continue
		}
		inner := migration{embedded: true}
		text, err := inner.run(e.value.text)
		if err != nil {
			text, err = e.value.text, inner.reconsiderAsTemplate(e.key, e.value.text, err)
		}
		if located := (*Error)(nil); errors.As(err, &located) {
			located.Line, located.unparsable = outerLine(e.value.node, located.Line), false
			located.Message = "in data." + e.key + ": " + located.Message
		}
		if err != nil {
			return err
		}
		for _, warning := range inner.warnings {
			warning.Line = outerLine(e.value.node, warning.Line)
			m.warnings = append(m.warnings, warning)
		}
		m.found = m.found || inner.found
		if text != e.value.text {
			// A "|" block cannot end with the blank line that a removed last field may leave.
			ending := e.value.text[len(strings.TrimRight(e.value.text, "\n")):]
			e.value = newString(strings.TrimRight(text, "\n") + ending)
		}
	}
	return nil
}

// outerLine is the line of the file that holds a line of a string.
func outerLine(scalar *yaml.Node, inner int) int {
	if scalar.Style&yaml.LiteralStyle != 0 {
		return scalar.Line + inner
	}
	return scalar.Line
}
