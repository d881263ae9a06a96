package rehearse

import (
	"fmt"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

const forceNewCluster = "force-new-cluster"

// OneTimeFlags reports a flag that was meant for one start of etcd, and would drop every other member at the next.
func OneTimeFlags(node string, manifests staticpod.Manifests) check.Findings {
	pod := manifests[kubeadm.Etcd]
	if pod == nil || len(pod.Spec.Containers) == 0 {
		return nil
	}
	return oneTimeFlags(node, podSettings(pod, kubeadm.Etcd))
}

func oneTimeFlags(node string, settings kubeadm.Flags) check.Findings {
	setting, on := switchedOn(settings, forceNewCluster)
	if !on {
		return nil
	}
	name := settingName(setting)
	if name != "--"+forceNewCluster {
		name += " (--" + forceNewCluster + ")"
	}
	return check.OneTimeFlag.Block(node,
		fmt.Sprintf("etcd still has %s, so its next start would drop every other member and go on alone", name),
		"take it out of "+kubeadm.ManifestPath(kubeadm.Etcd)+
			", and of any patch or etcd.local in kubeadm-config that sets it; "+
			"then wait for etcd to restart")
}
