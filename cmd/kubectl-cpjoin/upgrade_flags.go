package main

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/spf13/pflag"

	"github.com/cpjoin/cpjoin/pkg/upgrade"
)

const upgradeTimeout = 6 * time.Hour

var etcdTag = regexp.MustCompile(`^v?3\.\d+\.\d+[\w.-]*$`)

// upgradeFlags are shared by `upgrade plan`, `diff`, `prepare` and `apply`.
type upgradeFlags struct {
	changeFlags
	edits    editFlags
	rollout  rolloutFlags
	snapshot snapshotFlags
	choice   nodeChoiceFlags
	// parsed holds the flags that need no more than a look.
	parsed           upgrade.Options
	config, strategy string
}

// addFileFlags adds those that decide what the nodes' files will hold.
func (f *upgradeFlags) addFileFlags(flags *pflag.FlagSet) {
	f.timeout, flags.Lookup("timeout").DefValue = upgradeTimeout, upgradeTimeout.String()
	f.strategy = "window"
	f.choice.addTo(flags, "Upgrade")
	flags.StringVar(&f.config, "config", "", "File with a new ClusterConfiguration, an UpgradeConfiguration, or both")
	f.edits.addTo(flags)
	flags.StringSliceVar(&f.parsed.Via, "via", nil, "Versions for the minors on the way (default: the latest of each)")
	flags.StringVar(&f.parsed.Source.Mirror, "mirror", "", "URL of a site laid out like dl.k8s.io")
	flags.StringVar(&f.parsed.Source.Dir, "binaries", "",
		"Directory on this workstation with kubeadm, kubelet and kubectl, directly or under vX.Y.Z/linux/ARCH")
	flags.IntVar(&f.parsed.Parallel, "parallel", 5, "How many nodes to check and prepare at once")
}

// addRouteFlags adds those that decide what else must be delivered, and where.
func (f *upgradeFlags) addRouteFlags(flags *pflag.FlagSet) {
	flags.BoolVar(&f.parsed.ControlPlaneOnly, "control-plane-only", false, "Leave the workers as they are")
	flags.StringSliceVar(&f.parsed.EtcdPatchTags, "etcd-patch-tag", nil,
		"Tag of the etcd image to pass through before an etcd minor (default: the one that etcd recommends)")
}

func (f *upgradeFlags) addRolloutFlags(flags *pflag.FlagSet) {
	f.snapshot.addTo(flags)
	f.addRouteFlags(flags)
	f.rollout.addTo(flags)
	f.rollout.addDrainFlags(flags, "a new kubelet minor may restart a node's pods")
	flags.StringVar(&f.strategy, "strategy", f.strategy,
		"How components restart: window (by cpjoin, all of a node's at once), or kubeadm")
}

func (f *upgradeFlags) options(
	env *environment, flags *pflag.FlagSet, args []string, needsVersion bool,
) (options upgrade.Options, err error) {
	options = f.parsed
	options.ReadOnly, options.ByKubeadm = f.dryRun, f.strategy == "kubeadm"
	options.Hooks = f.rollout.commands(env, &f.changeFlags)
	if len(args) > 1 || len(args) == 0 && needsVersion {
		return options, errors.New("name one version, such as v1.34.3; `kubectl cpjoin upgrade plan` shows the next")
	}
	if err := cmp.Or(f.validate(flags), f.rollout.validate(flags), f.edits.fill(flags, &options)); err != nil {
		return options, err
	}
	options.MaxUnavailable, options.Drain, options.NoDrain = f.rollout.slots(), f.rollout.drain, f.rollout.noDrain
	if len(args) == 1 {
		options.Version, err = upgrade.ParseVersion(args[0])
		if err != nil {
			return options, err
		}
	}
	for i, version := range options.Via {
		options.Via[i], err = upgrade.ParseVersion(version)
		if err != nil {
			return options, fmt.Errorf("--via: %w", err)
		}
	}
	options.Nodes, options.Selector, err = f.choice.chosen(flags, "upgrade")
	if err != nil {
		return options, err
	}
	if f.config != "" {
		file, err := readConfigFile(f.config)
		if err == nil {
			options.Config, err = upgrade.ParseConfig(f.config, file.content)
		}
		if err != nil {
			return options, fmt.Errorf("--config: %w", err)
		}
	}
	if options.Script, err = f.rollout.readScript(&f.changeFlags); err != nil {
		return options, err
	}
	options.SnapshotPath, err = f.snapshot.path(env)
	return options, err
}

func (f *upgradeFlags) validate(flags *pflag.FlagSet) error {
	for _, tag := range f.parsed.EtcdPatchTags {
		if !etcdTag.MatchString(tag) {
			return fmt.Errorf("--etcd-patch-tag must be a tag such as 3.5.26-0, not %q", tag)
		}
	}
	if f.strategy != "window" && f.strategy != "kubeadm" {
		return fmt.Errorf("--strategy must be window or kubeadm, not %q", f.strategy)
	}
	return cmp.Or(refuseEmpty(flags, "config", "mirror", "binaries"), checkParallel(f.parsed.Parallel),
		f.parsed.Source.Validate())
}
