// Package sweep applies the rules to the Nodes and pods that already exist, since admission sees only writes.
package sweep

import (
	"context"
	"encoding/json"
	"log/slog"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/cpjoin/cpjoin/pkg/admission"
	"github.com/cpjoin/cpjoin/webhook/internal/clusterconfig"
	"github.com/cpjoin/cpjoin/webhook/internal/report"
)

// Options configures a Sweeper.
type Options struct {
	// Name and Namespace are the Lease's. Pod is this replica's own name.
	Name, Namespace, Pod string
	Policy               admission.Policy
	VerifyNodes          bool
	Interval             time.Duration
	Cluster              *clusterconfig.Watcher
	Reporter             report.Reporter
}

// Sweeper sweeps while its replica is the leader.
type Sweeper struct {
	Options
	client   kubernetes.Interface
	metadata metadata.Interface
	lock     resourcelock.Interface
}

// New returns a Sweeper.
// It gives the sweep and its Lease clients of their own, so that a long sweep uses up nobody's rate limit.
func New(config *rest.Config, options Options) (*Sweeper, error) {
	sweeper := &Sweeper{Options: options}
	var err error
	sweeper.client, err = kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	sweeper.metadata, err = metadata.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	sweeper.lock, err = resourcelock.NewFromKubeconfig(resourcelock.LeasesResourceLock, options.Namespace, options.Name,
		resourcelock.ResourceLockConfig{Identity: options.Pod}, config, renewDeadline)
	return sweeper, err
}

const (
	leaseDuration = 30 * time.Second
	renewDeadline = 20 * time.Second
	retryPeriod   = 3 * time.Second
)

// Run stands for election until ctx ends. A lost Lease stops the sweep but not the process: control
// planes restart, and admission must go on. Every write is conditional, so two leaders do no harm.
func (s *Sweeper) Run(ctx context.Context) {
	var oneTerm sync.Mutex
	for ctx.Err() == nil {
		leaderelection.RunOrDie(ctx, leaderelection.LeaderElectionConfig{
			Lock: s.lock, LeaseDuration: leaseDuration, RenewDeadline: renewDeadline, RetryPeriod: retryPeriod,
			ReleaseOnCancel: true,
			Callbacks: leaderelection.LeaderCallbacks{
				OnStartedLeading: func(ctx context.Context) {
					oneTerm.Lock()
					defer oneTerm.Unlock()
					s.lead(ctx)
				},
				OnStoppedLeading: func() {},
			},
		})
	}
}

func (s *Sweeper) lead(ctx context.Context) {
	slog.Info("Sweeping")
	report.Leader.Set(1)
	defer report.Leader.Set(0)
	defer report.Outstanding.Reset()

	var sweeps sync.WaitGroup
	sweeps.Go(func() { s.sweepPods(ctx) })
	sweeps.Go(func() { s.sweepNodes(ctx) })
	sweeps.Wait()
}

// annotationPatch is a merge patch that applies only to the version of the object that was judged.
func annotationPatch(judged metav1.Object, decision admission.Decision) ([]byte, error) {
	var patch struct {
		Metadata struct {
			ResourceVersion string             `json:"resourceVersion"`
			Annotations     map[string]*string `json:"annotations"`
		} `json:"metadata"`
	}
	patch.Metadata.ResourceVersion = judged.GetResourceVersion()
	patch.Metadata.Annotations = map[string]*string{decision.Key: nil}
	if decision.Action == admission.Set {
		patch.Metadata.Annotations[decision.Key] = &decision.Value
	}
	return json.Marshal(patch)
}
