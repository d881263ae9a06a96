package upgrade

import (
	"context"
	_ "embed"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/cpjoin/cpjoin/internal/await"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

//go:embed kubeadm.sh
var kubeadmScript string

const (
	// Before this minor, `upgrade apply` has no phases, and `upgrade node` none for add-ons.
	firstWithPhases = 32
	// kubeadm may wait five minutes for each of four components, and as long again to roll back.
	kubeadmTimeout = 45 * time.Minute
	mirrorsTimeout = 2 * time.Minute
)

// kubeadmRun is one `kubeadm upgrade apply` or `kubeadm upgrade node`.
type kubeadmRun struct {
	*node
	hop   *hop
	apply bool
	// restarts lets kubeadm replace the manifests. Otherwise a window has, and kubeadm does only the rest.
	restarts, renews bool
}

func (r kubeadmRun) command() string {
	if r.apply {
		return "apply"
	}
	return "node"
}

func (r kubeadmRun) asStep() operation.Step {
	description := "run `kubeadm upgrade " + r.command() + "`, which restarts "
	if r.restarts {
		return r.step(description+"the components one by one", r.run)
	}
	return r.step(description+"nothing", r.run)
}

func (n *node) kubeadmNodeStep(h *hop) operation.Step { return kubeadmRun{node: n, hop: h}.asStep() }

func (r kubeadmRun) configuration(patches string) upgradeConfiguration {
	wanted := r.kubeadmOptions()
	options := commandOptions{
		CertificateRenewal: new(r.renews), EtcdUpgrade: new(r.restarts && wanted.upgradesEtcd()), Patches: &patchesDir{Directory: patches},
		// The checks have run its preflight, which would now also fail on our own cordon.
		SkipPhases: append([]string{"preflight"}, wanted.SkipPhases...),
	}
	if !r.restarts {
		options.SkipPhases = append(options.SkipPhases, "control-plane")
	}
	// kubeadm would install an add-on that the cluster does without.
	next, inCharge := r.addOns.at(r.hop), r.apply || r.restarts
	if next.proxy == "" || !inCharge {
		options.SkipPhases = append(options.SkipPhases, "addon/"+proxyName)
	}
	if next.dns == "" || !inCharge {
		options.SkipPhases = append(options.SkipPhases, "addon/"+dnsName)
	}
	options.SkipPhases = where(slices.Compact(slices.Sorted(slices.Values(options.SkipPhases))), r.hasPhase)
	config := upgradeConfiguration{TypeMeta: metav1.TypeMeta{APIVersion: kubeadm.V1beta4, Kind: "UpgradeConfiguration"}, Timeouts: r.options.Config.upgrade.Timeouts}
	if !r.apply {
		config.Node = options
		return config
	}
	if options.KubernetesVersion, options.ForceUpgrade = r.hop.version, true; !r.hasPhase("preflight") {
		options.IgnorePreflightErrors = []string{"all"}
	}
	config.Apply = options
	return config
}

func (r kubeadmRun) hasPhase(phase string) bool {
	if r.hop.release.Minor < firstWithPhases {
		return !r.apply && slices.Contains([]string{"preflight", "control-plane", "kubelet-config"}, phase)
	}
	return r.apply || phase == "control-plane" || slices.Contains(nodePhases, phase)
}

func (r kubeadmRun) run(ctx context.Context) error {
	r.usesWorkDir = true
	dir := r.filesDir(r.hop)
	config, err := yaml.Marshal(r.configuration(dir + "/patches"))
	if err != nil {
		return err
	}
	files := []host.File{
		{Path: dir, Kind: host.Directory, Mode: 0o700}, {Path: dir + "/patches", Kind: host.Directory, Mode: 0o700},
		host.NewFile(dir+"/upgrade.yaml", config, 0o600), host.NewFile(dir+"/environment", []byte(strings.Join(append(r.proxyEnvironment(), ""), "\n")), 0o600),
	}
	for name, content := range r.patchesAt[r.hop] {
		files = append(files, host.NewFile(dir+"/patches/"+name, content, 0o600))
	}
	if err := r.host.Write(ctx, files...); err != nil {
		return err
	}
	args := []string{dir, r.program("kubeadm", r.hop.version), "upgrade", r.command()}
	if r.apply {
		args = append(args, r.hop.version)
	}
	_, err = r.host.RunDetached(ctx, "kubeadm-upgrade", host.Script{Name: "kubeadm-upgrade", Text: kubeadmScript, Args: args, Timeout: kubeadmTimeout})
	if r.apply {
		r.hop.applied = err == nil
	}
	return err
}

// byKubeadm reports that kubeadm, and not the window, replaces the manifests.
func (m *move) byKubeadm() bool {
	return m.options.ByKubeadm && m.hop.etcdTag == "" && m.controlPlane && (m.renews || slices.ContainsFunc(m.changed(), func(path string) bool {
		return strings.HasPrefix(path, kubeadm.ManifestsDir)
	}))
}

// kubeadmRestartSteps follows the documented procedure: the first node runs apply, which uploads the configuration for the others.
func (m *move) kubeadmRestartSteps() []operation.Step {
	run := kubeadmRun{node: m.node, hop: m.hop, restarts: true, renews: m.renews}
	run.apply = m == m.hop.moves[slices.IndexFunc(m.hop.moves, (*move).byKubeadm)]
	var steps []operation.Step
	if run.apply {
		steps = m.handOverSteps(m.hop)
	}
	step := run.asStep()
	step.Do = func(ctx context.Context) error {
		if err := m.awaitPeers(ctx); err != nil {
			return err
		}
		m.result.Status = statusUnfinished
		return run.run(ctx)
	}
	return append(steps, step)
}

// awaitMirrors waits for what kubeadm reads: it finds each node by its mirror pods, and leaves the add-ons
// alone until all API servers show one image.
func (j *job) awaitMirrors(ctx context.Context, h *hop) error {
	ctx, cancel := context.WithTimeout(ctx, mirrorsTimeout)
	defer cancel()
	for _, m := range where(h.moves, func(m *move) bool { return m.controlPlane }) {
		name, image := kubeadm.MirrorPodName(kubeadm.APIServer, m.Name), imageOf(m.next[kubeadm.APIServer])
		err := await.Pod(ctx, j.session.Client, metav1.NamespaceSystem, name, func(pod *corev1.Pod) (bool, error) {
			return pod != nil && tagOf(kubeadm.ComponentContainer(pod, kubeadm.APIServer).Image) == tagOf(image), nil
		})
		if err != nil {
			return fmt.Errorf("the mirror pod %s does not show %s; see whether admission rejects it: %w", name, image, err)
		}
	}
	return nil
}
