package migrate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/configfile"
	"github.com/cpjoin/cpjoin/pkg/kube"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

const (
	configMapTitle   = "ConfigMap kube-system/" + kubeadm.ConfigMapName
	clusterStatusKey = "ClusterStatus"
	editConfigMap    = "`kubectl -n kube-system edit configmap " + kubeadm.ConfigMapName + "`"
)

// configChange is what becomes of kubeadm-config's data.
type configChange struct {
	before, after map[string]string
	// actions says what changes, for people.
	actions []string
	// gates are the feature gates afterwards.
	gates map[string]bool
}

func (j *job) designConfig(ctx context.Context) error {
	configMap, err := kube.Get(ctx, j.Session.Client.CoreV1().ConfigMaps(metav1.NamespaceSystem), kubeadm.ConfigMapName)
	if err != nil {
		return fmt.Errorf("reading %s: %w", configMapTitle, err)
	}
	convert := j.State.Config.APIVersion == kubeadm.V1beta4
	if !convert {
		objections := j.objectionsToV1beta4()
		j.Report(objections)
		convert = len(objections) == 0
	}
	var findings check.Findings
	j.config, findings = planConfig(configMap.Data, convert, j.gateEdit())
	j.Report(findings)
	return nil
}

// gateEdit is what becomes of the feature gate NodeLocalCRISocket.
type gateEdit int

const (
	leaveGate gateEdit = iota
	turnOnGate
	dropGate
)

// gateEdit decides what becomes of the feature gate NodeLocalCRISocket.
// It drops the gate once it is on by default for every node, since kubeadm 1.37 rejects it.
func (j *job) gateEdit() gateEdit {
	if j.wantsGate() {
		return turnOnGate
	}
	versions := []string{j.State.Config.KubernetesVersion}
	for _, observed := range j.State.Nodes {
		versions = append(versions, observed.KubeletVersion())
	}
	for _, n := range j.nodes {
		versions = append(versions, cmp.Or(n.Machine.KubeadmVersion, n.KubeletVersion()))
	}
	needed := slices.ContainsFunc(versions, func(version string) bool { return !readsInstanceFile(version, nil) })
	if needed || !j.State.Config.FeatureGates[kubeadm.GateNodeLocalCRISocket] {
		return leaveGate
	}
	return dropGate
}

// wantsGate reports whether turning the gate on would make some chosen node's kubeadm read the instance file.
// It needs no word from the other nodes: with the gate on, kubeadm still reads the annotation of a node that has no
// instance file, and one that is too old for the gate only prints a notice.
func (j *job) wantsGate() bool {
	on := map[string]bool{kubeadm.GateNodeLocalCRISocket: true}
	return slices.ContainsFunc(j.nodes, func(n *node) bool {
		return n.changeable() && !n.socketSource(j.State.Config.FeatureGates).readsFile() &&
			n.socketSource(on).readsFile()
	})
}

// objectionsToV1beta4 reports what keeps kubeadm-config from being converted to v1beta4.
// It takes nothing on trust: a kubeadm that this run did not see counts only if an earlier one marked its node.
func (j *job) objectionsToV1beta4() check.Findings {
	stays := configMapTitle + " stays " + j.State.Config.APIVersion + ": "
	if version := j.State.Config.KubernetesVersion; !readsV1beta4(version) {
		return check.ConfigKeptOld.Warn("", stays+"the kubeadm of Kubernetes "+version+" cannot read v1beta4",
			"nothing: the upgrade to 1.31 converts it")
	}
	seen := map[string]string{}
	for _, n := range j.nodes {
		if n.Machine.Name != "" {
			seen[n.Name] = n.Machine.KubeadmVersion
		}
	}
	var old, unseen []string
	for _, node := range j.State.Sorted() {
		name := node.Name
		version, known := seen[name]
		if node.RunsWindows() {
			// It can never be seen, and kubeadm is upgraded before the kubelet.
			version, known = node.KubeletVersion(), true
		}
		switch {
		case version != "" && !readsV1beta4(version):
			old = append(old, name+" ("+version+")")
		case !known && node.Object.Annotations[kubeadm.CRISocketMarker] != kubeadm.CRISocketMarkerV1:
			unseen = append(unseen, name)
		}
	}
	var findings check.Findings
	if len(old) > 0 {
		findings = check.ConfigKeptOld.Warn("", stays+"kubeadm cannot read v1beta4 on "+someOf(old),
			"upgrade those nodes, and run this again")
	}
	if len(unseen) > 0 {
		findings = append(findings, check.ConfigKeptOld.Warn("",
			stays+"this run has not seen the kubeadm on "+someOf(unseen),
			"run this again with those nodes included and reachable")...)
	}
	return findings
}

func planConfig(data map[string]string, convert bool, gate gateEdit) (configChange, check.Findings) {
	change := configChange{before: data, after: maps.Clone(data)}
	refuse := func(err error) (configChange, check.Findings) {
		return configChange{}, check.ConfigMigration.Block("", configMapTitle+" cannot be migrated: "+err.Error(),
			"correct it with "+editConfigMap)
	}
	var findings check.Findings
	text := data[kubeadm.ClusterConfigKey]
	if convert {
		result, err := configfile.Migrate(kubeadm.ClusterConfigKey, []byte(text))
		if err != nil {
			return refuse(err)
		}
		for _, warning := range result.Warnings {
			// Our own gate is dropped by a run that finds it spent. Taking it out sooner would break the next upgrade.
			if !strings.Contains(warning.Message, kubeadm.GateNodeLocalCRISocket) {
				findings = append(findings, check.ConfigMigration.Warn("", warning.String(),
					"if that needs a change here, make it with "+editConfigMap)...)
			}
		}
		text = string(result.Output)
		if result.Changed {
			change.actions = append(change.actions, "convert it to v1beta4")
		}
	}
	if _, found := data[clusterStatusKey]; found {
		delete(change.after, clusterStatusKey)
		change.actions = append(change.actions, "drop "+clusterStatusKey)
	}
	var err error
	switch gate {
	case turnOnGate:
		text, err = configfile.SetBool(text, true, "featureGates", kubeadm.GateNodeLocalCRISocket)
		change.actions = append(change.actions, "turn on the feature gate "+kubeadm.GateNodeLocalCRISocket)
	case dropGate:
		text, err = configfile.Unset(text, "featureGates", kubeadm.GateNodeLocalCRISocket)
		change.actions = append(change.actions,
			"drop the feature gate "+kubeadm.GateNodeLocalCRISocket+", which is now on by default")
	case leaveGate:
	}
	if err != nil {
		return refuse(err)
	}
	config, err := kubeadm.ParseClusterConfiguration(text)
	if err != nil {
		return refuse(err)
	}
	change.after[kubeadm.ClusterConfigKey], change.gates = text, config.FeatureGates
	return change, findings
}

func someOf(names []string) string {
	const shown = 10
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}
