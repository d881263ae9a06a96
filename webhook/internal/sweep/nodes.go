package sweep

import (
	"context"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/cpjoin/cpjoin/pkg/admission"
	"github.com/cpjoin/cpjoin/webhook/internal/report"
)

// verifiers is how many nodes are looked at together.
const verifiers = 4

type nodeSweep struct {
	*Sweeper
	store    cache.Store
	left     outstanding
	toVerify queue
}

func (s *Sweeper) sweepNodes(ctx context.Context) {
	keys := newQueue()
	store, informer := newNodeInformer(s.metadata.Resource(nodesResource), keys)
	sweep := nodeSweep{Sweeper: s, store: store, left: outstanding{}, toVerify: newQueue()}

	var workers sync.WaitGroup
	defer workers.Wait()
	workers.Go(func() { informer.RunWithContext(ctx) })
	workers.Go(func() { keys.work(ctx, callTimeout, sweep.handle) })
	verifier := &verifier{Sweeper: s}
	if s.verifies() {
		verifier.deleteLeftovers(ctx)
	}
	for range verifiers {
		workers.Go(func() { sweep.toVerify.work(ctx, verifyTimeout+callTimeout, verifier.handle) })
	}

	// A kubelet's upgrade does not show in metadata, hence the ticker.
	ticker := time.NewTicker(s.Interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-s.Cluster.Changed():
		}
		for _, name := range store.ListKeys() {
			keys.Add(name)
		}
	}
}

func (s nodeSweep) handle(ctx context.Context, name string) error {
	object, exists, err := s.store.GetByKey(name)
	if err != nil || !exists {
		s.left.set(name, "")
		return err
	}
	node, cluster := object.(metav1.Object), s.Cluster.Current()
	decision := s.Policy.MutateNode(cluster, admission.Node{}, admission.Node{Annotations: node.GetAnnotations()})

	wantsProof := func() bool {
		return decision.Reason == admission.CRISocketKept && s.Policy.Removal == admission.RemoveVerified
	}
	if wantsProof() && cluster.VersionCanProve() {
		whole, err := s.client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		node = whole
		decision = s.Policy.MutateNode(cluster, admission.Node{},
			admission.Node{Annotations: whole.Annotations, KubeletVersion: whole.Status.NodeInfo.KubeletVersion})
	}
	if wantsProof() && cluster.FileCanProve() && s.verifies() {
		s.toVerify.Add(name)
	}

	if decision.Action != admission.Remove {
		if s.left.set(name, decision.Reason) {
			s.Reporter.Report(report.Sweep, report.Node(name), decision)
		}
		return nil
	}
	if err := s.patchNode(ctx, node, decision); err != nil {
		return err
	}
	s.Reporter.Report(report.Sweep, report.Node(name), decision)
	return nil
}

func (s *Sweeper) verifies() bool { return s.VerifyNodes && s.Policy.Mode != admission.Audit }

func (s *Sweeper) patchNode(ctx context.Context, node metav1.Object, decision admission.Decision) error {
	patch, err := annotationPatch(node, decision)
	if err != nil {
		return err
	}
	_, err = s.metadata.Resource(nodesResource).Patch(ctx, node.GetName(), types.MergePatchType, patch,
		metav1.PatchOptions{})
	return err
}
