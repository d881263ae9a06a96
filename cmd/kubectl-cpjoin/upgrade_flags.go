package main

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/cpjoin/cpjoin/pkg/staticpod"
	"github.com/cpjoin/cpjoin/pkg/upgrade"
)

const upgradeTimeout = 6 * time.Hour

var (
	countOrPercentage = regexp.MustCompile(`^([1-9]\d{0,5}|([1-9]\d?|100)%)$`)
	etcdTag           = regexp.MustCompile(`^v?3\.\d+\.\d+[\w.-]*$`)
)

// upgradeFlags are shared by `upgrade plan`, `diff`, `prepare` and `apply`.
type upgradeFlags struct {
	changeFlags
	snapshot snapshotFlags
	choice   nodeChoiceFlags
	// parsed holds the flags that need no more than a look.
	parsed                                    upgrade.Options
	config, patches, maxUnavailable, strategy string
}

// addFileFlags adds those that decide what the nodes' files will hold.
func (f *upgradeFlags) addFileFlags(flags *pflag.FlagSet) {
	f.timeout, flags.Lookup("timeout").DefValue = upgradeTimeout, upgradeTimeout.String()
	f.maxUnavailable, f.strategy = "1", "window"
	f.choice.addTo(flags, "Upgrade")
	flags.StringVar(&f.config, "config", "", "File with a new ClusterConfiguration, an UpgradeConfiguration, or both")
	flags.StringVar(&f.patches, "patches", "",
		"Directory on this workstation with kubeadm patches to apply and remember")
	flags.BoolVar(&f.parsed.KeepEdits, "keep-edits", false,
		"Keep hand edits to manifests and kubelet configs, as each node's patches")
	flags.BoolVar(&f.parsed.DiscardEdits, "discard-edits", false, "Let the upgrade erase hand edits")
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
		"Tag of the etcd image to pass through before an etcd minor (default: the oldest that is safe)")
}

func (f *upgradeFlags) addRolloutFlags(flags *pflag.FlagSet) {
	f.snapshot.addTo(flags)
	f.addRouteFlags(flags)
	flags.StringVar(&f.maxUnavailable, "max-unavailable", f.maxUnavailable,
		"How many workers may be drained at once: a number or a percentage")
	flags.DurationVar(&f.parsed.Drain.Timeout, "drain-timeout", 10*time.Minute,
		"How long one node's drain may take; 0 sets no limit")
	flags.BoolVar(&f.parsed.Drain.DeleteEmptyDirData, "delete-emptydir-data", false,
		"Evict pods that have an emptyDir, whose data is lost")
	flags.BoolVar(&f.parsed.Drain.Force, "force-drain", false, "Evict pods that no controller would replace")
	flags.BoolVar(&f.parsed.NoDrain, "no-drain", false,
		"Do not drain, although a new kubelet minor may restart a node's pods")
	flags.StringVar(&f.parsed.BeforeNode, "before-node", "",
		"Shell command to run here before each node, with CPJOIN_NODE set; a failure stops the run")
	flags.StringVar(&f.parsed.AfterNode, "after-node", "",
		"Shell command to run here after each node, before it is uncordoned; a failure stops the run")
	flags.StringVar(&f.strategy, "strategy", f.strategy, "Who restarts the components: window, or kubeadm")
}

func (f *upgradeFlags) options(
	env *environment, flags *pflag.FlagSet, args []string, needsVersion bool,
) (options upgrade.Options, err error) {
	options = f.parsed
	options.ReadOnly, options.HookOutput, options.ByKubeadm = f.dryRun, env.streams.ErrOut, f.strategy == "kubeadm"
	if len(args) > 1 || len(args) == 0 && needsVersion {
		return options, errors.New("name one version, such as v1.34.3; `kubectl cpjoin upgrade plan` shows the next")
	}
	if err := f.validate(flags); err != nil {
		return options, err
	}
	options.MaxUnavailable = intstr.Parse(f.maxUnavailable)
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
	if f.patches != "" {
		options.Patches, err = staticpod.LoadPatches(f.patches)
		if err != nil {
			return options, fmt.Errorf("--patches: %w", err)
		}
	}
	options.SnapshotPath, err = f.snapshot.path()
	return options, err
}

func (f *upgradeFlags) validate(flags *pflag.FlagSet) error {
	// An unset shell variable must not drop a health gate, or fetch from the internet.
	for _, name := range []string{"config", "patches", "mirror", "binaries", "before-node", "after-node"} {
		if flags.Changed(name) && strings.TrimSpace(flags.Lookup(name).Value.String()) == "" {
			return fmt.Errorf("--%s is empty; give it a value, or leave it out", name)
		}
	}
	for _, tag := range f.parsed.EtcdPatchTags {
		if !etcdTag.MatchString(tag) {
			return fmt.Errorf("--etcd-patch-tag must be a tag such as 3.5.26-0, not %q", tag)
		}
	}
	switch drain := f.parsed.Drain; {
	case f.parsed.KeepEdits && f.parsed.DiscardEdits:
		return errors.New("--keep-edits and --discard-edits contradict each other; pass only one")
	case f.parsed.NoDrain && (drain.Force || drain.DeleteEmptyDirData):
		return errors.New("--no-drain contradicts --force-drain and --delete-emptydir-data; pass only one")
	case drain.Timeout < 0:
		return errors.New("--drain-timeout must be a duration such as 10m, or 0 for no limit")
	case f.parsed.Parallel < 1:
		return fmt.Errorf("--parallel must be at least 1, not %d", f.parsed.Parallel)
	case !countOrPercentage.MatchString(f.maxUnavailable):
		return fmt.Errorf("--max-unavailable must be a number from 1, or a percentage from 1%% to 100%%, not %q",
			f.maxUnavailable)
	case f.strategy != "window" && f.strategy != "kubeadm":
		return fmt.Errorf("--strategy must be window or kubeadm, not %q", f.strategy)
	}
	return f.parsed.Source.Validate()
}
