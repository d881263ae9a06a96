// Command webhook is cpjoin's admission server, which keeps kubeadm's bookkeeping right.
package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/cpjoin/cpjoin/webhook/internal/selftest"
	"github.com/cpjoin/cpjoin/webhook/internal/sweep"
)

// version is set by the linker.
var version = "dev"

func main() {
	logger := slog.New(slog.NewJSONHandler(os.Stderr, nil))
	slog.SetDefault(logger)
	klog.SetSlogLogger(logger)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := newRootCommand().ExecuteContext(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "cpjoin-webhook",
		Short:         "Keep kubeadm's annotations right. The Helm chart runs these commands.",
		Version:       version,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.CompletionOptions.DisableDefaultCmd = true
	root.AddCommand(newServeCommand(), &cobra.Command{
		Use:   sweep.VerifyCommand + " FILE RESULT",
		Short: "Write the CRI socket that a kubelet's instance file names to the file RESULT",
		Args:  cobra.ExactArgs(2),
		RunE: func(_ *cobra.Command, args []string) error {
			return sweep.ReportInstanceFile(args[0], args[1])
		},
	}, &cobra.Command{
		Use:   "self-test POD",
		Short: "Check that the API server reaches the webhook, by a dry run of a pod with this name",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			config, err := restConfig("")
			if err != nil {
				return err
			}
			return selftest.Run(cmd.Context(), config, args[0], cmd.OutOrStdout())
		},
	})
	return root
}

func restConfig(kubeconfig string) (config *rest.Config, err error) {
	if kubeconfig == "" {
		config, err = rest.InClusterConfig()
	} else {
		config, err = clientcmd.BuildConfigFromFlags("", kubeconfig)
	}
	if err != nil {
		return nil, fmt.Errorf("finding the API server (outside a pod, serve needs --kubeconfig): %w", err)
	}
	// The part before the slash is also the field manager of our writes.
	config.UserAgent = "cpjoin-webhook/" + version
	config.QPS, config.Burst = 20, 40
	return config, nil
}
