package upgrade

import (
	"context"
	_ "embed"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/cpjoin/cpjoin/pkg/await"
	"github.com/cpjoin/cpjoin/pkg/filter"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

//go:embed kubeadm.sh
var kubeadmScript string

const (

	// kubeadm may wait five minutes for each of four components, and as long again to roll back.
	kubeadmTimeout = 45 * time.Minute
	mirrorsTimeout = 2 * time.Minute
)

// kubeadmRun is one `kubeadm upgrade apply` or `kubeadm upgrade node`.
type kubeadmRun struct {
	*node
	to *versionStep
	// leads marks the one run after which the cluster stores the new version.
	leads bool
	// restarts lets kubeadm replace the manifests. Otherwise a window has, and kubeadm does only the rest.
	restarts, renews bool
}

// applies reports whether the run is `upgrade apply` rather than `upgrade node`.
// It avoids an `upgrade apply` without phases where it can, since that overwrites the add-ons.
func (r kubeadmRun) applies() bool {
	return r.leads && (r.restarts || kubeadm.UpgradePhases.In(r.to.release.Minor))
}

func (r kubeadmRun) command() string {
	if r.applies() {
		return "apply"
	}
	return "node"
}

// asStep returns the run as a step.
// That is a commit point, unless it only completes one of the node's own: cpjoin undoes none of kubeadm's work.
func (r kubeadmRun) asStep() operation.Step {
	restarted := "nothing"
	if r.restarts {
		restarted = "the components one by one"
	}
	step := r.step("run `kubeadm upgrade "+r.command()+"`, which restarts "+restarted, r.run)
	step.Commit = r.leads || r.restarts || len(r.upgrades) == 0
	return step
}

func (n *node) kubeadmNodeStep(v *versionStep) operation.Step {
	return kubeadmRun{node: n, to: v}.asStep()
}

// skippedPhases lists the phases that kubeadm must skip: all but those for the node's own files.
// The others reset objects that an admin may have edited or deleted, or restart the kubelet outside a window; and its
// preflight, which the checks have run, would fail on our cordon.
func (r kubeadmRun) skippedPhases() []string {
	phases := append([]string{"preflight", "upload-config", "kubeconfig", "bootstrap-token", "addon"},
		r.kubeadmOptions().SkipPhases...)
	if !r.restarts {
		phases = append(phases, "control-plane")
	}
	return filter.Where(slices.Compact(slices.Sorted(slices.Values(phases))), r.hasPhase)
}

func (r kubeadmRun) configuration(patches string) upgradeConfiguration {
	options := commandOptions{
		CertificateRenewal: new(r.renews), EtcdUpgrade: new(r.restarts && r.kubeadmOptions().upgradesEtcd()),
		Patches: &patchesDir{Directory: patches}, SkipPhases: r.skippedPhases(),
	}
	config := upgradeConfiguration{
		TypeMeta: metav1.TypeMeta{APIVersion: kubeadm.V1beta4, Kind: "UpgradeConfiguration"},
		Timeouts: map[string]metav1.Duration{},
	}
	// kubeadm would otherwise take the node's longer startup probes back.
	if r.identity.HealthTimeout > 0 {
		config.Timeouts[componentTimeout] = metav1.Duration{Duration: r.identity.HealthTimeout}
	}
	maps.Copy(config.Timeouts, r.job.options.Config.upgrade.Timeouts)
	if !r.applies() {
		config.Node = options
		return config
	}
	options.KubernetesVersion, options.ForceUpgrade = r.to.version, true
	if !r.hasPhase("preflight") {
		options.IgnorePreflightErrors = []string{"all"}
	}
	config.Apply = options
	return config
}

func (r kubeadmRun) hasPhase(phase string) bool {
	if !kubeadm.UpgradePhases.In(r.to.release.Minor) {
		return !r.applies() && (slices.Contains([]string{"preflight", "control-plane", "kubelet-config"}, phase) ||
			phase == "kubeconfig" && r.to.release.HasGate(kubeadm.GateLocalMode))
	}
	return r.applies() || phase == "control-plane" || slices.Contains(nodePhases, phase)
}

func (r kubeadmRun) run(ctx context.Context) error {
	r.usesWorkDir = true
	dir := r.filesDir(r.to)
	config, err := yaml.Marshal(r.configuration(dir + "/patches"))
	if err != nil {
		return err
	}
	files := []host.File{
		{Path: dir, Kind: host.Directory, Mode: 0o700}, {Path: dir + "/patches", Kind: host.Directory, Mode: 0o700},
		host.NewFile(dir+"/upgrade.yaml", config, 0o600),
		host.NewFile(dir+"/environment", []byte(strings.Join(append(r.proxyEnvironment(), ""), "\n")), 0o600),
	}
	for name, content := range r.patchesAt[r.to] {
		files = append(files, host.NewFile(dir+"/patches/"+name, content, 0o600))
	}
	if err := r.Host.Write(ctx, files...); err != nil {
		return err
	}
	args := append([]string{dir, r.binary("kubeadm", r.to.version)}, r.arguments()...)
	_, err = r.Host.RunDetached(ctx, "kubeadm-upgrade", host.Script{
		Name: "kubeadm-upgrade", Text: kubeadmScript, Args: args, Timeout: kubeadmTimeout,
	})
	if err != nil || !r.leads {
		return err
	}
	r.to.applied = true
	return r.job.storeVersion(ctx, r.to.version)
}

func (r kubeadmRun) arguments() []string {
	if r.applies() {
		return []string{"upgrade", "apply", r.to.version}
	}
	// Before 1.31.5 and 1.32.1, `upgrade node` ignores the phases that its file skips.
	return []string{"upgrade", "node", "--skip-phases=" + strings.Join(r.skippedPhases(), ",")}
}

// byKubeadm reports that kubeadm, and not the window, replaces the manifests.
func (u *nodeUpgrade) byKubeadm() bool {
	return u.job.options.ByKubeadm && u.to.etcdTag == "" && u.RunsAPIServer() &&
		(u.renews || slices.ContainsFunc(u.changed(), func(path string) bool {
			return strings.HasPrefix(path, kubeadm.ManifestsDir)
		}))
}

// kubeadmRestartSteps returns the steps in which kubeadm restarts the node's components.
// It follows the documented procedure: the first node runs apply, and the others find its version stored.
func (u *nodeUpgrade) kubeadmRestartSteps() []operation.Step {
	run := kubeadmRun{node: u.node, to: u.to, restarts: true, renews: u.renews}
	run.leads = u == u.to.upgrades[slices.IndexFunc(u.to.upgrades, (*nodeUpgrade).byKubeadm)]
	var steps []operation.Step
	if run.leads {
		steps = u.job.handOverSteps(u.to)
	}
	step, began := run.asStep(), false
	step.Stays = func() bool { return began }
	step.Effect = operation.Effect{
		Restarts: []string{"the control plane"}, StopsAPIServer: true, Irreversible: u.irreversible(),
	}
	step.Do = func(ctx context.Context) error {
		if err := u.awaitPeers(ctx); err != nil {
			return err
		}
		u.result.Status, began = statusUnfinished, true
		return run.run(ctx)
	}
	return append(steps, step)
}

// awaitMirrors waits for what kubeadm reads: it finds each node by its mirror pods.
func (j *job) awaitMirrors(ctx context.Context, v *versionStep) error {
	ctx, cancel := retry.Within(ctx, mirrorsTimeout)
	defer cancel()
	for _, u := range filter.Where(v.upgrades, (*nodeUpgrade).RunsAPIServer) {
		name, image := kubeadm.MirrorPodName(kubeadm.APIServer, u.Name), imageOf(u.next[kubeadm.APIServer])
		err := await.Pod(ctx, j.Session.Client, metav1.NamespaceSystem, name, func(pod *corev1.Pod) (bool, error) {
			return pod != nil &&
				kubeadm.TagOf(kubeadm.ComponentContainer(pod, kubeadm.APIServer).Image) == kubeadm.TagOf(image), nil
		})
		if err != nil {
			return fmt.Errorf("the mirror pod %s does not show %s; see whether admission rejects it: %w", name,
				image, err)
		}
	}
	return nil
}
