package upgrade

import (
	"context"
	"crypto/sha256"
	"fmt"
	"regexp"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/await"
	"github.com/cpjoin/cpjoin/pkg/filter"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

// ownValue matches the kubelet's flags whose values name the node, and have no bearing on what a release accepts.
var ownValue = regexp.MustCompile(
	`(--(?:node-ip|hostname-override|provider-id|node-labels|register-with-taints))[= ][^\s"']*`)

// likeness is equal for workers that get the same binaries and files, and on which the same kubelet runs alike.
func (n *node) likeness() [sha256.Size]byte {
	info, config := n.Object.Status.NodeInfo, n.Files[kubeadm.KubeletConfig]
	facts := []any{
		info.Architecture, info.OSImage, info.ContainerRuntimeVersion, info.KubeletVersion, n.capacity.CgroupV1,
		n.role(), n.Machine.KubeadmVersion, n.Machine.KubeletVersion, n.installed, n.identity.CRISocket,
		n.remembered, n.written.matches(config), config.Data, n.Files[kubeadm.KubeletInstanceConfig].Data,
		ownValue.ReplaceAll(n.Files[kubeadm.KubeletFlags].Data, []byte("$1")),
	}
	for _, path := range n.job.options.placedPaths() {
		facts = append(facts, n.Files[path].Kind, n.Files[path].Mode, n.Files[path].Data)
	}
	if n.foreign != nil {
		facts = append(facts, n.foreign.Path)
	}
	return sha256.Sum256(fmt.Appendf(nil, "%q", facts))
}

// chooseModels has the first of each group of alike workers stand for the rest.
// The first few models keep their helper pods, as the control plane does.
func (j *job) chooseModels(ctx context.Context) error {
	models := map[[sha256.Size]byte]*node{}
	var staying []*node
	for _, n := range filter.Where(j.nodes, func(n *node) bool { return n.transient }) {
		n.planned = n.likeness()
		n.model = models[n.planned]
		if n.model != nil {
			n.shrinkObject()
			n.shrinkFiles()
			continue
		}
		models[n.planned] = n
		if len(staying) < j.options.Parallel {
			n.transient, staying = false, append(staying, n)
		}
	}
	return await.Each(ctx, 0, staying, func(n *node, ctx context.Context) error { return n.Host.Return(ctx) })
}

// shrinkObject keeps of a follower's Node what is read outside its turn, which begins by reading it again.
func (n *node) shrinkObject() {
	object := &corev1.Node{}
	object.Name, object.UID, object.Status.NodeInfo = n.Name, n.Object.UID, n.Object.Status.NodeInfo
	object.Labels = map[string]string{corev1.LabelTopologyZone: n.zone()}
	object.Annotations = map[string]string{
		kubeadm.CRISocketAnnotation: n.Object.Annotations[kubeadm.CRISocketAnnotation],
	}
	n.Object = object
}

// shrinkFiles drops a follower's credentials, which no move of a worker reads, and shares its model's configuration.
func (n *node) shrinkFiles() {
	for _, path := range append(n.job.State.Config.SharedFiles(), kubeadm.KubeletKubeconfig) {
		delete(n.Files, path)
	}
	config := n.Files[kubeadm.KubeletConfig]
	config.Data = n.model.Files[kubeadm.KubeletConfig].Data
	n.Files[kubeadm.KubeletConfig] = config
}

// triedNodes are those that get the new binaries before consent.
func (j *job) triedNodes() []*node {
	return filter.Where(j.nodes, func(n *node) bool { return n.chosen && n.model == nil })
}

// followers are the workers that have a model.
func (j *job) followers() []*node {
	return filter.Where(j.nodes, func(n *node) bool { return n.model != nil })
}

func (j *job) modelSummary() []operation.Section {
	alike := map[*node][]string{}
	for _, n := range j.followers() {
		alike[n.model] = append(alike[n.model], n.Name)
	}
	if len(alike) == 0 {
		return nil
	}
	section := operation.Section{Title: "Alike workers"}
	for _, n := range filter.Where(j.nodes, func(n *node) bool { return len(alike[n]) > 0 }) {
		section.Addf("%s stands for %s", n.Name, operation.SomeOf(alike[n]))
	}
	section.Addf("what is found and planned for it holds for them; each is made ready in its own turn")
	return []operation.Section{section}
}
