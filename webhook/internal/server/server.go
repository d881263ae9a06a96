// Package server serves reviews and health checks over TLS, and metrics in plain HTTP.
package server

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	genericserver "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/apiserver/pkg/server/healthz"
	"k8s.io/component-base/metrics/legacyregistry"
)

// drainTimeout is longer than the API server waits for a webhook.
const drainTimeout = 10 * time.Second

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

	stop := make(chan struct{})
	// The API server speaks HTTP/1.1 to a Service, so HTTP/2 would only add buffers.
	secure := genericserver.SecureServingInfo{Listener: listener, Cert: options.Certificate, DisableHTTP2: true}
	drained, _, err := secure.Serve(closeConnectionsAfter(ctx, mux), drainTimeout, stop)
	if err != nil {
		close(stop)
		return err
	}
	metricsMux := http.NewServeMux()
	metricsMux.Handle("GET /metrics", legacyregistry.Handler())
	metrics := &http.Server{Handler: metricsMux, ReadHeaderTimeout: drainTimeout}
	metricsDrained, _, err := genericserver.RunServer(metrics, metricsListener, drainTimeout, stop)
	if err != nil {
		close(stop)
		return err
	}

	<-ctx.Done()
	slog.Info("Shutting down", "delay", options.ShutdownDelay.String())
	time.Sleep(options.ShutdownDelay)
	close(stop)
	<-drained
	<-metricsDrained
	return nil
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
