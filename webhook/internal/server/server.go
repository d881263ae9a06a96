// Package server serves reviews and health checks over TLS, and metrics in plain HTTP.
//
// It takes its TLS configuration, certificate reload and health endpoints from k8s.io/apiserver, but
// leaves out that module's pkg/server, whose CEL, gRPC and etcd client cost 18 MB of resident memory.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/apiserver/pkg/server/healthz"
	"k8s.io/component-base/metrics/legacyregistry"
)

const (
	// drainTimeout bounds the wait for reviews in flight at shutdown.
	// It is longer than the chart lets the API server wait for an answer.
	drainTimeout = 10 * time.Second
	// requestTimeout is the longest that any API server waits for one.
	requestTimeout = 30 * time.Second
	// idleTimeout is how long an idle connection is kept.
	// It outlasts the API server's 90 s, so that it never sends on a connection that we are closing.
	idleTimeout = 2 * time.Minute
)

// Options configures Run.
type Options struct {
	Address, MetricsAddress string
	Certificate             dynamiccertificates.CertKeyContentProvider
	Ready                   []healthz.HealthChecker
	ShutdownDelay           time.Duration
}

// Run serves until ctx ends, then for ShutdownDelay more, and returns when the last review is answered.
func Run(ctx context.Context, options Options, reviews http.Handler) error {
	listener, err := net.Listen("tcp", options.Address)
	if err != nil {
		return fmt.Errorf("listening for reviews: %w", err)
	}
	defer listener.Close()
	metricsListener, err := net.Listen("tcp", options.MetricsAddress)
	if err != nil {
		return fmt.Errorf("listening for metrics: %w", err)
	}
	defer metricsListener.Close()
	return serve(ctx, options, reviews, listener, metricsListener)
}

func serve(ctx context.Context, options Options, reviews http.Handler, listener, metricsListener net.Listener) error {
	mux := http.NewServeMux()
	mux.Handle("/", reviews)
	healthz.InstallLivezHandler(mux, healthz.PingHealthz)
	healthz.InstallReadyzHandler(mux, append(options.Ready, healthz.NewShutdownHealthz(ctx.Done()))...)
	metricsMux := http.NewServeMux()
	metricsMux.Handle("GET /metrics", legacyregistry.Handler())

	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	config, err := tlsConfig(serving, options.Certificate)
	if err != nil {
		return fmt.Errorf("loading the serving certificate: %w", err)
	}
	secure, plain := newServer(closeConnectionsAfter(ctx, mux)), newServer(metricsMux)
	failed := make(chan error, 2)
	go func() { failed <- secure.Serve(tls.NewListener(listener, config)) }()
	go func() { failed <- plain.Serve(metricsListener) }()
	slog.Info("Serving", "address", listener.Addr().String(), "metrics", metricsListener.Addr().String())

	select {
	case err = <-failed:
	case <-ctx.Done():
		slog.Info("Shutting down", "delay", options.ShutdownDelay.String())
		time.Sleep(options.ShutdownDelay)
	}
	draining, cancel := context.WithTimeout(serving, drainTimeout)
	defer cancel()
	return errors.Join(err, secure.Shutdown(draining), plain.Close())
}

// tlsConfig returns a TLS configuration that follows the provider's certificate until ctx ends.
func tlsConfig(ctx context.Context, provider dynamiccertificates.CertKeyContentProvider) (*tls.Config, error) {
	// The API server speaks HTTP/1.1 to a Service, so HTTP/2 would only add buffers.
	base := &tls.Config{MinVersion: tls.VersionTLS12, NextProtos: []string{"http/1.1"}}
	controller := dynamiccertificates.NewDynamicServingCertificateController(base, nil, provider, nil, nil)
	provider.AddListener(controller)
	if err := controller.RunOnce(); err != nil {
		return nil, err
	}
	go controller.Run(1, ctx.Done())
	if files, watches := provider.(dynamiccertificates.ControllerRunner); watches {
		go files.Run(ctx, 1)
	}
	return &tls.Config{GetConfigForClient: controller.GetConfigForClient}, nil
}

func newServer(handler http.Handler) *http.Server {
	return &http.Server{
		Handler:      handler,
		ReadTimeout:  requestTimeout,
		WriteTimeout: requestTimeout,
		IdleTimeout:  idleTimeout,
		ErrorLog:     slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn),
	}
}

// closeConnectionsAfter moves clients to another replica during the shutdown delay. The API server
// does not retry a review that it sent just as an idle connection was being closed.
func closeConnectionsAfter(ctx context.Context, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if ctx.Err() != nil {
			w.Header().Set("Connection", "close")
		}
		next.ServeHTTP(w, r)
	})
}
