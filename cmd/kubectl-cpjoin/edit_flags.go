package main

import (
	"errors"
	"fmt"

	"github.com/spf13/pflag"

	"github.com/cpjoin/cpjoin/pkg/staticpod"
	"github.com/cpjoin/cpjoin/pkg/upgrade"
)

// editFlags are shared by the commands that make the nodes' manifests and kubelet configurations anew.
type editFlags struct {
	patches       string
	keep, discard bool
}

func (f *editFlags) addTo(flags *pflag.FlagSet) {
	flags.StringVar(&f.patches, "patches", "",
		"Directory on this workstation with kubeadm patches to apply and remember")
	flags.BoolVar(&f.keep, "keep-edits", false,
		"Keep hand edits to manifests and kubelet configs, as each node's patches")
	flags.BoolVar(&f.discard, "discard-edits", false, "Erase hand edits to manifests and kubelet configs")
}

func (f *editFlags) fill(flags *pflag.FlagSet, options *upgrade.Options) (err error) {
	options.KeepEdits, options.DiscardEdits = f.keep, f.discard
	if f.keep && f.discard {
		return errors.New("--keep-edits and --discard-edits contradict each other; pass only one")
	}
	if err := refuseEmpty(flags, "patches"); err != nil || f.patches == "" {
		return err
	}
	if options.Patches, err = staticpod.LoadPatches(f.patches); err != nil {
		return fmt.Errorf("--patches: %w", err)
	}
	return nil
}

func checkParallel(parallel int) error {
	if parallel < 1 {
		return fmt.Errorf("--parallel must be at least 1, not %d", parallel)
	}
	return nil
}
