package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/cpjoin/cpjoin/pkg/retry"
	"github.com/cpjoin/cpjoin/pkg/status"
)

// endpointsDocument is the format of -o json|yaml. Fields may be added, but never changed or removed.
type endpointsDocument struct {
	documentHeader
	Endpoints []status.Endpoint `json:"endpoints"`
}

func newEndpointsCommand(env *environment) *cobra.Command {
	printer := &endpointsPrinter{streams: env.streams}
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "endpoints",
		Short: "Print the API servers' endpoints, for a load balancer",
		Long: `Print one host:port a line, from the annotations of the ready API server pods on
Ready nodes.

--watch prints the whole list again whenever it changes, and ends each list with
an empty line. It never prints an empty list, and says on standard error when
the last one may be out of date.`,
		Example: `  kubectl cpjoin endpoints
  kubectl cpjoin endpoints --watch -o json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := checkOutputAndTimeout(printer.format, timeout); err != nil {
				return err
			}
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			first, cancel := context.WithTimeoutCause(ctx, timeout, timeoutError(timeout))
			defer cancel()
			client, _, err := env.connect(first)
			if err != nil {
				return err
			}
			if err := printer.show(status.ListEndpoints(first, client)); err != nil || !printer.watch {
				return err
			}
			if err := status.FollowEndpoints(ctx, client, printer.show); !errors.Is(err, context.Canceled) {
				return err
			}
			return nil
		},
	}
	cmd.Flags().BoolVarP(&printer.watch, "watch", "w", false,
		"Keep running, and print the list again whenever it changes")
	cmd.Flags().StringVarP(&printer.format, "output", "o", "", "Print the result as json or yaml")
	cmd.Flags().DurationVar(&timeout, "timeout", statusTimeout, "How long to wait for the first list")
	addIdleChangeFlags(cmd.Flags())
	return cmd
}

// endpointsPrinter prints only what has changed.
type endpointsPrinter struct {
	streams genericiooptions.IOStreams
	format  string
	watch   bool

	printed []status.Endpoint
	warned  []string
	// reached means that the cluster has answered once, and undenied is the last time that it did not refuse us.
	reached  bool
	undenied time.Time
}

func (p *endpointsPrinter) show(endpoints status.Endpoints, err error) error {
	warnings := endpoints.Warnings
	answered := err == nil || errors.Is(err, status.ErrNoEndpoints)
	p.reached = p.reached || answered
	if answered || retry.Transient(err) {
		p.undenied = time.Now()
	}
	// An API server that has just started may deny what it will allow, so even a denial is waited out for a while.
	waitOut := p.watch && p.reached && time.Since(p.undenied) < retry.Patience
	if err != nil && waitOut {
		warnings = append(warnings, "keeping the last list: "+err.Error())
	}
	for _, warning := range warnings {
		if !slices.Contains(p.warned, warning) {
			fmt.Fprintln(p.streams.ErrOut, "warning:", warning)
		}
	}
	p.warned = warnings
	if err == nil && !slices.Equal(endpoints.Ready, p.printed) {
		p.printed = endpoints.Ready
		return p.print()
	}
	if waitOut {
		return nil
	}
	return err
}

// print prints the list in one write, so that a reader never sees part of it.
func (p *endpointsPrinter) print() (err error) {
	var text strings.Builder
	document := endpointsDocument{headerOf("Endpoints"), p.printed}
	switch {
	case p.format == "":
		for _, endpoint := range p.printed {
			fmt.Fprintln(&text, endpoint.Address)
		}
	case p.watch && p.format == "json":
		err = json.NewEncoder(&text).Encode(document)
	default:
		err = printDocument(&text, p.format, document)
	}
	if err != nil {
		return err
	}
	if p.watch {
		text.WriteString(map[string]string{"": "\n", "yaml": "---\n"}[p.format])
	}
	_, err = io.WriteString(p.streams.Out, text.String())
	return err
}
