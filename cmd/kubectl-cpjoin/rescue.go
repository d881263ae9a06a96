package main

import (
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"

	"github.com/spf13/cobra"
)

type rescueFlags struct {
	changeFlags
	stop, announce          bool
	snapshot, pki, nodeName string
	address                 netip.Addr
}

func newRescueCommand(env *environment) *cobra.Command {
	var flags rescueFlags
	cmd := &cobra.Command{
		Use:   "rescue",
		Short: "On a control-plane node, repair a cluster whose API is down",
		Long: `Run as root on a control-plane machine. It needs no API, network or kubeconfig.
It looks, explains, shows a plan and asks. It repairs a lost quorum, expired
certificates, a NOSPACE alarm, a stray manifest and what a dead run has left,
and restores a snapshot. What it replaces is moved to /var/lib/cpjoin-rescue.
After an interruption, the same command finishes the job.`,
		Example: `  # The binary needs no kubectl, so this is the same as: kubectl cpjoin rescue
  kubectl-cpjoin rescue

  # On the other control-plane machines that are up, and then on the one that goes on
  kubectl-cpjoin rescue --stop
  kubectl-cpjoin rescue --snapshot etcd.db`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := errors.Join(refuseEmpty(cmd.Flags(), "snapshot"), flags.validate(cmd)); err != nil {
				return err
			}
			return flags.rescue(cmd.Context(), env)
		},
	}
	set := cmd.Flags()
	set.BoolVarP(&flags.yes, "yes", "y", false, "Go ahead without asking")
	set.VarPF((*dryRunFlag)(&flags.dryRun), "dry-run", "", "Only diagnose, and show the plan").NoOptDefVal = "true"
	set.StringVarP(&flags.output, "output", "o", "", "Print the result as json or yaml")
	set.StringSliceVar(&flags.ignoreChecks, "ignore-checks", nil,
		"Blocking findings to go on despite, each NAME or NAME:NODE")
	flags.addVerboseFlag(set)
	set.DurationVar(&flags.timeout, "timeout", etcdTimeout, "How long the look, and then the steps, may take")
	set.BoolVar(&flags.stop, "stop", false, "Take this machine out of the control plane, so that another can go on")
	set.StringVar(&flags.snapshot, "snapshot", "", "Restore this snapshot, as a cluster of one member")
	set.StringVar(&flags.pki, "pki", "", "On a new machine: what --with-pki has saved (default SNAPSHOT.pki.tar)")
	set.StringVar(&flags.nodeName, "node-name", "", "On a new machine: its Node's name (default: its host name)")
	set.TextVar(&flags.address, "apiserver-advertise-address", netip.Addr{},
		"On a new machine: its address (default: that of its default route)")
	set.BoolVar(&flags.announce, "announce", false, "Be the process that --stop leaves running")
	set.Lookup("announce").Hidden = true
	return cmd
}

func (f *rescueFlags) validate(cmd *cobra.Command) (err error) {
	for _, name := range []string{"context", "server", "cluster"} {
		if cmd.Flags().Changed(name) {
			return fmt.Errorf("rescue works only on the machine that runs it, so it takes no --%s", name)
		}
	}
	switch {
	case f.stop && f.snapshot != "":
		return errors.New("--stop is for the other machines, and --snapshot for the one that goes on; pass only one")
	case f.snapshot == "" && (f.pki != "" || f.nodeName != "" || f.address.IsValid()):
		return errors.New("--pki, --node-name and --apiserver-advertise-address need --snapshot")
	case f.nodeName != "":
		_, err = nodeNames([]string{f.nodeName})
	}
	if f.snapshot != "" && err == nil {
		f.snapshot, err = filepath.Abs(f.snapshot)
	}
	return errors.Join(err, checkOutputAndTimeout(f.output, f.timeout))
}
