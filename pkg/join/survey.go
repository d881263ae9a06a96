package join

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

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
	err := j.Session.Show("start helper pods and inspect the nodes", func() error {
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
	return j.Session.Show("compare with the peers, check etcd and pull images", func() error {
		return j.compare(ctx, ready)
	})
}

func (j *job) compare(ctx context.Context, ready []*candidate) error {
	group, comparing := errgroup.WithContext(ctx)
	group.Go(func() error { return j.inspectEtcd(comparing) })
	group.Go(func() error { return j.checkEncryption(comparing) })
	for _, c := range ready {
		group.Go(func() error { return c.checkNetwork(comparing) })
		group.Go(func() error { return c.designLocalKubelet(comparing) })
		group.Go(func() error { return c.design(comparing) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	j.checkEtcdIdentities()
	return j.chooseBalancers(ctx)
}

// design works out everything that the node will get.
func (c *candidate) design(ctx context.Context) error {
	if err := c.designManifests(ctx); err != nil || c.planned == nil {
		return err
	}
	c.chooseSharedFiles()
	c.chooseEndpointPods()
	group, ctx := errgroup.WithContext(ctx)
	pods := c.allPods()
	group.Go(func() error { return c.pullImages(ctx, pods) })
	group.Go(func() error { return c.considerWorkloads(ctx, pods) })
	group.Go(func() error { return c.checkConflicts(ctx) })
	group.Go(func() error { return c.designKubeletPatch(ctx) })
	group.Go(func() error { return c.checkRightToBind(ctx) })
	group.Go(func() error { return c.chooseAndValidateFiles(ctx, pods) })
	err := group.Wait()
	c.endpointPods = slices.DeleteFunc(c.endpointPods, func(extra endpointPod) bool { return extra.dropped })
	return err
}
