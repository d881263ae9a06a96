package upgrade

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/addon"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/configfile"
	"github.com/cpjoin/cpjoin/pkg/kube"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

// updatesCluster reports whether the cluster's configuration and add-ons must be brought to the hop.
// That waits for the last API server.
func (j *job) updatesCluster(h *hop) bool {
	if slices.ContainsFunc(h.moves, (*move).byKubeadm) {
		return true
	}
	if h.etcdTag != "" || len(j.runners(h)) == 0 || !j.completes(h) {
		return false
	}
	_, interrupted := j.journal.Left[operation.WholeCluster]
	return interrupted || j.State.Config.KubernetesVersion != h.version || j.changesConfig(h) ||
		slices.ContainsFunc(j.addOns.plans[h].changes(), addon.Change.Writes)
}

// completes reports that no API server is left behind the hop.
func (j *job) completes(h *hop) bool {
	return !slices.ContainsFunc(j.controlPlaneNodes(), func(n *node) bool {
		return !n.chosen && kubeadm.Older(n.apiVersion(), h.version)
	})
}

// runners are the control-plane nodes on which the hop's kubeadm can run.
func (j *job) runners(h *hop) []*node {
	return where(j.controlPlaneNodes(), func(n *node) bool { return n.chosen && !n.isPast(h) })
}

// changesConfig reports a change beyond the version.
func (j *job) changesConfig(h *hop) bool {
	previous := j.storedConfig
	if hops := j.versionHops(); h != hops[0] {
		previous = hops[slices.Index(hops, h)-1].config.Text
	}
	text, err := configfile.SetString(previous, h.version, "kubernetesVersion")
	return err != nil || !staticpod.SameSettings([]byte(text), []byte(h.config.Text))
}

// clusterSteps returns what the workers must wait for, and what they need not.
func (j *job) clusterSteps(h *hop) (first, rest []operation.Step) {
	finish := operation.Step{
		Description: "drop the cluster's entry from the journal", Do: func(ctx context.Context) error {
			delete(j.journal.Left, operation.WholeCluster)
			return j.journal.Forget(ctx, operation.WholeCluster)
		},
	}
	if slices.ContainsFunc(h.moves, (*move).byKubeadm) {
		return slices.Concat(j.addOnSteps(h), j.addOnVerifySteps(h), []operation.Step{finish}), nil
	}
	runners := j.runners(h)
	// The first node has settled longest.
	if index := slices.IndexFunc(h.moves, (*move).RunsAPIServer); index >= 0 {
		settled := h.moves[index].node
		runners = append([]*node{settled}, where(runners, func(n *node) bool { return n != settled })...)
	}
	apply := kubeadmRun{node: runners[0], hop: h, leads: true}
	step := apply.asStep()
	step.Do = func(ctx context.Context) error {
		if err := j.awaitMirrors(ctx, h); err != nil {
			return err
		}
		return apply.run(ctx)
	}
	for _, n := range runners[1:] {
		rest = append(rest, n.kubeadmNodeStep(h))
	}
	first = j.handOverSteps(h)
	for i := range first {
		// The manifests have the new configuration, and stay.
		first[i].Commit, first[i].Undo = first[i].Commit || first[i].Undo != nil, nil
	}
	first = slices.Concat(first, j.addOnSteps(h), []operation.Step{step}, j.addOnVerifySteps(h))
	return append(first, finish), rest
}

// handOverSteps readies the cluster for `kubeadm upgrade apply`.
func (j *job) handOverSteps(h *hop) []operation.Step {
	plan := j.addOns.plans[h]
	steps := []operation.Step{
		{
			Description: "note in the journal that the cluster's objects are to be updated",
			Do: func(ctx context.Context) error {
				return j.record(ctx, operation.WholeCluster, journalEntry{
					Corefile:   j.journal.Left[operation.WholeCluster].Corefile,
					AddOnsFrom: plan.from,
					NewConfig:  j.options.Config.cluster != "" && h == j.lastHop(),
				})
			},
		},
	}
	// It is the one thing that a later release added to the phase bootstrap-token, which is skipped.
	if plan.bindsKubeletClient && !plan.node.kubeadmOptions().skips("bootstrap-token") {
		steps = append(steps, operation.Step{
			Description: "create ClusterRoleBinding " + cluster.KubeletClientBinding + ", unless it exists",
			Do:          func(ctx context.Context) error { return cluster.BindKubeletClient(ctx, j.Session.Client) },
		})
	}
	if !j.changesConfig(h) {
		return steps
	}
	var previous, uploaded string
	return append(steps, operation.Step{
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
			uploaded, err = configfile.SetString(h.config.Text, current.KubernetesVersion, "kubernetesVersion")
			if err != nil {
				return err
			}
			if h == j.versionHops()[0] && previous != j.storedConfig {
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
			if h.applied {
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
	})
}

// storeVersion changes nothing else in the ClusterConfiguration. kubeadm's own upload would drop its comments, and
// reset the rights to read it.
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
