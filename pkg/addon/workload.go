package addon

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

var probes = []string{"livenessProbe", "readinessProbe", "startupProbe"}

// below returns a nested map itself, not a copy.
func below(fields map[string]any, names ...string) map[string]any {
	value, _, _ := unstructured.NestedFieldNoCopy(fields, names...)
	nested, _ := value.(map[string]any)
	return nested
}

func (o Object) podSpec() map[string]any { return below(o, "spec", "template", "spec") }

// container returns the workload's main container: the one of its own name, since a sidecar may stand before it, or
// else the first.
func (o Object) container() map[string]any {
	containers, _ := o.podSpec()["containers"].([]any)
	found := match(containers, map[string]any{"name": o.text("metadata", "name")})
	if found == nil && len(containers) > 0 {
		found = containers[0]
	}
	container, _ := found.(map[string]any)
	return container
}

// Image is that of a workload's main container.
func (o Object) Image() string { return Object(o.container()).text("image") }

// splitImage returns the version with its punctuation: ":TAG", "@DIGEST" or both.
func splitImage(image string) (repository, version string) {
	repository, _ = kubeadm.SplitImage(image)
	return repository, image[len(repository):]
}

// image returns the workload's next image, and whether the admin has pinned it.
// It merges the repository and the version apart, so that an image from a mirror moves on within that mirror.
func (u Update) image(live, id string) (image string, pinned bool) {
	repository, version := splitImage(live)
	oldRepository, oldVersion := splitImage(u.Old.Find(id).Image())
	newRepository, newVersion := splitImage(u.New.Find(id).Image())
	wantedRepository, wantedVersion := splitImage(u.Wanted.Find(id).Image())
	stock := version == oldVersion || slices.Contains(u.StockTags, strings.TrimPrefix(version, ":"))
	if stock || wantedVersion != newVersion {
		version = wantedVersion
	}
	// The public registry is nobody's edit, so it gives way to an imageRepository that was stored since.
	if repository == oldRepository || strings.HasPrefix(repository, "registry.k8s.io/") ||
		wantedRepository != newRepository {
		repository = wantedRepository
	}
	return repository + version, version != wantedVersion
}

// keepPortsWorking undoes merged changes to ports and probes that are right field by field, but wrong beside an admin's
// edit.
func keepPortsWorking(live, merged Object) {
	before, after := live.container(), merged.container()
	// On the host's network, a new port would be claimed on the node.
	if live.podSpec()["hostNetwork"] == true && merged.podSpec()["hostNetwork"] == true && before["ports"] != nil {
		after["ports"] = before["ports"]
	}
	ports, _ := after["ports"].([]any)
	for _, probe := range probes {
		name := Object(after).text(probe, "httpGet", "port")
		named := slices.ContainsFunc(ports, func(port any) bool {
			fields, _ := port.(map[string]any)
			return fields["name"] == name
		})
		if previous := below(before, probe, "httpGet")["port"]; name != "" && !named && previous != nil {
			below(after, probe, "httpGet")["port"] = previous
		}
	}
}
