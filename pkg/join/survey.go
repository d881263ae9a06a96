package join

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/cpjoin/cpjoin/pkg/await"
	"github.com/cpjoin/cpjoin/pkg/check"
)

// inspect looks inside the nodes. A finding never stops it: it goes on wherever it still can, so that
// the user sees everything at once.
func (j *job) inspect(ctx context.Context) error {
	peerEndpoint, known := j.peerEndpoint()
	if !known {
		return errors.New(
			"no other control-plane node has an API server whose address is known, from its annotation or its flags")
	}
	for _, c := range j.candidates {
		defer c.prefetchImages(ctx)()
	}
	err := j.Session.Show(ctx, "start helper pods and inspect the nodes", func(ctx context.Context) error {
		group, ctx := errgroup.WithContext(ctx)
		group.Go(func() error { return j.inspectOthers(ctx) })
		for _, p := range j.peers {
			group.Go(func() error { return j.inspectPeer(ctx, p) })
		}
		for _, c := range j.candidates {
			group.Go(func() error { return c.inspect(ctx, peerEndpoint) })
		}
		return group.Wait()
	})
	if err != nil {
		return err
	}
	j.Report(check.EndpointProblems(j.State, j.machines()...), check.UnresolvedEndpoint(j.State, j.machines()))
	ready := j.withUsableAddress(peerEndpoint.Addr())
	if len(j.reachedPeers()) == 0 {
		return nil
	}
	what := "compare with the control plane, check etcd and pull images"
	return j.Session.Show(ctx, what, func(ctx context.Context) error {
		return j.compare(ctx, ready)
	})
}

func (j *job) compare(ctx context.Context, ready []*candidate) error {
	tasks := []func(context.Context) error{j.inspectEtcd, j.checkEncryption}
	for _, c := range ready {
		tasks = append(tasks, c.checkNetwork, c.designLocalKubelet, c.design)
	}
	if err := await.All(ctx, tasks...); err != nil {
		return err
	}
	j.checkEtcdIdentities()
	j.allowForDatabase()
	return j.chooseBalancers(ctx)
}

// design works out everything that the node will get.
func (c *candidate) design(ctx context.Context) error {
	if err := c.designManifests(ctx); err != nil || c.planned == nil {
		return err
	}
	c.chooseSharedFiles()
	c.chooseEndpointPods()
	pods := c.allPods()
	err := await.All(ctx,
		func(ctx context.Context) error { return c.pullImages(ctx, pods) },
		func(ctx context.Context) error { return c.considerWorkloads(ctx, pods) },
		c.checkConflicts, c.designKubeletPatch, c.checkRightToBind,
		func(ctx context.Context) error { return c.chooseAndValidateFiles(ctx, pods) })
	c.endpointPods = slices.DeleteFunc(c.endpointPods, func(extra endpointPod) bool { return extra.dropped })
	return err
}
