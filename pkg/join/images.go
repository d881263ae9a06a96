package join

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/await"
	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/host"
)

func imagesOf(pods []*corev1.Pod) []string {
	var images []string
	for _, pod := range pods {
		for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			images = append(images, container.Image)
		}
	}
	return images
}

// prefetchImages pulls a peer's images while the helper pods start, since they are nearly always the
// node's too. It reports nothing: pullImages tries again whatever is needed and still missing.
func (c *candidate) prefetchImages(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	c.prefetched = await.OnceValue(func() []string {
		if len(check.CannotEnter(c.Name, c.Node)) > 0 {
			return nil
		}
		images := imagesOf(slices.Collect(maps.Values(c.job.peers[0].Pods)))
		failures, err := c.job.Session.Hosts.PullImages(ctx, c.Object, images)
		return slices.DeleteFunc(images, func(image string) bool {
			_, failed := failures[image]
			return failed || err != nil
		})
	})
	go c.prefetched()
	return func() {
		cancel()
		c.prefetched()
	}
}

func (c *candidate) pullImages(ctx context.Context, pods []*corev1.Pod) error {
	present := c.prefetched()
	missing := slices.DeleteFunc(imagesOf(pods), func(image string) bool { return slices.Contains(present, image) })
	failures, err := c.job.Session.Hosts.PullImages(ctx, c.Object, missing)
	var refusal *host.StartError
	if errors.As(err, &refusal) {
		c.job.Report(check.Images.Block(c.Name,
			"the cluster refused the pod that pulls the control plane's images: "+refusal.Detail,
			fmt.Sprintf("allow that pod, or pull the images yourself and pass --ignore-checks=%s", check.Images)))
		return nil
	}
	c.job.Report(check.PullFailures(c.Name, failures))
	return err
}
