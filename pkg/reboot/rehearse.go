package reboot

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/await"
	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/rehearse"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

// check reports what a rehearsal finds. What a script may be about to mend only warns: it is judged again afterwards.
func (n *node) check(ctx context.Context) error {
	findings, err := n.rehearse(ctx)
	for i, finding := range findings {
		if n.job.options.Script != nil && mendable(finding) {
			findings[i] = findings[i : i+1].AsWarnings()[0]
		}
	}
	return n.job.Note(findings, err)
}

// rehearse shows that the node would come back: its machine, its kubelet and its static pods. It changes nothing.
func (n *node) rehearse(ctx context.Context) (check.Findings, error) {
	client := n.job.Session.Client
	var machine, kubelet, pods, images check.Findings
	err := await.All(ctx,
		func(ctx context.Context) error {
			settings, err := cluster.ReadKubeletSettings(ctx, client, n.Name)
			machine = n.boot.judge(n.Name, settings.FailSwapOn)
			return err
		},
		func(ctx context.Context) (err error) {
			start := rehearse.Kubelet{Client: client, Host: n.Host, Node: n.Object, Drained: n.drains()}
			kubelet, err = start.Check(ctx)
			return err
		},
		func(ctx context.Context) (err error) {
			start := rehearse.StaticPods{Host: n.Host, Current: n.Manifests, Next: n.Manifests}
			if n.RunsAPIServer() && n.job.ControlPlane.Etcd != nil {
				start.Etcd = &n.job.ControlPlane.EtcdStatus
			}
			pods, err = start.Check(ctx)
			return err
		},
		func(ctx context.Context) (err error) {
			images, err = n.checkImages(ctx)
			return err
		})
	return slices.Concat(machine, kubelet, pods, images, check.RestartChangesMinor(n.Machine, n.KubeletVersion())), err
}

// checkImages sees that the static pods' images are still there: a container outlives the removal of its image.
func (n *node) checkImages(ctx context.Context) (check.Findings, error) {
	var images []string
	for _, pod := range staticpod.In(n.Files) {
		for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			images = append(images, container.Image)
		}
	}
	if len(images) == 0 {
		return nil, nil
	}
	failures, err := n.job.Session.Hosts.PullImages(ctx, n.Object, slices.Compact(slices.Sorted(slices.Values(images))))
	return check.PullFailures(n.Name, failures), err
}

// rehearseAgain looks at the node anew, once a script has changed it, and fails unless it would still come back.
func (n *node) rehearseAgain(ctx context.Context) (err error) {
	if n.Machine, err = cluster.InspectMachine(ctx, n.Host); err != nil {
		return err
	}
	if err := errors.Join(n.refresh(ctx), n.readManifests(ctx)); err != nil {
		return err
	}
	if n.boot, err = n.inspectBoot(ctx); err != nil {
		return err
	}
	findings, err := n.rehearse(ctx)
	return errors.Join(err, n.job.Session.Waivers.Apply(findings).Err())
}

// endpointPods are the node's other static pods that serve the cluster's endpoint.
func (n *node) endpointPods() (pods []*corev1.Pod) {
	for _, pod := range staticpod.In(n.Files) {
		if staticpod.ServesEndpoint(pod) {
			pods = append(pods, pod)
		}
	}
	return pods
}
