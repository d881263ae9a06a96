package addon

import (
	"slices"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// Earlier works out an earlier minor's defaults from a later kubeadm's,
// for when no node has the earlier kubeadm any more.
// A difference that it does not know of looks like an edit, and so is kept. Images are left to Update.StockTags.
func Earlier(defaults Objects, minor uint) Objects {
	var earlier Objects
	for _, object := range defaults {
		object = object.clone()
		if object.Kind() == "Deployment" && !kubeadm.NamedProbePorts.In(minor) {
			unnameProbePorts(object.container())
		}
		earlier = append(earlier, object)
	}
	return earlier
}

func unnameProbePorts(container map[string]any) {
	for _, probe := range probes {
		ports, _ := container["ports"].([]any)
		request := below(container, probe, "httpGet")
		for i, item := range ports {
			if port, _ := item.(map[string]any); request != nil && port["name"] == request["port"] {
				request["port"], container["ports"] = port["containerPort"], slices.Delete(slices.Clone(ports), i, i+1)
				break
			}
		}
	}
}

// StockTags lists the tags that kubeadm gives an add-on's image at a Kubernetes version.
func StockTags(name, version string) []string {
	facts, err := kubeadm.ReleaseOf(version)
	if name == Proxy || err != nil {
		return []string{version}
	}
	return facts.DNSTags()
}
