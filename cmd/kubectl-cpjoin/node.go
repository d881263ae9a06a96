package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/join"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

type nodeFlags struct {
	changeFlags
	snapshot                  snapshotFlags
	advertiseAddress, patches string
	bindPort                  int
	noTaint                   bool
}

func newNodeCommand(env *environment) *cobra.Command {
	var flags nodeFlags
	cmd := &cobra.Command{
		Use:   "node NAME...",
		Short: "Promote workers to control-plane nodes, in place",
		Long: `Promote registered workers to control-plane nodes, with no SSH, drain or reset.

It checks everything first, shows the plan and asks. The new nodes match their peers as they
really run. A failure or an interrupt undoes the unfinished nodes; after a crash or a lost
connection, the same command finishes the job.`,
		Example: `  # Go from one control-plane node to three
  kubectl cpjoin node n2 n3

  # See the findings and the plan, and change nothing
  kubectl cpjoin node n2 n3 --dry-run

  # Choose the address, and apply kubeadm patches from this workstation
  kubectl cpjoin node n4 --advertise-address 10.0.0.14 --patches ./patches`,
		RunE: func(cmd *cobra.Command, args []string) error {
			options, err := flags.options(args, cmd.Flags().Changed("bind-port"))
			if err != nil {
				return err
			}
			return flags.run(cmd.Context(), env, change{
				kind: "Promotion", command: "kubectl cpjoin node " + strings.Join(options.Nodes, " "), permissions: join.Permissions(),
				propose: func(ctx context.Context, session *operation.Session) (*operation.Proposal, error) {
					return join.Propose(ctx, session, options)
				},
			})
		},
	}
	flags.addTo(cmd.Flags())
	flags.snapshot.addTo(cmd.Flags())
	cmd.Flags().StringVar(&flags.advertiseAddress, "advertise-address", "", "IP address of the node's API server and etcd (default: the one that routes to its peers)")
	cmd.Flags().IntVar(&flags.bindPort, "bind-port", 0, "Port of the node's API server (default: the same as its peers')")
	cmd.Flags().StringVar(&flags.patches, "patches", "", "Directory on this workstation with kubeadm patches to apply and remember")
	cmd.Flags().BoolVar(&flags.noTaint, "no-taint", false, "Do not taint the nodes, even if their peers are tainted")
	return cmd
}

func (f *nodeFlags) options(args []string, portGiven bool) (options join.Options, err error) {
	options.NoTaint = f.noTaint
	if options.Nodes, err = nodeNames(args); err != nil {
		return options, err
	}
	if f.advertiseAddress != "" {
		address, err := netip.ParseAddr(f.advertiseAddress)
		if err != nil || address.Zone() != "" {
			return options, fmt.Errorf("--advertise-address must be an IP address, with no port or brackets, not %q", f.advertiseAddress)
		}
		if len(options.Nodes) > 1 {
			return options, errors.New("--advertise-address would give several nodes the same address; promote them one at a time")
		}
		options.AdvertiseAddress = address.Unmap()
	}
	if portGiven && len(validation.IsValidPortNum(f.bindPort)) > 0 {
		return options, fmt.Errorf("--bind-port must be from 1 to 65535, not %d", f.bindPort)
	}
	options.BindPort = uint16(f.bindPort)
	if f.patches != "" {
		if options.Patches, err = controlplane.LoadPatches(f.patches); err != nil {
			return options, fmt.Errorf("--patches: %w", err)
		}
	}
	options.SnapshotPath, err = f.snapshot.path()
	return options, err
}

// nodeNames also takes what `kubectl get nodes -o name` prints.
func nodeNames(args []string) ([]string, error) {
	if len(args) == 0 {
		return nil, errors.New("name at least one node; `kubectl get nodes` lists them")
	}
	var names []string
	for _, arg := range args {
		name := strings.TrimPrefix(arg, "node/")
		if len(validation.IsDNS1123Subdomain(name)) > 0 {
			return nil, fmt.Errorf("%q is not a node name; `kubectl get nodes` lists them", arg)
		}
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names, nil
}
