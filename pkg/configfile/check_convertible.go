package configfile

import (
	"cmp"
	"slices"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/template"
	"github.com/cpjoin/cpjoin/pkg/yamledit"
)

const generatedAPIVersion = "the kubeadm apiVersion is a template placeholder; " +
	"write it out as " + groupPrefix + "v1beta3, or whichever it stands for, and run this again"

// checkConvertible refuses a document that the rules could convert only in part.
func (m *migration) checkConvertible(config *value) error {
	kind, isOld := config.TextAt("kind"), config.TextAt("apiVersion") != currentVersion
	m.noteCluster(config)
	if err := cmp.Or(checkVersionAndKind(config), checkOldTimeouts(config)); err != nil {
		return err
	}
	for _, path := range oldPaths(kind) {
		if err := checkSpelling(config, path, nil, ""); err != nil {
			return err
		}
	}
	// Each cluster's ConfigMap stands alone, but a template may hold a document for each version.
	if m.span.Key != kubeadm.ClusterConfigKey && (m.hosted || m.span.Branches()) {
		if isOld {
			m.oldLines[kind] = m.view.Number(config.Find("apiVersion").Line())
		} else {
			m.currentKinds[kind] = true
		}
	}
	if isOld {
		return m.checkPlaceholders(config)
	}
	return nil
}

func checkVersionAndKind(config *value) error {
	version, kind := config.Find("apiVersion"), config.TextAt("kind")
	switch text := version.Value.Text; {
	case strings.HasPrefix(text, groupPrefix+"v1alpha"):
		return errorAt(version.Line(), "%s (MasterConfiguration and its successors, up to Kubernetes 1.13) %s",
			text, tooOld)
	case template.HasPlaceholder(text):
		return templateAt(version.Line(), generatedAPIVersion)
	case text != currentVersion && !slices.Contains(oldVersions, text):
		return errorAt(version.Line(), "unknown apiVersion %q; v1beta1 to v1beta4 are known", text)
	case kind == "":
		return errorAt(version.Line(), "this kubeadm document has no kind")
	case template.HasPlaceholder(kind) && text != currentVersion:
		return templateAt(version.Line(),
			"the kind is a template placeholder; write it out, in a condition if need be, and run this again")
	}
	return nil
}

// oldPaths returns the fields of a kind that v1beta4 lays out differently.
func oldPaths(kind string) [][]string {
	paths := map[string][][]string{
		clusterKind: {{"apiServer", "timeoutForControlPlane"}}, joinKind: {{"discovery", "timeout"}},
	}[kind]
	for _, place := range argumentPaths {
		if place.kind == kind {
			paths = append(paths, place.path)
		}
	}
	return paths
}

// checkSpelling refuses an old field that has other capitals. kubeadm ignores it, but sealos and others read it.
func checkSpelling(v *value, path []string, misspelt *entry, want string) error {
	if len(path) == 0 {
		if misspelt == nil || v.IsUnset() || v.Is(yamledit.List) {
			return nil
		}
		return templateAt(misspelt.Line(), "%s holds a field to convert, but kubeadm knows it only as %s; "+
			"spell the keys as kubeadm does, or convert the document by hand for the program that reads it",
			misspelt.Key, want)
	}
	for _, e := range v.Fields() {
		if !strings.EqualFold(e.Key, path[0]) {
			continue
		}
		first, spelling := misspelt, want
		if first == nil && e.Key != path[0] {
			first, spelling = e, path[0]
		}
		if err := checkSpelling(e.Value, path[1:], first, spelling); err != nil {
			return err
		}
	}
	return nil
}
