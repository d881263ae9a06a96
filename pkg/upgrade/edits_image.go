package upgrade

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

var plainEtcdTag = regexp.MustCompile(`^v?\d+\.\d+\.\d+(-\d+)?$`)

// judgeImage reports an image that was set by hand. No patch keeps it, since that would pin the version for good.
func (n *node) judgeImage(component string, origin, next rendering) {
	live, planned := imageOf(n.Manifests[component]), imageOf(next.manifests[component])
	if imageEdited(component, live, imageOf(origin.manifests[component]), planned,
		n.job.State.Config.KubernetesVersion) {
		n.handEdits = append(n.handEdits, HandEdit{
			Path: kubeadm.ManifestPath(component), Edits: "the image " + live,
			ToKeep: "\n    to keep it, name its registry as imageRepository, or set it in --patches",
		})
		n.job.Report(check.EditedImage.Block(n.Name,
			fmt.Sprintf("%s would replace the image %s, which was set by hand in %s, with %s",
				n.job.noun(), live, kubeadm.ManifestPath(component), planned),
			"name your registry as imageRepository in the ClusterConfiguration, "+
				"or set the image that you want in --patches; "+
				"--discard-edits, or waiving this check, replaces it"))
	}
}

// imageEdited reports whether the next image replaces one that no kubeadm has written. The origin is what the node's
// own release makes of the stored configuration.
func imageEdited(component, live, origin, next, storedVersion string) bool {
	repository, tag := kubeadm.SplitImage(live)
	originRepository, originTag := kubeadm.SplitImage(origin)
	nextRepository, nextTag := kubeadm.SplitImage(next)
	stored := tag == strings.ReplaceAll(storedVersion, "+", "_")
	switch {
	// etcd is never lowered, so a newer tag of it is no edit to replace.
	case live == next, component == kubeadm.Etcd && kubeadm.MinorOf(nextTag) > 0 && kubeadm.Older(nextTag, tag):
		return false
	case component == kubeadm.APIServer && !stored && !versionWord.MatchString(tag): // the origin has its tag from here
		return true
	case live == origin:
		return false
	}
	// imageRepository may have been set since kubeadm's default was written.
	known := []string{originRepository, nextRepository, "registry.k8s.io/" + component, "k8s.gcr.io/" + component}
	if strings.Contains(live, "@") || !slices.Contains(known, repository) {
		return true
	}
	// etcd's patch differs from one kubeadm to the next, and an upgrade's patch step moves it too.
	return tag != originTag && !stored && (component != kubeadm.Etcd || !plainEtcdTag.MatchString(tag))
}
