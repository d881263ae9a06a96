package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/apiserver/pkg/server/healthz"
	"k8s.io/client-go/kubernetes"

	"github.com/cpjoin/cpjoin/pkg/admission"
	"github.com/cpjoin/cpjoin/webhook/internal/certs"
	"github.com/cpjoin/cpjoin/webhook/internal/clusterconfig"
	"github.com/cpjoin/cpjoin/webhook/internal/report"
	"github.com/cpjoin/cpjoin/webhook/internal/review"
	"github.com/cpjoin/cpjoin/webhook/internal/server"
	"github.com/cpjoin/cpjoin/webhook/internal/sweep"
)

type serveOptions struct {
	kubeconfig           string
	name, namespace, pod string
	policy               admission.Policy
	server               server.Options
	certFile, keyFile    string
	caLifetime           time.Duration
	sweep, verifyNodes   bool
	sweepInterval        time.Duration
}

func newServeCommand() *cobra.Command {
	var o serveOptions
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Answer admission reviews, and sweep existing objects",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := o.validate(); err != nil {
				return err
			}
			return o.run(cmd.Context())
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.kubeconfig, "kubeconfig", "", "kubeconfig, for running outside a pod")
	flags.StringVar(&o.name, "name", "cpjoin-webhook",
		"name of the Service, the CA's Secret, the Lease and both webhook configurations")
	flags.StringVar(&o.namespace, "namespace", "cpjoin-system", "namespace of the Service, the Secret and the Lease")
	flags.StringVar(&o.pod, "pod", "", "name of this pod; the sweep needs it")
	flags.StringVar((*string)(&o.policy.Mode), "mode", string(admission.Enforce), "enforce, strict or audit")
	flags.StringVar((*string)(&o.policy.Removal), "cri-socket-removal", string(admission.RemoveVerified),
		"verified, always or never")
	flags.StringVar(&o.server.Address, "address", ":8443", "where to serve reviews and health checks, over TLS")
	flags.StringVar(&o.server.MetricsAddress, "metrics-address", ":8080", "where to serve /metrics, in plain HTTP")
	flags.DurationVar(&o.server.ShutdownDelay, "shutdown-delay", 5*time.Second,
		"how long to keep serving after SIGTERM, while the Service stops sending here")
	flags.StringVar(&o.certFile, "tls-cert-file", "", "serve this certificate, reloaded when it changes, and make none")
	flags.StringVar(&o.keyFile, "tls-private-key-file", "", "the key for --tls-cert-file")
	flags.DurationVar(&o.caLifetime, "ca-lifetime", 365*24*time.Hour, "lifetime of each new CA")
	flags.BoolVar(&o.sweep, "sweep", true, "bring existing Nodes and mirror pods into line")
	flags.DurationVar(&o.sweepInterval, "sweep-interval", 10*time.Minute,
		"how often the sweep looks again at objects that have not changed")
	flags.BoolVar(&o.verifyNodes, "verify-nodes", false,
		"have the sweep look for each node's instance file, through a pod")
	return cmd
}

func (o *serveOptions) validate() error {
	switch {
	case (o.certFile == "") != (o.keyFile == ""):
		return errors.New("give both --tls-cert-file and --tls-private-key-file, or neither")
	case o.caLifetime < certs.MinLifetime:
		return fmt.Errorf("--ca-lifetime must be at least %s, to leave time for a rotation", certs.MinLifetime)
	case o.sweep && o.pod == "":
		return errors.New("the sweep needs --pod, for its Lease; or pass --sweep=false")
	case o.verifyNodes && !o.sweep:
		return errors.New("--verify-nodes is part of the sweep, which --sweep=false turns off")
	case o.sweepInterval < time.Second:
		return errors.New("--sweep-interval must be at least 1s")
	}
	return o.policy.Validate()
}

func (o *serveOptions) run(ctx context.Context) error {
	config, err := restConfig(o.kubeconfig)
	if err != nil {
		return err
	}
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	slog.Info("Starting", "version", version, "mode", o.policy.Mode, "criSocketRemoval", o.policy.Removal)

	var background sync.WaitGroup
	defer background.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	recorder, stopEvents := report.NewRecorder(client)
	defer stopEvents()
	reporter := report.Reporter{Events: recorder}
	cluster := clusterconfig.NewWatcher(client)
	background.Go(func() { cluster.Run(ctx) })

	if o.certFile != "" {
		o.server.Certificate, err = dynamiccertificates.NewDynamicServingContentFromFiles("serving",
			o.certFile, o.keyFile)
		if err != nil {
			return fmt.Errorf("reading the serving certificate: %w", err)
		}
	} else {
		rotator := certs.NewRotator(client, o.namespace, o.name, o.caLifetime)
		o.server.Certificate = rotator
		o.server.Ready = append(o.server.Ready, healthz.NamedCheck("certificate", rotator.Check))
		background.Go(func() { rotator.Run(ctx) })
		if !rotator.Wait(ctx) {
			return nil
		}
	}

	if o.sweep {
		sweeper, err := sweep.New(config, sweep.Options{
			Name: o.name, Namespace: o.namespace, Pod: o.pod,
			Policy: o.policy, VerifyNodes: o.verifyNodes, Interval: o.sweepInterval,
			Cluster: cluster, Reporter: reporter,
		})
		if err != nil {
			return err
		}
		background.Go(func() { sweeper.Run(ctx) })
	}
	return server.Run(ctx, o.server, review.NewHandler(o.policy, cluster.Current, reporter))
}
