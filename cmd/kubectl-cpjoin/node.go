package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/cpjoin/cpjoin/pkg/join"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

var criSocket = regexp.MustCompile(`^(unix://)?/[[:print:]]+$`)

// newMachineTimeout is shorter than the usual one, since the join token lasts as long.
const newMachineTimeout = 15 * time.Minute

type nodeFlags struct {
	changeFlags
	snapshot                  snapshotFlags
	advertiseAddress, patches string
	criSocket                 string
	bindPort                  int
	noTaint, isNew            bool
	taint, exclude            bool
}

func newNodeCommand(env *environment) *cobra.Command {
	var flags nodeFlags
	cmd := &cobra.Command{
		Use:   "node NAME...",
		Short: "Promote workers to control-plane nodes, in place",
		Long: `Promote registered workers to control-plane nodes, with no SSH, drain or reset.

It checks everything first, shows the plan and asks. The new nodes match the
control plane as it really runs. A failure or an interrupt rolls back the
unfinished nodes; after a crash or a lost connection, the same command finishes
the job.

With --new, the machine need not be in the cluster yet: the command prints a
line to run on it, and waits for it to register.`,
		Example: `  # Go from one control-plane node to three
  kubectl cpjoin node n2 n3

  # See the findings and the plan, and change nothing
  kubectl cpjoin node n2 n3 --dry-run

  # Choose the address, and apply kubeadm patches from this workstation
  kubectl cpjoin node n4 --advertise-address 10.0.0.14 --patches ./patches

  # Add a machine that has kubeadm, but has not joined yet
  kubectl cpjoin node n4 --new`,
		RunE: func(cmd *cobra.Command, args []string) error {
			options, err := flags.options(env, args, cmd.Flags().Changed("bind-port"))
			if err != nil {
				return err
			}
			permissions := join.Permissions()
			if flags.isNew {
				permissions = append(permissions, join.NewMachinePermissions()...)
				if !cmd.Flags().Changed("timeout") {
					flags.timeout = newMachineTimeout
				}
			}
			return flags.run(cmd.Context(), env, change{
				kind:        "Promotion",
				permissions: permissions,
				propose: func(ctx context.Context, session *operation.Session) (*operation.Proposal, error) {
					if flags.isNew {
						return join.ProposeNew(ctx, session, options, flags.joinSettings(env))
					}
					return join.Propose(ctx, session, options)
				},
			})
		},
	}
	flags.addTo(cmd.Flags())
	flags.snapshot.addTo(cmd.Flags())
	cmd.Flags().StringVar(&flags.advertiseAddress, "advertise-address", "",
		"IP address of the node's API server and etcd (default: the one that routes to the control plane)")
	cmd.Flags().IntVar(&flags.bindPort, "bind-port", 0,
		"Port of the node's API server (default: the same as the others')")
	cmd.Flags().StringVar(&flags.patches, "patches", "",
		"Directory on this workstation with kubeadm patches to apply and remember")
	cmd.Flags().BoolVar(&flags.noTaint, "no-taint", false,
		"Do not taint the nodes, even if the control plane is tainted")
	cmd.Flags().BoolVar(&flags.taint, "taint", false,
		"Taint the nodes like the others, even if no node is then left to schedule on")
	cmd.Flags().BoolVar(&flags.exclude, "exclude-from-load-balancers", false,
		"Label the nodes like the others, even if a Service's load balancer is then left with no node")
	cmd.Flags().BoolVar(&flags.isNew, "new", false,
		"Print a kubeadm join line for a machine that is not in the cluster yet, and wait 15m, or --timeout, for it")
	cmd.Flags().StringVar(&flags.criSocket, "cri-socket", "",
		"With --new, the machine's CRI socket (default: kubeadm detects it)")
	return cmd
}

// joinSettings puts the join line on standard output, for a script to take, unless that is for a document.
func (f *nodeFlags) joinSettings(env *environment) join.JoinSettings {
	out := env.streams.Out
	if f.output != "" {
		out = env.streams.ErrOut
	}
	return join.JoinSettings{CRISocket: f.criSocket, Lifetime: f.timeout, Show: func(node, line string) {
		f.progress.Aside(func() {
			fmt.Fprintf(env.streams.ErrOut,
				"\nRun this as root on %s, within %s. It holds a token: treat it as a password.\n\n", node, f.timeout)
			fmt.Fprintln(out, line)
			fmt.Fprintln(env.streams.ErrOut)
		})
	}}
}

func (f *nodeFlags) options(env *environment, args []string, portGiven bool) (options join.Options, err error) {
	if f.taint && f.noTaint {
		return options, errors.New("--taint and --no-taint contradict each other")
	}
	options.NoTaint, options.Taint, options.ExcludeFromBalancers = f.noTaint, f.taint, f.exclude
	options.Nodes, err = nodeNames(args)
	if err != nil {
		return options, err
	}
	if f.advertiseAddress != "" {
		address, err := netip.ParseAddr(f.advertiseAddress)
		if err != nil || address.Zone() != "" {
			return options, fmt.Errorf("--advertise-address must be an IP address, with no port or brackets, not %q",
				f.advertiseAddress)
		}
		if len(options.Nodes) > 1 {
			return options, errors.New(
				"--advertise-address would give several nodes the same address; promote them one at a time")
		}
		options.AdvertiseAddress = address.Unmap()
	}
	if f.criSocket != "" && !f.isNew {
		return options, errors.New("--cri-socket is only for --new; a registered node's kubelet tells its own")
	}
	if f.criSocket != "" && !criSocket.MatchString(f.criSocket) {
		return options, fmt.Errorf("--cri-socket must be like unix:///run/containerd/containerd.sock, not %q",
			f.criSocket)
	}
	if portGiven && len(validation.IsValidPortNum(f.bindPort)) > 0 {
		return options, fmt.Errorf("--bind-port must be from 1 to 65535, not %d", f.bindPort)
	}
	options.BindPort = uint16(f.bindPort)
	if f.patches != "" {
		options.Patches, err = staticpod.LoadPatches(f.patches)
		if err != nil {
			return options, fmt.Errorf("--patches: %w", err)
		}
	}
	options.SnapshotPath, err = f.snapshot.path(env)
	return options, err
}

// nodeNames validates arguments as node names. It also takes what `kubectl get nodes -o name` prints.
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
