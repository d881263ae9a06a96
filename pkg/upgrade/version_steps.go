package upgrade

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/configfile"
	"github.com/cpjoin/cpjoin/pkg/filter"
	"github.com/cpjoin/cpjoin/pkg/images"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/release"
)

// versionStep is one version that the whole cluster reaches before it goes on.
type versionStep struct {
	version string
	release kubeadm.Release
	config  kubeadm.ClusterConfiguration
	images  images.Images
	// etcdTag makes it a version step for etcd alone, ahead of the version.
	etcdTag  string
	upgrades []*nodeUpgrade
	// applied means that `kubeadm upgrade apply` has succeeded.
	applied bool
}

func (v *versionStep) String() string {
	if v.etcdTag != "" {
		return "etcd " + v.etcdTag
	}
	return v.version
}

func (j *job) kubernetesSteps() []*versionStep {
	return filter.Where(j.versionSteps, func(v *versionStep) bool { return v.etcdTag == "" })
}

func (j *job) lastStep() *versionStep { return j.versionSteps[len(j.versionSteps)-1] }

// runningVersions gives the stored version and the API servers', and the oldest of them.
func (j *job) runningVersions() (from string, running []string) {
	from = j.State.Config.KubernetesVersion
	running = []string{from}
	for _, n := range j.controlPlaneNodes() {
		running = append(running, n.apiVersion())
		if kubeadm.Older(n.apiVersion(), from) {
			from = n.apiVersion()
		}
	}
	// On the way back to an earlier patch, the stored version is the one that is being left.
	stored := j.State.Config.KubernetesVersion
	if from == j.options.Version && kubeadm.MinorOf(from) == kubeadm.MinorOf(stored) {
		from = stored
	}
	return from, running
}

// findTarget asks the source at most once.
func (j *job) findTarget(ctx context.Context) (err error) {
	if from, _ := j.runningVersions(); j.target == "" {
		j.target, err = j.chooseTarget(ctx, from)
	}
	return err
}

func (j *job) chooseVersionSteps(ctx context.Context) error {
	if err := j.findTarget(ctx); err != nil {
		return err
	}
	from, running := j.runningVersions()
	j.result.From, j.result.To = from, j.target
	j.checkSkew(running)
	if j.Blocked() {
		return nil
	}
	versions, err := route(from, j.target, j.options.Via, running, func(minor uint) (string, error) {
		return j.options.Source.Latest(ctx, minor)
	})
	if err != nil {
		return err
	}
	for _, version := range versions {
		text := j.stored.Cluster
		if version == j.target {
			text = cmp.Or(j.options.Config.documents.Cluster, text)
		}
		v := &versionStep{version: version}
		v.release, v.config, err = configAt(text, version)
		if err != nil {
			j.Report(check.ConfigOutdated.Block("",
				fmt.Sprintf("the ClusterConfiguration cannot be brought to %s: %v", version, err),
				"run `kubectl cpjoin migrate-config` first, and correct what it reports"))
			return nil
		}
		j.versionSteps = append(j.versionSteps, v)
	}
	j.checkConfig()
	return nil
}

func (j *job) chooseTarget(ctx context.Context, from string) (target string, err error) {
	switch asked := j.options.Version; {
	case j.options.KeepVersions:
		return j.State.Config.KubernetesVersion, nil
	case namesPatch(asked):
		return asked, nil
	case asked != "":
		target, err = j.options.Source.Latest(ctx, kubeadm.MinorOf(asked))
	default:
		err = release.ErrNoRelease
		if kubeadm.MinorOf(from) < kubeadm.NewestMinor {
			target, err = j.options.Source.Latest(ctx, kubeadm.MinorOf(from)+1)
		}
		if errors.Is(err, release.ErrNoRelease) {
			target, err = j.options.Source.Latest(ctx, kubeadm.MinorOf(from))
		}
	}
	if err != nil {
		return "", fmt.Errorf("finding the latest release: %w; name the version in full, such as v1.34.3", err)
	}
	return target, nil
}

// route gives one version per minor after from's, ending on the target. A minor that an interrupted run
// has begun is finished on the version that it chose.
func route(from, target string, via, running []string, latest func(minor uint) (string, error)) ([]string, error) {
	for _, version := range via {
		// One that is already behind is let pass, so that the same command resumes.
		if kubeadm.MinorOf(version) >= kubeadm.MinorOf(target) || !namesPatch(version) {
			return nil, fmt.Errorf("--via %s must be a full version of a minor before %s", version, target)
		}
	}
	var versions []string
	for minor := kubeadm.MinorOf(from) + 1; minor < kubeadm.MinorOf(target); minor++ {
		candidates := filter.Where(slices.Concat(via, running), func(version string) bool {
			return kubeadm.MinorOf(version) == minor
		})
		if len(candidates) == 0 {
			version, err := latest(minor)
			if err != nil {
				return nil, fmt.Errorf(
					"finding the latest release of 1.%d, which is on the way: %w; name one with --via", minor, err)
			}
			candidates = []string{version}
		}
		versions = append(versions, slices.MaxFunc(candidates, func(a, b string) int {
			return cmp.Compare(kubeadm.Numbers(a).Patch(), kubeadm.Numbers(b).Patch())
		}))
	}
	return append(versions, target), nil
}

// configAt is a ClusterConfiguration as that version's kubeadm wants it.
func configAt(text, version string) (facts kubeadm.Release, config kubeadm.ClusterConfiguration, err error) {
	facts, err = kubeadm.ReleaseOf(version)
	if err != nil {
		return facts, config, err
	}
	if facts.ConfigAPI == kubeadm.V1beta4 {
		migrated, err := configfile.Migrate(kubeadm.ClusterConfigKey, []byte(text))
		if err != nil {
			return facts, config, err
		}
		text = string(migrated.Output)
	}
	text, err = configfile.SetString(text, version, "kubernetesVersion")
	if err != nil {
		return facts, config, err
	}
	config, err = kubeadm.ParseClusterConfiguration(text)
	if err != nil {
		return facts, config, err
	}
	// The gate overrode the field, so dropping it would change the type of new keys.
	if ecdsa, set := config.FeatureGates[kubeadm.GateECDSA]; set && !facts.HasGate(kubeadm.GateECDSA) {
		config.Text, err = configfile.SetString(text, map[bool]string{true: "ECDSA-P256", false: "RSA-2048"}[ecdsa],
			"encryptionAlgorithm")
		if err != nil {
			return facts, config, err
		}
	}
	accepted, err := config.WithoutRemovedGates()
	if err == nil {
		config, err = kubeadm.ParseClusterConfiguration(string(accepted))
	}
	return facts, config, err
}
