package staticpod

import (
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// While encryption at rest changes, an API server runs on a file of cpjoin's, so that the admin's own never holds
// anything but what the admin wrote. A later release knows an unfinished change by these names.
const (
	InterimEncryptionFile = StateDir + "/encryption/config.yaml"
	interimVolume         = "cpjoin-encryption"
	interimFlag           = "--encryption-provider-config=" + InterimEncryptionFile
)

// RetiredKeysDir keeps the encryption configurations whose keys a change has dropped.
const RetiredKeysDir = StateDir + "/retired-keys"

// HasInterimEncryption reports an API server that runs on InterimEncryptionFile.
func HasInterimEncryption(server *corev1.Pod) bool {
	return server != nil && slices.ContainsFunc(server.Spec.Volumes, func(v corev1.Volume) bool {
		return v.Name == interimVolume
	})
}

// WithInterimEncryption returns the manifest of an API server that runs on InterimEncryptionFile.
// The last of two flags counts, so the admin's own stays where it is.
func WithInterimEncryption(server *corev1.Pod) *corev1.Pod {
	pod, dir := server.DeepCopy(), path.Dir(InterimEncryptionFile)
	container := kubeadm.ComponentContainer(pod, kubeadm.APIServer)
	if len(container.Args) > 0 {
		container.Args = append(container.Args, interimFlag)
	} else {
		container.Command = append(container.Command, interimFlag)
	}
	container.VolumeMounts = append(container.VolumeMounts,
		corev1.VolumeMount{Name: interimVolume, MountPath: dir, ReadOnly: true})
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: interimVolume, VolumeSource: corev1.VolumeSource{
		HostPath: &corev1.HostPathVolumeSource{Path: dir, Type: new(corev1.HostPathDirectory)},
	}})
	return pod
}

// WithoutInterimEncryption takes back what WithInterimEncryption has added, if anything.
func WithoutInterimEncryption(server *corev1.Pod) *corev1.Pod {
	if !HasInterimEncryption(server) {
		return server
	}
	pod := server.DeepCopy()
	container, isFlag := kubeadm.ComponentContainer(pod, kubeadm.APIServer), func(word string) bool {
		return word == interimFlag
	}
	container.Command, container.Args = slices.DeleteFunc(container.Command, isFlag),
		slices.DeleteFunc(container.Args, isFlag)
	container.VolumeMounts = slices.DeleteFunc(container.VolumeMounts, func(m corev1.VolumeMount) bool {
		return m.Name == interimVolume
	})
	pod.Spec.Volumes = slices.DeleteFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		return v.Name == interimVolume
	})
	return pod
}
