package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/upgrade"
)

// configFlags are shared by `config view`, `diff`, `apply` and `edit`.
type configFlags struct {
	changeFlags
	edits    editFlags
	snapshot snapshotFlags
	rollout  rolloutFlags
	choice   nodeChoiceFlags
	parallel int
	filename string
	files    []string
}

func (f *configFlags) addNodeFlags(flags *pflag.FlagSet, verb string) {
	f.timeout, flags.Lookup("timeout").DefValue = upgradeTimeout, upgradeTimeout.String()
	f.choice.addTo(flags, verb)
	flags.IntVar(&f.parallel, "parallel", 5, "How many nodes to check at once")
}

// addInputFlags adds those that decide what the nodes' files will hold.
func (f *configFlags) addInputFlags(flags *pflag.FlagSet, withFilename bool) {
	if withFilename {
		flags.StringVarP(&f.filename, "filename", "f", "",
			"File with a ClusterConfiguration, a KubeletConfiguration or a KubeProxyConfiguration; - is standard input")
	}
	flags.StringArrayVar(&f.files, "file", nil,
		"LOCAL:PATH, to put a file of this workstation on the nodes that need it, with mode 0600; may be repeated")
	f.edits.addTo(flags)
}

func (f *configFlags) addApplyFlags(flags *pflag.FlagSet, withFilename bool) {
	f.addTo(flags)
	f.addNodeFlags(flags, "Change")
	f.addInputFlags(flags, withFilename)
	f.snapshot.addTo(flags)
	f.rollout.addTo(flags)
}

func (f *configFlags) options(env *environment, flags *pflag.FlagSet) (options upgrade.Options, err error) {
	options = upgrade.Options{
		KeepVersions: true, NoDrain: true, ReadOnly: f.dryRun, Parallel: f.parallel,
		MaxUnavailable: f.rollout.slots(), Hooks: f.rollout.commands(env, &f.changeFlags),
	}
	if err := cmp.Or(refuseEmpty(flags, "filename"), f.rollout.validate(flags), f.edits.fill(flags, &options),
		checkParallel(f.parallel)); err != nil {
		return options, err
	}
	if options.Nodes, options.Selector, err = f.choice.chosen(flags, "take"); err != nil {
		return options, err
	}
	if f.filename != "" {
		if options.Config, err = readDocuments(env, f.filename); err != nil {
			return options, fmt.Errorf("-f: %w", err)
		}
	}
	for _, pair := range f.files {
		file, err := readPlacedFile(pair)
		if err == nil && slices.ContainsFunc(options.Files, func(other host.File) bool {
			return other.Path == file.Path
		}) {
			err = errors.New("another --file has the same path on the nodes")
		}
		if err != nil {
			return options, fmt.Errorf("--file %s: %w", pair, err)
		}
		options.Files = append(options.Files, file)
	}
	options.SnapshotPath, err = f.snapshot.path(env)
	return options, err
}

func readDocuments(env *environment, name string) (upgrade.Config, error) {
	var (
		file configInput
		err  error
	)
	if name == "-" {
		name = "standard input"
		file.content, err = readLimited(env.streams.In)
	} else {
		file, err = readConfigFile(name)
	}
	if err != nil {
		return upgrade.Config{}, err
	}
	return upgrade.ParseDocuments(name, file.content)
}

// readPlacedFile cuts LOCAL:PATH at the last colon before a slash, since a path on Windows has one of its own.
func readPlacedFile(pair string) (host.File, error) {
	cut := strings.LastIndex(pair, ":/")
	if cut <= 0 {
		return host.File{}, errors.New("write it as LOCAL:PATH, with an absolute path on the nodes, " +
			"such as policy.yaml:/etc/kubernetes/audit/policy.yaml")
	}
	local, err := readConfigFile(pair[:cut])
	if err != nil {
		return host.File{}, err
	}
	return upgrade.NewPlacedFile(pair[cut+1:], local.content)
}
