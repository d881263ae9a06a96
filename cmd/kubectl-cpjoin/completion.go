package main

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// Somebody is waiting at a prompt.
const completionTimeout = 3 * time.Second

// commandLine turns a call through the link kubectl_complete-cpjoin, which is how kubectl completes a plugin,
// into cobra's request.
func commandLine(argv []string) []string {
	if strings.HasPrefix(filepath.Base(argv[0]), "kubectl_complete-") {
		return append([]string{cobra.ShellCompRequestCmd}, argv[1:]...)
	}
	return argv[1:]
}

// addCompletions sets up shell completion for a command's arguments and flags.
// It goes by their names, so that a new command's usual flags need no code.
func addCompletions(env *environment, cmd *cobra.Command) {
	switch cmd.Name() {
	case "node":
		cmd.ValidArgsFunction = completeNodes(env, "!"+kubeadm.ControlPlaneRole)
	case "remove":
		cmd.ValidArgsFunction = completeNodes(env, kubeadm.ControlPlaneRole)
	case "reboot":
		cmd.ValidArgsFunction = completeNodes(env, "")
	default:
		cmd.ValidArgsFunction = cobra.NoFileCompletions
	}
	for flag, complete := range map[string]cobra.CompletionFunc{
		"nodes":         inList(completeNodes(env, "")),
		"output":        cobra.FixedCompletions([]string{"json", "yaml"}, cobra.ShellCompDirectiveNoFileComp),
		"ignore-checks": inList(cobra.FixedCompletions(check.WaivableNames(), cobra.ShellCompDirectiveNoFileComp)),
	} {
		_ = cmd.RegisterFlagCompletionFunc(flag, complete) // fails if the command has no such flag
	}
	for _, child := range cmd.Commands() {
		addCompletions(env, child)
	}
}

// inList completes the last of several values with commas between.
func inList(complete cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		cut := strings.LastIndex(typed, ",") + 1
		choices, directive := complete(cmd, strings.Split(typed[:cut], ","), typed[cut:])
		var whole []string
		for _, choice := range choices {
			if strings.HasPrefix(choice, typed[cut:]) {
				whole = append(whole, typed[:cut]+choice)
			}
		}
		return whole, directive
	}
}

// completeNodes completes the names of the nodes that match a selector.
// It offers nothing if the cluster cannot be asked.
func completeNodes(env *environment, selector string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, named []string, typed string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		names, _ := listNodeNames(ctx, env, selector)
		return slices.DeleteFunc(names, func(name string) bool {
				return !strings.HasPrefix(name, typed) || slices.Contains(named, name)
			}),
			cobra.ShellCompDirectiveNoFileComp
	}
}

func listNodeNames(ctx context.Context, env *environment, selector string) ([]string, error) {
	_, config, err := env.connect(ctx)
	if err != nil {
		return nil, err
	}
	client, err := metadata.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	list, err := client.Resource(schema.GroupVersionResource{Version: "v1", Resource: "nodes"}).List(ctx,
		metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, err
	}
	var names []string
	for _, node := range list.Items {
		names = append(names, node.Name)
	}
	return names, nil
}
