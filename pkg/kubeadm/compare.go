package kubeadm

import (
	"strings"

	"k8s.io/apimachinery/pkg/util/version"
)

// Numbers reads a Kubernetes version or an etcd tag. What is neither counts as 0.0, which equals no real one.
func Numbers(text string) *version.Version {
	parsed, err := version.ParseGeneric(text)
	if err != nil {
		return version.MajorMinor(0, 0)
	}
	return parsed
}

// MinorOf returns a version's minor, or 0 for what is no version.
func MinorOf(text string) uint { return Numbers(text).Minor() }

// Older reports whether a is an earlier version than b.
func Older(a, b string) bool { return Numbers(a).LessThan(Numbers(b)) }

// SplitImage splits an image's name, and drops any digest.
func SplitImage(image string) (repository, tag string) {
	image, _, _ = strings.Cut(image, "@")
	if colon := strings.LastIndex(image, ":"); colon > strings.LastIndex(image, "/") {
		return image[:colon], image[colon+1:]
	}
	return image, ""
}

// TagOf returns an image's tag, or "" if it has none.
func TagOf(image string) string {
	_, tag := SplitImage(image)
	return tag
}
