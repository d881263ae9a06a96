package configfile

import (
	"slices"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/template"
	"github.com/cpjoin/cpjoin/pkg/yamledit"
)

// convertForeign handles an object that is not kubeadm's, but may hold kubeadm's documents.
func (m *migration) convertForeign(object *value) error {
	group, _, _ := strings.Cut(object.TextAt("apiVersion"), "/")
	switch {
	case object.TextAt("kind") == "ConfigMap":
		m.convertConfigMap(object)
	case group == "kubelet.config.k8s.io":
		m.checkComponentConfig("kubelet", object)
	case group == "kubeproxy.config.k8s.io":
		m.checkComponentConfig("kube-proxy", object)
	}
	if err := m.checkUndeclared(object); err != nil {
		return err
	}

	return m.convertNested(object, "", strings.HasSuffix(group, "cluster.x-k8s.io"))
}

// checkUndeclared reports a document that has one of kubeadm's kinds, but not its apiVersion.
func (m *migration) checkUndeclared(object *value) error {
	version, kind := object.TextAt("apiVersion"), object.TextAt("kind")
	switch {
	case kind == "MasterConfiguration" && version == "":
		return errorAt(object.Find("kind").Line(), "MasterConfiguration (v1alpha, up to Kubernetes 1.11) %s", tooOld)
	case schemas[kind] == nil:
	case version == "":
		m.badField(object.Find("kind").Line(), "this %s has no apiVersion, so it is left as it is", kind)
	case template.HasPlaceholder(version) && hasOldFields(object):
		return templateAt(object.Find("apiVersion").Line(), generatedAPIVersion)
	case template.HasPlaceholder(version):
		m.found = true
		m.noteCluster(object)
		m.warn(object.Find("apiVersion").Line(), "the apiVersion is a placeholder; see that it stands for v1beta4")
	case !template.HasPlaceholder(version) && strings.HasPrefix(strings.ToLower(version), "kubeadm"):
		return errorAt(object.Find("apiVersion").Line(), "unknown apiVersion %q; kubeadm's start with %s",
			version, groupPrefix)
	}
	return nil
}

// hasOldFields reports whether a document has a field that v1beta4 lays out differently.
func hasOldFields(config *value) bool {
	return config.Find("apiServer", "timeoutForControlPlane") != nil || config.Find("discovery", "timeout") != nil ||
		slices.ContainsFunc(argumentFields(config), func(field argumentField) bool {
			return field.entry.Value.Is(yamledit.Map)
		})
}

// convertNested converts the documents in an object's quoted strings. Block strings are spans of their own.
// A document that is a map in the object is refused, since the program that reads it may know only one layout.
func (m *migration) convertNested(v *value, key string, clusterAPI bool) error {
	if v.IsQuoted() {
		return m.migrateString(v, key)
	}
	if isKubeadm(v) && clusterAPI {
		m.settle(v.Get("apiVersion")) // Cluster API converts its own fields.
	} else if isKubeadm(v) && v.Find("kind") != nil && (v.TextAt("apiVersion") != currentVersion || hasOldFields(v)) {
		return templateAt(v.Line(), "an old kubeadm document is embedded here as a map, which another program reads; "+
			"if that takes v1beta4, set apiVersion, make each argument a name and a value, and move the timeouts")
	}
	for _, e := range v.Entries {
		if err := m.convertNested(e.Value, e.Key, clusterAPI); err != nil {
			return err
		}
	}
	for _, item := range v.Items {
		if err := m.convertNested(item, "", clusterAPI); err != nil {
			return err
		}
	}
	return nil
}

func (m *migration) convertConfigMap(configMap *value) {
	data := configMap.Get("data")
	if strings.Contains(data.TextAt(statusKind), groupPrefix) {
		m.settle(data.Remove(statusKind).Value)
		m.found = true
	}
	m.dump = m.dump ||
		configMap.TextAt("metadata", "name") == kubeadm.ConfigMapName && data.Find(kubeadm.ClusterConfigKey) != nil
}
