package upgrade

import (
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/addon"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/configfile"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/retry"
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
	_, interrupted := j.unfinished[wholeCluster]
	return interrupted || j.state.Config.KubernetesVersion != h.version || j.changesConfig(h) ||
		slices.ContainsFunc(j.addOns.plans[h].changes(), addon.Change.Writes)
}

// completes reports that no API server is left behind the hop.
func (j *job) completes(h *hop) bool {
	return !slices.ContainsFunc(j.controlPlaneNodes(), func(n *node) bool { return !n.chosen && older(n.apiVersion(), h.version) })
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
	finish := operation.Step{Description: "drop the cluster's entry from the journal", Do: func(ctx context.Context) error {
		delete(j.unfinished, wholeCluster)
		return j.session.Journal.Forget(ctx, verb, wholeCluster)
	}}
	if slices.ContainsFunc(h.moves, (*move).byKubeadm) {
		return append(j.addOnSteps(h), finish), nil
	}
	runners := j.runners(h)
	// The first node has settled longest.
	if index := slices.IndexFunc(h.moves, func(m *move) bool { return m.controlPlane }); index >= 0 {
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
		first[i].Undo = nil // the manifests have the new configuration, and stay
	}
	return slices.Concat(first, j.addOnSteps(h), []operation.Step{step, finish}), rest
}

// handOverSteps readies the cluster for `kubeadm upgrade apply`.
func (j *job) handOverSteps(h *hop) []operation.Step {
	plan := j.addOns.plans[h]
	steps := []operation.Step{{Description: "note in the journal that the cluster's objects are to be updated", Do: func(ctx context.Context) error {
		return j.record(ctx, wholeCluster, journalEntry{
			Corefile: j.unfinished[wholeCluster].Corefile, AddOnsFrom: plan.from, NewConfig: j.options.Config.cluster != "" && h == j.lastHop(),
		})
	}}}
	// It is the one thing that a later release added to the phase bootstrap-token, which is skipped.
	if plan.bindsKubeletClient && !plan.node.kubeadmOptions().skips("bootstrap-token") {
		steps = append(steps, operation.Step{
			Description: "create ClusterRoleBinding " + cluster.KubeletClientBinding + ", unless it exists",
			Do:          func(ctx context.Context) error { return cluster.BindKubeletClient(ctx, j.session.Client) },
		})
	}
	if !j.changesConfig(h) {
		return steps
	}
	var previous, uploaded string
	return append(steps, operation.Step{
		Description: "copy ConfigMap kube-system/" + kubeadm.ConfigMapName + ", and store the new ClusterConfiguration in it",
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
				return errors.New("it has changed since the plan was made; run the command again")
			}
			if err := cluster.SaveBackup(ctx, j.session.Client, cluster.ConfigBackup(stored.Data)); err != nil {
				return err
			}
			return j.replaceConfig(ctx, previous, uploaded)
		},
		Undo: func(ctx context.Context) error {
			if h.applied {
				return nil
			}
			return j.replaceConfig(ctx, uploaded, previous)
		},
	})
}

// storeVersion changes nothing else in the ClusterConfiguration. kubeadm's own upload would drop its comments, and
// reset the rights to read it.
func (j *job) storeVersion(ctx context.Context, version string) error {
	configMaps := j.session.Client.CoreV1().ConfigMaps(metav1.NamespaceSystem)
	return retry.Call(ctx, func(ctx context.Context) error {
		stored, err := configMaps.Get(ctx, kubeadm.ConfigMapName, metav1.GetOptions{})
		if err != nil {
			return err
		}
		stored.Data[kubeadm.ClusterConfigKey], err = configfile.SetString(stored.Data[kubeadm.ClusterConfigKey], version, "kubernetesVersion")
		if err != nil {
			return err
		}
		_, err = configMaps.Update(ctx, stored, metav1.UpdateOptions{})
		return err
	})
}

// replaceConfig does nothing unless the ConfigMap holds the old text.
func (j *job) replaceConfig(ctx context.Context, old, text string) error {
	configMaps := j.session.Client.CoreV1().ConfigMaps(metav1.NamespaceSystem)
	return retry.Call(ctx, func(ctx context.Context) error {
		stored, err := configMaps.Get(ctx, kubeadm.ConfigMapName, metav1.GetOptions{})
		if err != nil || stored.Data[kubeadm.ClusterConfigKey] != old {
			return err
		}
		stored.Data[kubeadm.ClusterConfigKey] = text
		_, err = configMaps.Update(ctx, stored, metav1.UpdateOptions{})
		return err
	})
}
