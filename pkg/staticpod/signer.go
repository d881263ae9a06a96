package staticpod

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// WithoutDefaultSigner does to a rendered controller manager what kubeadm does on a node without ca.key, which a
// rendering hides from it. A signer that the configuration or a patch has set stays.
func WithoutDefaultSigner(pod *corev1.Pod, config kubeadm.ClusterConfiguration) {
	flags := Manifests{kubeadm.ControllerManager: pod}.Flags(kubeadm.ControllerManager)
	isDefault := func(name, file string) bool {
		value, _ := flags.Get(name)
		return value == config.PKI(file) &&
			!slices.ContainsFunc(config.ControllerManager.ExtraArgs, func(arg kubeadm.Arg) bool {
				return arg.Name == name
			})
	}
	const certificate, key = "cluster-signing-cert-file", "cluster-signing-key-file"
	// A key that is kept elsewhere may well sign as ca.crt, and the one flag is refused without the other.
	if value, _ := flags.Get(key); value != "" && !isDefault(key, "ca.key") {
		return
	}
	if isDefault(certificate, "ca.crt") {
		SetFlag(pod, kubeadm.ControllerManager, certificate, "")
	}
	if isDefault(key, "ca.key") {
		SetFlag(pod, kubeadm.ControllerManager, key, "")
	}
}
