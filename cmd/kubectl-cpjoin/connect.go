package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

// A wrong kubeconfig should fail soon. Only a cluster that has answered once is waited for.
const firstContactTimeout = 10 * time.Second

func (e *environment) connect(ctx context.Context) (kubernetes.Interface, *rest.Config, error) {
	// client-go logs each stream that a restart cuts. We retry those, and report what matters.
	klog.SetLogger(logr.Discard())
	// These are client-go's only settings for closing a connection that has gone silent; its default is 45 s.
	for _, name := range []string{"HTTP2_READ_IDLE_TIMEOUT_SECONDS", "HTTP2_PING_TIMEOUT_SECONDS"} {
		if err := os.Setenv(name, cmp.Or(os.Getenv(name), "5")); err != nil {
			return nil, nil, err
		}
	}
	if raw, err := e.kube.ToRawKubeConfigLoader().RawConfig(); err == nil && len(raw.Clusters) == 0 &&
		*e.kube.APIServer == "" && os.Getenv("KUBERNETES_SERVICE_HOST") == "" {
		return nil, nil, errors.New("no kubeconfig names a cluster; pass --kubeconfig, or set KUBECONFIG")
	}
	config, err := e.kube.ToRESTConfig()
	if err != nil {
		return nil, nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	config = rest.CopyConfig(config)
	// Exec sends none by default, and audit logs should show whose commands these are.
	config.UserAgent = rest.DefaultKubernetesUserAgent()
	config.QPS, config.Burst, config.WarningHandler = operation.QPS, operation.Burst, rest.NoWarnings{}
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, firstContactTimeout)
	defer cancel()
	_, err = retry.Value(ctx, func(ctx context.Context) ([]byte, error) {
		return client.Discovery().RESTClient().Get().AbsPath("/version").DoRaw(ctx)
	})
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, nil, fmt.Errorf("cannot use the cluster at %s; check --kubeconfig and --context: %w",
			config.Host, err)
	}
	return client, config, nil
}

// helperNamespace returns the namespace for helper pods: --namespace, or else kube-system.
// It ignores the context's namespace, which is seldom one that allows privileged pods.
func (e *environment) helperNamespace() string {
	return cmp.Or(*e.kube.Namespace, metav1.NamespaceSystem)
}
