package images

import (
	"fmt"

	"github.com/cpjoin/cpjoin/pkg/check"
)

// Listing is a version's images, and how they are known. Fields may be added, but never changed or removed.
type Listing struct {
	KubernetesVersion string `json:"kubernetesVersion"`
	Images            Images `json:"images"`
	TagsFrom          Origin `json:"tagsFrom"`
}

// Origin says where the tags of etcd, CoreDNS and pause come from.
type Origin struct {
	// Source is "kubeadm", or "table" for the tags that cpjoin has built in.
	Source string `json:"source"`
	// Version is that of the kubeadm that was asked, or that the table describes.
	Version string `json:"version"`
	// Node ran that kubeadm. Path is set instead if the workstation did.
	Node string `json:"node,omitempty"`
	Path string `json:"path,omitempty"`
}

const (
	fromKubeadm = "kubeadm"
	fromTable   = "table"
)

func (o Origin) String() string {
	switch {
	case o.Source == fromTable:
		return "cpjoin's table of the tags in kubeadm " + o.Version
	case o.Node != "":
		return fmt.Sprintf("kubeadm %s on %s", o.Version, o.Node)
	}
	return fmt.Sprintf("kubeadm %s at %s", o.Version, o.Path)
}

// doubts warns of tags that are another patch release's.
func (l Listing) doubts(cure string) check.Findings {
	if l.TagsFrom.Version == l.KubernetesVersion {
		return nil
	}
	return check.ImageTags.Warn("",
		fmt.Sprintf("unless overridden, the tags of etcd, CoreDNS and pause are those of kubeadm %s, "+
			"and kubeadm %s may name others",
			l.TagsFrom.Version, l.KubernetesVersion), cure)
}
