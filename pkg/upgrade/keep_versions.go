package upgrade

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/cpjoin/cpjoin/pkg/addon"
	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/encryption"
	"github.com/cpjoin/cpjoin/pkg/kube"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

// This file has what differs in a run that only changes the configuration. Each node keeps the versions that it has,
// and renders its files with the kubeadm that is installed, so nothing is fetched.

// noun is what findings call the run.
func (j *job) noun() string {
	if j.options.KeepVersions {
		return "the change"
	}
	return "the upgrade"
}

func (j *job) doneStatus() string {
	if j.options.KeepVersions {
		return statusChanged
	}
	return statusUpgraded
}

// kubeletAt is the version that the node's kubelet must report after a step to that version. It is empty if the
// installed one starts, whichever that is.
func (n *node) kubeletAt(version string) string {
	if n.job.options.KeepVersions {
		return ""
	}
	return version
}

// onlyWhatIsAsked reports that the user has named what is to change. A file with hand edits is then left as it is,
// unless the change reaches it.
func (o Options) onlyWhatIsAsked() bool {
	return o.KeepVersions && !o.KeepEdits && !o.DiscardEdits &&
		(o.Config.documents != Documents{} || len(o.Patches) > 0 || len(o.Files) > 0)
}

// isCanary reports a change that is tried on some control-plane nodes. It stores nothing, and so owes nothing.
func (j *job) isCanary() bool { return j.options.KeepVersions && !j.completes(j.lastStep()) }

// turnsEncryptionOff reports that the user's file takes the flag out of the stored configuration.
func (j *job) turnsEncryptionOff() bool {
	encrypts := func(config kubeadm.ClusterConfiguration) bool {
		return slices.ContainsFunc(config.APIServer.ExtraArgs, func(arg kubeadm.Arg) bool {
			return arg.Name == encryption.Flag
		})
	}
	return j.options.KeepVersions && encrypts(j.State.Config) && !encrypts(j.lastStep().config)
}

// checkSettled refuses to work from the stored version while the control plane is on its way to another.
func (j *job) checkSettled() {
	for _, n := range j.controlPlaneNodes() {
		if n.apiVersion() != j.target {
			j.Report(check.VersionSkew.Block(n.Name,
				fmt.Sprintf("its API server is %s, but the stored configuration is for %s", n.apiVersion(), j.target),
				"first bring the control plane to one version, with `kubectl cpjoin upgrade apply`"))
		}
	}
}

// checkInstalledKubeadm reports a node whose own kubeadm cannot render its files.
func (n *node) checkInstalledKubeadm() check.Findings {
	version, cure := n.Machine.KubeadmVersion, "`kubectl cpjoin upgrade apply "+n.job.target+"` installs it"
	switch {
	case version == "":
		return check.Binaries.Block(n.Name, "kubeadm is not installed there",
			"install it, or leave the node out with --selector")
	case !n.RunsAPIServer():
		return nil
	case kubeadm.MinorOf(version) != kubeadm.MinorOf(n.job.target):
		return check.Binaries.Block(n.Name,
			fmt.Sprintf("its kubeadm is %s, and would write the manifests of another minor than %s", version,
				n.job.target),
			"the node needs kubeadm "+n.job.target+"; "+cure)
	case n.installed.Binaries["kubectl"] == "":
		return check.CannotVerifyWindow(n.Name, "", true)
	}
	return nil
}

// configFor returns the ClusterConfiguration with which the node renders its files. A worker's kubeadm may be some
// minors behind, so it gets only what bears on a kubelet, in a format that it reads.
func (n *node) configFor(v *versionStep) (kubeadm.ClusterConfiguration, error) {
	installed := n.Machine.KubeadmVersion
	if !n.job.options.KeepVersions || kubeadm.MinorOf(installed) == v.release.Minor {
		return v.config, nil
	}
	release, _ := kubeadm.ReleaseOf(installed) // one older than all known has the oldest format, and none of the gates
	gates := maps.Clone(v.config.FeatureGates)
	maps.DeleteFunc(gates, func(gate string, _ bool) bool { return !release.HasGate(gate) })
	text, err := yaml.Marshal(map[string]any{
		"apiVersion": cmp.Or(release.ConfigAPI, kubeadm.V1beta3), "kind": "ClusterConfiguration",
		"kubernetesVersion": installed, "certificatesDir": v.config.CertificatesDir, "networking": v.config.Networking,
		"featureGates": gates,
	})
	if err != nil {
		return v.config, err
	}
	return kubeadm.ParseClusterConfiguration(string(text))
}

// keepsEtcdTag reports that etcd's tag is only kubeadm's default, which differs between its patch releases.
func (j *job) keepsEtcdTag(v *versionStep, rendered string) bool {
	return j.options.KeepVersions && v.config.Etcd.Local.ImageTag == "" && j.State.Config.Etcd.Local.ImageTag == "" &&
		kubeadm.TagOf(rendered) == kubeadm.TagOf(v.images.Etcd)
}

// checkDocuments judges the documents that only a change of the configuration reads.
func (j *job) checkDocuments() {
	file := j.options.Config
	if base := j.options.Base; base != nil && *base != j.stored {
		j.Report(check.ConfigChange.Block("", "the stored configuration has changed since the editor was opened",
			"run the command again; your edits are in "+file.source))
	}
	if j.next.Kubelet != "" {
		j.Report(checkComponentConfig(file.source, kubeletKind, j.stored.Kubelet, j.next.Kubelet))
	}
	if j.next.Proxy != "" && j.stored.Proxy != "" {
		j.Report(checkComponentConfig(file.source, proxyKind, j.stored.Proxy, j.next.Proxy))
	}
	if j.next.Proxy != "" && (j.stored.Proxy == "" || !slices.Contains(j.addOns.namesAt(j.lastStep()), proxyName)) {
		j.Report(check.ConfigChange.Warn("",
			"the "+proxyKind+" in "+file.source+" is left out, since the cluster runs no kube-proxy of kubeadm's",
			"nothing; change kube-proxy with the tool that manages it"))
	}
	if !j.completes(j.lastStep()) && (j.changesConfig(j.lastStep()) || j.next.Proxy != "") ||
		j.next.Kubelet != "" && !j.storesKubeletConfig() {
		j.Report(check.ConfigChange.Warn("",
			"since nodes are left out, not all of "+file.source+" is stored in the cluster",
			"apply it to all nodes afterwards; without -f, `config apply` takes these nodes back"))
	}
	j.checkPlacedPaths()
}

// storesKubeletConfig reports a new KubeletConfiguration that every node was asked to take.
func (j *job) storesKubeletConfig() bool {
	return j.next.Kubelet != "" && !slices.ContainsFunc(j.nodes, func(n *node) bool { return !n.asked() })
}

// storeKubeletConfigStep comes last, so that a configuration which fails on some node is never given to a new one.
func (j *job) storeKubeletConfigStep() operation.Step {
	return j.storing(kubeletConfigMap, operation.Step{
		Description: "copy ConfigMap kube-system/" + kubeletConfigMap + ", and store the new " + kubeletKind + " in it",
		Do: func(ctx context.Context) error {
			backup := cluster.KubeletConfigBackup(map[string]string{kubeletConfigKey: j.stored.Kubelet})
			if err := cluster.SaveBackup(ctx, j.Session.Client, backup); err != nil {
				return err
			}
			return kube.EditConfigMap(ctx, j.Session.Client, metav1.NamespaceSystem, kubeletConfigMap,
				func(data map[string]string) error {
					return kube.Swap(data, kubeletConfigKey, j.stored.Kubelet, j.next.Kubelet)
				})
		},
	})
}

// storing makes a step that stores a configuration a commit point, since nodes have it by then, and notes its success.
func (j *job) storing(configMap string, step operation.Step) operation.Step {
	store := step.Do
	step.Commit, step.Undo, step.Do = true, nil, func(ctx context.Context) error {
		err := store(ctx)
		if err == nil {
			j.result.Stored = append(j.result.Stored, configMap)
		}
		return err
	}
	return step
}

// configClusterSteps are clusterSteps without kubeadm, which has nothing to add to the files that are in place.
// The configuration is stored once the add-ons too have come up on it.
func (j *job) configClusterSteps(v *versionStep) []operation.Step {
	note := j.noteClusterStep(v)
	_, resumed := j.journal.Left[operation.WholeCluster]
	if !resumed && j.encryption == nil &&
		!slices.ContainsFunc(v.upgrades, (*nodeUpgrade).runsAheadOfConfig) {
		note.Forget = j.journal.Close(operation.WholeCluster, "").Do
	}
	steps := []operation.Step{note}
	if resumed || slices.ContainsFunc(j.addOns.plans[v].changes(), addon.Change.Writes) {
		steps = slices.Concat(steps, j.addOnSteps(v), j.addOnVerifySteps(v))
	}
	if j.changesConfig(v) {
		steps = append(steps, j.storing(kubeadm.ConfigMapName, j.storeConfigStep(v)))
	}
	return steps
}
