package upgrade

import (
	"fmt"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

var versionWord = regexp.MustCompile(`^v1\.(0|[1-9]\d{0,3})(\.(0|[1-9]\d{0,3})(-(alpha|beta|rc)\.\d+)?)?$`)

// ParseVersion reads "1.34.3", "v1.34.3" or "1.34", and returns it with its v.
func ParseVersion(text string) (string, error) {
	parsed := "v" + strings.TrimPrefix(strings.TrimSpace(text), "v")
	if !versionWord.MatchString(parsed) {
		return "", fmt.Errorf("%q is not a Kubernetes version; write it like v1.34.3, or v1.34 for that minor's latest",
			text)
	}
	_, err := kubeadm.ReleaseOf(parsed)
	return parsed, err
}

func namesPatch(text string) bool { return strings.Count(text, ".") > 1 }

func imageOf(pod *corev1.Pod) string {
	if pod == nil {
		return ""
	}
	return kubeadm.ComponentContainer(pod, pod.Name).Image
}
