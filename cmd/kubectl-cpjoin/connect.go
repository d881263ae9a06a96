package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/outage"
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
	if err := makeContact(ctx, client, config); err != nil {
		return nil, nil, fmt.Errorf("cannot use the cluster at %s: %w", config.Host, err)
	}
	e.connected = config
	return client, config, nil
}

// makeContact also asks about etcd, without which an API server still tells its version, and then answers nothing.
func makeContact(ctx context.Context, client kubernetes.Interface, config *rest.Config) error {
	trying, cancel := context.WithTimeout(ctx, firstContactTimeout)
	defer cancel()
	_, err := retry.Value(trying, func(ctx context.Context) ([]byte, error) {
		return client.Discovery().RESTClient().Get().AbsPath("/version").DoRaw(ctx)
	})
	if err != nil && !apierrors.IsForbidden(err) {
		if diagnosis := diagnose(ctx, config); diagnosis != nil {
			return diagnosis
		}
		return fmt.Errorf("%w; check --kubeconfig and --context", err)
	}
	var failure error
	_ = retry.Until(trying, func(ctx context.Context) error {
		if diagnosis := outage.Diagnose(ctx, config); diagnosis != nil && diagnosis.Etcd {
			failure = diagnosis
		} else if ctx.Err() == nil {
			failure = nil
		}
		return failure
	})
	return failure
}

// diagnose looks even if a --timeout has passed, but not after Ctrl-C.
func diagnose(ctx context.Context, config *rest.Config) *outage.Error {
	if errors.Is(ctx.Err(), context.Canceled) {
		return nil
	}
	return outage.Diagnose(context.WithoutCancel(ctx), config)
}

// explainOutages has each command that loses the API on its way say what can be told of that.
func explainOutages(env *environment, cmd *cobra.Command) {
	for _, child := range cmd.Commands() {
		explainOutages(env, child)
	}
	run := cmd.RunE
	if run == nil {
		return
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		err := run(cmd, args)
		if env.connected == nil || !unanswered(err) {
			return err
		}
		if diagnosis := diagnose(cmd.Context(), env.connected); diagnosis != nil {
			return fmt.Errorf("%w\nNow %w", err, diagnosis)
		}
		return err
	}
}

func unanswered(err error) bool {
	_, unsent := errors.AsType[*url.Error](err)
	return unsent || errors.Is(err, context.DeadlineExceeded) || apierrors.IsUnauthorized(err) ||
		apierrors.IsInternalError(err) || apierrors.IsTimeout(err) || apierrors.IsServiceUnavailable(err)
}

// helperNamespace returns the namespace for helper pods: --namespace, or else kube-system.
// It ignores the context's namespace, which is seldom one that allows privileged pods.
func (e *environment) helperNamespace() string {
	return cmp.Or(*e.kube.Namespace, metav1.NamespaceSystem)
}

// describeCluster names the server, and the context unless a flag overrides its server.
func (e *environment) describeCluster(config *rest.Config) string {
	raw, _ := e.kube.ToRawKubeConfigLoader().RawConfig() // it has been read once already
	if name := cmp.Or(*e.kube.Context, raw.CurrentContext); name != "" && *e.kube.APIServer+*e.kube.ClusterName == "" {
		return config.Host + ", context " + name
	}
	return config.Host
}
