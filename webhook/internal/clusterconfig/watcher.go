// Package clusterconfig keeps kubeadm's ClusterConfiguration at hand, so that no review waits for the API.
package clusterconfig

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"github.com/cpjoin/cpjoin/pkg/admission"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/webhook/internal/report"
)

const interval = 5 * time.Second

// Watcher keeps track of kubeadm's ClusterConfiguration.
// It polls, because an informer would go on serving a ConfigMap that it can no longer read.
type Watcher struct {
	client  kubernetes.Interface
	current atomic.Pointer[admission.Cluster]
	changed chan struct{}
	problem string
}

// NewWatcher returns a Watcher that knows nothing until it runs.
func NewWatcher(client kubernetes.Interface) *Watcher {
	watcher := &Watcher{client: client, changed: make(chan struct{}, 1)}
	watcher.current.Store(&admission.Cluster{})
	return watcher
}

// Current returns the result of the last read: the zero Cluster if that failed.
func (w *Watcher) Current() admission.Cluster { return *w.current.Load() }

// Changed tells one receiver when Current has changed.
func (w *Watcher) Changed() <-chan struct{} { return w.changed }

// Run reads until ctx ends.
func (w *Watcher) Run(ctx context.Context) { wait.UntilWithContext(ctx, w.refresh, interval) }

func (w *Watcher) refresh(ctx context.Context) {
	cluster, err := w.read(ctx)
	if ctx.Err() != nil {
		return
	}
	if err == nil {
		report.ClusterConfigReadable.Set(1)
		w.problem = ""
	} else {
		report.ClusterConfigReadable.Set(0)
		if w.problem != err.Error() {
			w.problem = err.Error()
			slog.Warn("Cannot read kube-system/kubeadm-config, so no CRI-socket annotation is removed", "err", err)
		}
	}
	if *w.current.Swap(&cluster) != cluster {
		select {
		case w.changed <- struct{}{}:
		default:
		}
	}
}

func (w *Watcher) read(ctx context.Context) (admission.Cluster, error) {
	ctx, cancel := context.WithTimeout(ctx, interval)
	defer cancel()
	configMap, err := w.client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, kubeadm.ConfigMapName,
		metav1.GetOptions{})
	if err != nil {
		return admission.Cluster{}, err
	}
	config, err := kubeadm.ParseClusterConfiguration(configMap.Data[kubeadm.ClusterConfigKey])
	if err != nil {
		return admission.Cluster{}, err
	}
	return admission.NewCluster(config.KubernetesVersion, config.FeatureGates)
}
