package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cpjoin/cpjoin/pkg/endpoint"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

type endpointSetFlags struct {
	changeFlags
	from     []string
	parallel int
}

func newEndpointCommand(env *environment) *cobra.Command {
	return newCommandGroup("endpoint", "Give the cluster a controlPlaneEndpoint, or change it",
		newEndpointSetCommand(env))
}

func newEndpointSetCommand(env *environment) *cobra.Command {
	var flags endpointSetFlags
	cmd := &cobra.Command{
		Use:   "set HOST:PORT",
		Short: "Give the cluster a controlPlaneEndpoint, or change it",
		Long: `Give the cluster a controlPlaneEndpoint, or change it. The address must already
lead to the API servers: a load balancer, a VIP or a DNS name.

It tries the address from every node, shows the plan and asks. It then adds the
name to the serving certificates, which keep their old names, and moves
kubeadm-config, cluster-info, kube-proxy and the nodes' kubeconfigs. No API
server restarts. After a failure or a crash, the same command finishes the job.`,
		Example: `  # Make a cluster from plain "kubeadm init" ready for more control-plane nodes
  kubectl cpjoin endpoint set api.example.com:6443

  # See the findings, what else names the old address, and the plan
  kubectl cpjoin endpoint set 10.0.0.100:6443 --dry-run

  # Move a worker that was down when the endpoint changed
  kubectl cpjoin endpoint set api.example.com:6443 --from 10.0.0.100:6443`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			options, err := flags.options(args)
			if err != nil {
				return err
			}
			options.KubeconfigCommand = env.setServerCommand(options.Endpoint)
			return flags.run(cmd.Context(), env, change{
				kind:        "EndpointChange",
				permissions: endpoint.Permissions(),
				propose: func(ctx context.Context, session *operation.Session) (*operation.Proposal, error) {
					return endpoint.Propose(ctx, session, options)
				},
			})
		},
	}
	flags.addTo(cmd.Flags())
	cmd.Flags().StringSliceVar(&flags.from, "from", nil, "Further old addresses, each HOST:PORT, whose users move too")
	cmd.Flags().IntVar(&flags.parallel, "parallel", 5, "How many workers to change at once")
	return cmd
}

func (f *endpointSetFlags) options(args []string) (options endpoint.Options, err error) {
	if len(args) != 1 {
		return options, errors.New("give one HOST:PORT, such as api.example.com:6443")
	}
	options.Parallel = f.parallel
	if f.parallel < 1 {
		return options, fmt.Errorf("--parallel must be at least 1, not %d", f.parallel)
	}
	for _, text := range f.from {
		old, err := endpoint.ParseAddress(text)
		if err != nil {
			return options, fmt.Errorf("--from: %w", err)
		}
		options.From = append(options.From, old)
	}
	options.Endpoint, err = endpoint.ParseAddress(args[0])
	return options, err
}

// setServerCommand spells what moves the kubeconfig in use to an address. It is "" if there is nothing to move.
func (e *environment) setServerCommand(to endpoint.Address) string {
	config, _ := e.kube.ToRawKubeConfigLoader().RawConfig() // connect reports that
	name := *e.kube.ClusterName
	if current := config.Contexts[cmp.Or(*e.kube.Context, config.CurrentContext)]; name == "" && current != nil {
		name = current.Cluster
	}
	cluster := config.Clusters[name]
	if cluster == nil || to.IsServer(cluster.Server) {
		return ""
	}
	words := []string{"kubectl", "config", "set-cluster", name, "--server=" + to.URL()}
	if file := *e.kube.KubeConfig; file != "" {
		words = append(words, "--kubeconfig="+file)
	}
	for i, word := range words {
		words[i] = kubeadm.ShellWord(word)
	}
	return strings.Join(words, " ")
}
