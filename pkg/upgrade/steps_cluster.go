package upgrade

import (
	"context"
	"errors"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/internal/retry"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/configfile"
	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

// updatesCluster reports whether kubeadm must bring the cluster's ConfigMaps, RBAC and add-ons to the hop.
// That waits for the last API server.
func (j *job) updatesCluster(h *hop) bool {
	if slices.ContainsFunc(h.moves, (*move).byKubeadm) {
		return true
	}
	nodes := j.controlPlaneNodes()
	if h.etcdTag != "" || len(j.runners(h)) == 0 || slices.ContainsFunc(nodes, func(n *node) bool { return !n.chosen && older(n.apiVersion(), h.version) }) {
		return false
	}
	_, interrupted := j.unfinished[wholeCluster]
	next := j.addOns.at(h)
	patchesAddOns := slices.ContainsFunc(h.moves, func(m *move) bool {
		return slices.ContainsFunc(m.changed(), func(path string) bool {
			return strings.HasPrefix(path, controlplane.PatchesDir+"/corednsdeployment") || strings.HasPrefix(path, controlplane.PatchesDir+"/kubeproxydaemonset")
		})
	})
	// An admin may have pinned an add-on's image by hand, which alone is no reason to run kubeadm.
	moved := slices.ContainsFunc(h.moves, func(m *move) bool { return len(m.stop) > 0 })
	return interrupted || j.state.Config.KubernetesVersion != h.version || j.changesConfig(h) || patchesAddOns ||
		moved && next != j.addOns
}

// runners are the control-plane nodes on which the hop's kubeadm can run.
func (j *job) runners(h *hop) []*node {
	return where(j.controlPlaneNodes(), func(n *node) bool { return n.chosen && !n.isPast(h) })
}

// changesConfig reports a change beyond the version, which kubeadm would not make by itself.
func (j *job) changesConfig(h *hop) bool {
	previous := j.storedConfig
	if hops := j.versionHops(); h != hops[0] {
		previous = hops[slices.Index(hops, h)-1].config.Text
	}
	text, err := configfile.SetString(previous, h.version, "kubernetesVersion")
	return err != nil || !controlplane.SameSettings([]byte(text), []byte(h.config.Text))
}

// clusterSteps returns what the workers must wait for, and what they need not.
func (j *job) clusterSteps(h *hop) (first, rest []operation.Step) {
	finish := operation.Step{Description: "see that the Corefile is still the user's", Do: func(ctx context.Context) error {
		if err := j.restoreCorefile(ctx, j.corefile); err != nil {
			return err
		}
		delete(j.unfinished, wholeCluster)
		return j.session.Journal.Forget(ctx, verb, wholeCluster)
	}}
	if j.addOns.dns == "" {
		finish.Description = "drop the cluster's entry from the journal"
	}
	if slices.ContainsFunc(h.moves, (*move).byKubeadm) {
		return []operation.Step{finish}, nil
	}
	runners := j.runners(h)
	// The first node has settled longest.
	if index := slices.IndexFunc(h.moves, func(m *move) bool { return m.controlPlane }); index >= 0 {
		settled := h.moves[index].node
		runners = append([]*node{settled}, where(runners, func(n *node) bool { return n != settled })...)
	}
	apply := kubeadmRun{node: runners[0], hop: h, apply: true}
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
	return append(first, step, finish), rest
}

// handOverSteps readies the cluster for `kubeadm upgrade apply`.
func (j *job) handOverSteps(h *hop) []operation.Step {
	steps := []operation.Step{{Description: "note in the journal that kubeadm is to update the cluster's objects", Do: func(ctx context.Context) (err error) {
		if j.corefile, err = j.corefileAtRisk(ctx); err != nil {
			return err
		}
		return j.record(ctx, wholeCluster, journalEntry{Corefile: j.corefile, NewConfig: j.options.Config.cluster != "" && h == j.lastHop()})
	}}}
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
			// The version is kubeadm's to raise, once it has done the rest.
			if uploaded, err = configfile.SetString(h.config.Text, current.KubernetesVersion, "kubernetesVersion"); err != nil {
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
