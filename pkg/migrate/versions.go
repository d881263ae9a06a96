package migrate

import (
	"fmt"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// socketSource says where a node's kubeadm looks for the CRI socket.
type socketSource struct {
	// whyNotFile says why kubeadm ignores the instance file, and is empty if it reads it.
	whyNotFile, cure string
	// unknown means that there is no kubeadm to judge.
	unknown         bool
	takesEmptyFlags bool
}

func (s socketSource) readsFile() bool { return s.whyNotFile == "" }

// judgeSocketSource works out where kubeadm looks for a node's CRI socket.
// It asks both the node's kubeadm and the cluster's, which the node must install before its next upgrade.
func judgeSocketSource(clusterVersion, kubeadmVersion string, gates map[string]bool) socketSource {
	const ignores = "%s takes the CRI socket from the annotation and ignores " + kubeadm.KubeletInstanceConfig
	switch {
	case !readsInstanceFile(clusterVersion, gates):
		return socketSource{
			whyNotFile: fmt.Sprintf(ignores, "the kubeadm of Kubernetes "+clusterVersion),
			cure:       "nothing for now; run this again once the cluster is on 1.32 or later",
		}
	case kubeadmVersion == "":
		return socketSource{
			whyNotFile: "kubeadm is not installed, so what it needs is not known",
			cure:       "install kubeadm " + clusterVersion + ", and run this again",
			unknown:    true,
		}
	case !readsInstanceFile(kubeadmVersion, gates):
		return socketSource{
			whyNotFile: fmt.Sprintf(ignores, "its kubeadm "+kubeadmVersion),
			cure:       "upgrade the node, and run this again",
		}
	}
	release, _ := kubeadm.ReleaseOf(kubeadmVersion)
	return socketSource{takesEmptyFlags: kubeadm.EmptyKubeletFlags.In(release.Minor)}
}

func readsInstanceFile(kubeadmVersion string, gates map[string]bool) bool {
	release, err := kubeadm.ReleaseOf(kubeadmVersion)
	return err == nil && release.GateEnabled(kubeadm.GateNodeLocalCRISocket, gates)
}

func readsV1beta4(kubeadmVersion string) bool {
	release, _ := kubeadm.ReleaseOf(kubeadmVersion)
	return release.ConfigAPI == kubeadm.V1beta4 || kubeadm.MinorOf(kubeadmVersion) > kubeadm.NewestMinor
}
