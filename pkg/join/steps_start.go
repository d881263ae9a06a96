package join

import (
	"context"
	"errors"
	"path"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cpjoin/cpjoin/pkg/apiport"
	"github.com/cpjoin/cpjoin/pkg/await"
	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/retry"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

var servingComponents = []string{kubeadm.APIServer, kubeadm.ControllerManager, kubeadm.Scheduler}

// startSteps returns the steps that start the components and move the kubelet to them.
// Each could cut our way to the node, so they share a guard whose timer runs until all is verified.
func (c *candidate) startSteps() []operation.Step {
	description := "start the API server, controller manager and scheduler"
	if c.kubeconfigsCanWait() {
		description += ", with new kubeconfigs"
	}
	steps := []operation.Step{{Node: c.Name, Description: description, Do: c.startComponents, Undo: c.stopComponents}}
	if len(c.endpointPods) > 0 {
		var names []string
		for _, extra := range c.endpointPods {
			names = append(names, path.Base(extra.file.Path))
		}
		steps = append(steps, operation.Step{
			Node:        c.Name,
			Description: "start what serves the endpoint: " + strings.Join(names, ", "),
			Do:          c.startEndpointPods,
		})
	}
	if c.job.release.KubeletUsesLocalAPIServer(c.config().FeatureGates) {
		steps = append(steps, operation.Step{
			Node: c.Name, Description: "point the kubelet at its own API server", Do: c.localKubelet.Apply,
			Effect: operation.Effect{Restarts: []string{"the kubelet"}},
		})
	}
	return append(steps,
		operation.Step{Node: c.Name, Description: "mark it as a control-plane node", Do: c.mark, Undo: c.unmark},
		operation.Step{Node: c.Name, Description: "verify its pods, its kubelet and etcd", Do: c.verify})
}

func (c *candidate) startComponents(ctx context.Context) error {
	if !c.config().StackedEtcd() || c.alreadyVotes() {
		if err := c.holdPreparation(ctx); err != nil {
			return err
		}
	}
	var paths []string
	var files []host.File
	for _, component := range servingComponents {
		file, err := staticpod.ManifestFile(kubeadm.ManifestPath(component), c.planned[component])
		if err != nil {
			return err
		}
		paths, files = append(paths, file.Path), append(files, file)
	}
	for _, extra := range c.endpointPods {
		paths = append(paths, extra.file.Path)
	}
	err := await.All(ctx, c.holdConnections,
		func(ctx context.Context) error { return c.localKubelet.Arm(ctx, paths...) })
	if err != nil {
		return err
	}
	if err := c.guards.start.Write(ctx, files[0]); err != nil {
		return err
	}
	var issuing errgroup.Group
	if c.kubeconfigsCanWait() {
		issuing.Go(func() error { return c.issue(ctx, []string{kubeconfigPhase}) })
	}
	// An undo must not run beside it.
	defer issuing.Wait() //nolint:errcheck // it matters only to the other two, below
	// Until the API server answers, those could only take processor time from it.
	err = c.guards.start.UnlessFired(ctx, func(ctx context.Context) error {
		return c.staticPod(kubeadm.APIServer).AwaitHealthyAfter(ctx, func() error {
			if err := issuing.Wait(); err != nil {
				return err
			}
			return c.guards.start.Write(ctx, files[1:]...)
		})
	})
	if err != nil {
		return err
	}
	return controlplane.StopSteering(ctx, c.Host)
}

// holdConnections keeps clients from the new API server until it is ready, since it denies everyone at first.
// They are not refused: the server joins the Service kubernetes a moment before the rules go.
func (c *candidate) holdConnections(ctx context.Context) error {
	// Its own probe would come back from outside, and be held too.
	if !c.Machine.Holds(c.identity.Endpoint.Addr()) {
		return nil
	}
	steering := controlplane.NewSteering(c.Machine, c.planned[kubeadm.APIServer], c.identity.Endpoint, nil,
		c.Machine.Kubectl)
	steering.Mode = apiport.Hold
	err := steering.Start(ctx, c.Host)
	// A node with neither nft nor iptables starts its server as kubeadm would.
	if _, refused := errors.AsType[*host.ExitError](err); refused {
		return nil
	}
	return err
}

func (c *candidate) stopComponents(ctx context.Context) error {
	if err := c.guards.start.Restore(ctx); err != nil {
		return err
	}
	var failures error
	for _, component := range servingComponents {
		failures = errors.Join(failures, c.staticPod(component).AwaitGone(ctx))
	}
	return errors.Join(failures, controlplane.StopSteering(ctx, c.Host))
}

// startEndpointPods starts the static pods that serve the endpoint.
// It comes after the API server is ready, since the virtual address may then move here.
func (c *candidate) startEndpointPods(ctx context.Context) error {
	var files []host.File
	for _, extra := range c.endpointPods {
		files = append(files, extra.file)
	}
	if err := c.guards.start.Write(ctx, files...); err != nil {
		return err
	}
	return c.guards.start.UnlessFired(ctx, c.awaitEndpointPods)
}

func (c *candidate) awaitEndpointPods(ctx context.Context) error {
	return await.Each(ctx, 0, c.endpointPods, func(extra endpointPod, ctx context.Context) error {
		return controlplane.StaticPod{Client: c.job.Session.Client, Host: c.Host, Manifest: extra.pod}.AwaitHealthy(ctx)
	})
}

func (c *candidate) verify(ctx context.Context) error {
	if err := c.guards.start.UnlessFired(ctx, c.awaitAllHealthy); err != nil {
		return err
	}
	return c.guards.start.Hold(ctx)
}

func (c *candidate) awaitAllHealthy(ctx context.Context) error {
	group, checking := errgroup.WithContext(ctx)
	for _, component := range c.config().Components() {
		pod := c.staticPod(component)
		group.Go(func() error { return pod.AwaitHealthy(checking) })
		group.Go(func() error { return pod.AwaitAnnotated(checking) })
	}
	group.Go(func() error { return c.localKubelet.Verify(checking) })
	if c.job.ControlPlane.Etcd != nil {
		group.Go(func() error { return retry.For(checking, time.Minute, c.votesInHealthyEtcd) })
	}
	return group.Wait()
}

func (c *candidate) votesInHealthyEtcd(ctx context.Context) error {
	status, err := c.job.ControlPlane.Etcd.Status(ctx)
	if err != nil {
		return err
	}
	if member, found := status.ByPeerURL(c.etcdPeerURL()); !found || member.Learner {
		return retry.Permanent(errors.New("it is no longer a voting etcd member"))
	}
	return status.Healthy()
}
