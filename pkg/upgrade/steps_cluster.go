package upgrade

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/addon"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/configfile"
	"github.com/cpjoin/cpjoin/pkg/filter"
	"github.com/cpjoin/cpjoin/pkg/kube"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

// updatesCluster reports whether the cluster's configuration and add-ons must be brought to the version step.
// That waits for the last API server.
func (j *job) updatesCluster(v *versionStep) bool {
	if slices.ContainsFunc(v.upgrades, (*nodeUpgrade).byKubeadm) {
		return true
	}
	if v.etcdTag != "" || len(j.runners(v)) == 0 || !j.completes(v) {
		return false
	}
	_, interrupted := j.journal.Left[operation.WholeCluster]
	return interrupted || j.encryption != nil || j.State.Config.KubernetesVersion != v.version || j.changesConfig(v) ||
		slices.ContainsFunc(j.addOns.plans[v].changes(), addon.Change.Writes)
}

// completes reports that no API server is left behind the version step, or with another configuration.
func (j *job) completes(v *versionStep) bool {
	return !slices.ContainsFunc(j.controlPlaneNodes(), func(n *node) bool {
		return !n.chosen && (j.options.KeepVersions || n.apiVersion() != v.version && !n.isPast(v))
	})
}

// runners are the control-plane nodes on which the version step's kubeadm can run.
func (j *job) runners(v *versionStep) []*node {
	return filter.Where(j.controlPlaneNodes(), func(n *node) bool { return n.chosen && !n.isPast(v) })
}

// changesConfig reports a change beyond the version.
func (j *job) changesConfig(v *versionStep) bool {
	previous := j.stored.Cluster
	if versionSteps := j.kubernetesSteps(); v != versionSteps[0] {
		previous = versionSteps[slices.Index(versionSteps, v)-1].config.Text
	}
	text, err := configfile.SetString(previous, v.version, "kubernetesVersion")
	// An old format alone is no reason to store it again.
	if _, converted, unconvertible := configAt(previous, v.version); j.options.KeepVersions && unconvertible == nil {
		text = converted.Text
	}
	return err != nil || !staticpod.SameSettings([]byte(text), []byte(v.config.Text))
}

// clusterSteps returns what the workers must wait for, and what they need not.
func (j *job) clusterSteps(v *versionStep) (first, rest []operation.Step) {
	finish := operation.Step{
		Description: "drop the cluster's entry from the journal", Bookkeeping: true,
		Do: func(ctx context.Context) error {
			delete(j.journal.Left, operation.WholeCluster)
			return j.journal.Forget(ctx, operation.WholeCluster)
		},
	}
	if j.options.KeepVersions {
		return append(j.configClusterSteps(v), finish), nil
	}
	if slices.ContainsFunc(v.upgrades, (*nodeUpgrade).byKubeadm) {
		return slices.Concat(j.addOnSteps(v), j.addOnVerifySteps(v), []operation.Step{finish}), nil
	}
	runners := j.runners(v)
	// The first node has settled longest.
	if index := slices.IndexFunc(v.upgrades, (*nodeUpgrade).RunsAPIServer); index >= 0 {
		settled := v.upgrades[index].node
		runners = append([]*node{settled}, filter.Where(runners, func(n *node) bool { return n != settled })...)
	}
	apply := kubeadmRun{node: runners[0], to: v, leads: true}
	step := apply.asStep()
	step.Do = func(ctx context.Context) error {
		if err := j.awaitMirrors(ctx, v); err != nil {
			return err
		}
		return apply.run(ctx)
	}
	for _, n := range runners[1:] {
		rest = append(rest, n.kubeadmNodeStep(v))
	}
	first = j.handOverSteps(v)
	for i := range first {
		// The manifests have the new configuration, and stay.
		first[i].Commit, first[i].Undo = first[i].Commit || first[i].Undo != nil, nil
	}
	first = slices.Concat(first, j.addOnSteps(v), []operation.Step{step}, j.addOnVerifySteps(v))
	return append(first, finish), rest
}

// handOverSteps readies the cluster for `kubeadm upgrade apply`.
func (j *job) handOverSteps(v *versionStep) []operation.Step {
	plan := j.addOns.plans[v]
	steps := []operation.Step{j.noteClusterStep(v)}
	// It is the one thing that a later release added to the phase bootstrap-token, which is skipped.
	if plan.bindsKubeletClient && !plan.node.kubeadmOptions().skips("bootstrap-token") {
		steps = append(steps, operation.Step{
			Description: "create ClusterRoleBinding " + cluster.KubeletClientBinding + ", unless it exists",
			Do:          func(ctx context.Context) error { return cluster.BindKubeletClient(ctx, j.Session.Client) },
		})
	}
	if !j.changesConfig(v) {
		return steps
	}
	return append(steps, j.storeConfigStep(v))
}

func (j *job) noteClusterStep(v *versionStep) operation.Step {
	plan := j.addOns.plans[v]
	return operation.Step{
		Description: "note in the journal that the cluster's objects are to be updated", Bookkeeping: true,
		Do: func(ctx context.Context) error {
			return j.record(ctx, operation.WholeCluster, journalEntry{
				Corefile:   j.journal.Left[operation.WholeCluster].Corefile,
				AddOnsFrom: plan.from,
				NewConfig:  j.options.Config.documents.Cluster != "" && v == j.lastStep() && j.changesConfig(v),
				Restarts:   filter.Where(plan.names, func(name string) bool { return plan.updates[name].Restart }),
			})
		},
	}
}

func (j *job) storeConfigStep(v *versionStep) operation.Step {
	var previous, uploaded string
	return operation.Step{
		Description: "copy ConfigMap kube-system/" + kubeadm.ConfigMapName +
			", and store the new ClusterConfiguration in it",
		Do: func(ctx context.Context) error {
			stored, err := j.configMap(ctx, kubeadm.ConfigMapName)
			if err != nil {
				return err
			}
			previous = stored.Data[kubeadm.ClusterConfigKey]
			current, err := kubeadm.ParseClusterConfiguration(previous)
			if err != nil {
				return err
			}
			// The version is raised once kubeadm has done the rest.
			uploaded, err = configfile.SetString(v.config.Text, current.KubernetesVersion, "kubernetesVersion")
			if err != nil {
				return err
			}
			if v == j.kubernetesSteps()[0] && previous != j.stored.Cluster {
				return kube.ChangedMeanwhile("it")
			}
			if err := cluster.SaveBackup(ctx, j.Session.Client, cluster.ConfigBackup(stored.Data)); err != nil {
				return err
			}
			return j.editConfig(ctx, func(data map[string]string) error {
				return kube.Swap(data, kubeadm.ClusterConfigKey, previous, uploaded)
			})
		},
		Undo: func(ctx context.Context) error {
			if v.applied {
				return nil
			}
			// What someone else has stored since is theirs to keep.
			return j.editConfig(ctx, func(data map[string]string) error {
				if data[kubeadm.ClusterConfigKey] == uploaded {
					data[kubeadm.ClusterConfigKey] = previous
				}
				return nil
			})
		},
	}
}

// storeVersion sets kubernetesVersion in the stored ClusterConfiguration, and changes nothing else.
// kubeadm's own upload would drop its comments, and reset the rights to read it.
func (j *job) storeVersion(ctx context.Context, version string) error {
	return j.editConfig(ctx, func(data map[string]string) (err error) {
		data[kubeadm.ClusterConfigKey], err = configfile.SetString(data[kubeadm.ClusterConfigKey], version,
			"kubernetesVersion")
		return err
	})
}

func (j *job) editConfig(ctx context.Context, edit func(map[string]string) error) error {
	return kube.EditConfigMap(ctx, j.Session.Client, metav1.NamespaceSystem, kubeadm.ConfigMapName, edit)
}
