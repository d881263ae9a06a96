package change

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/rehearse"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

// Check shows that all which the change stops would start again, on the new files and on the old. It changes nothing.
func (c *Change) Check(ctx context.Context) (check.Findings, error) {
	var checks []func(context.Context) (check.Findings, error)
	if c.Kubelet != nil {
		checks = append(checks, c.checkKubelet)
	}
	if c.Pods != nil {
		checks = append(checks, c.checkPods, c.checkImages, c.checkJudge)
	}
	if c.restarts(apiServer) {
		checks = append(checks, c.checkOutage)
	}
	found := make([]check.Findings, len(checks))
	group, checking := errgroup.WithContext(ctx)
	for i, run := range checks {
		group.Go(func() (err error) {
			found[i], err = run(checking)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, fmt.Errorf("rehearsing the restart on %s: %w", c.Node.Name, err)
	}
	c.checked = true
	return slices.Concat(found...), nil
}

// CheckAgain has the change checked anew just before it is made, since something else has changed the node.
func (c *Change) CheckAgain() { c.checked, c.After = false, nil }

// requireChecked runs Check if the verb has not, so that a blocking finding fails the step with the node untouched.
func (c *Change) requireChecked(ctx context.Context) error {
	if c.checked || c.Kubelet == nil && c.Pods == nil {
		return nil
	}
	findings, err := c.Check(ctx)
	return errors.Join(err, c.Session.Waivers.Apply(findings).Err())
}

// written returns the content that this change and the earlier ones give to files. That of a staged file is nil.
func (c *Change) written() map[string][]byte {
	files := map[string][]byte{}
	if c.After != nil {
		files = c.After.written()
	}
	for path := range c.Staged {
		files[path] = nil
	}
	for _, file := range c.Write {
		files[file.Path] = file.Data
	}
	return files
}

// kubeletBinary is the staged kubelet that will be the unit's by then, if any.
func (c *Change) kubeletBinary() string {
	switch {
	case c == nil:
		return ""
	case c.Kubelet != nil && c.Kubelet.Binary != "":
		return c.Kubelet.Binary
	}
	return c.After.kubeletBinary()
}

func (c *Change) checkKubelet(ctx context.Context) (check.Findings, error) {
	files := c.written()
	maps.DeleteFunc(files, func(_ string, content []byte) bool { return content == nil })
	old := rehearse.Kubelet{
		Client: c.Session.Client, Host: c.Node.Host, Node: c.Node.Object, Drained: c.Kubelet.Drained,
	}
	next := old
	next.Binary, next.Files, next.ServerComesLater = c.kubeletBinary(), files, c.Kubelet.ServerComesLater
	findings, err := next.Check(ctx)
	if c.Kubelet.Version == "" {
		findings = append(findings, check.RestartChangesMinor(c.Node.Machine, c.Node.KubeletVersion())...)
	}
	if err != nil || findings.Blocking() > 0 || !c.startsAnotherKubelet() || !c.oldKubeletIsInstalled() {
		return findings, err
	}
	wayBack, err := old.Check(ctx)
	c.oldKubeletFails = wayBack.Blocking() > 0
	for _, finding := range wayBack {
		if finding.Severity == check.Blocking {
			finding.Problem = "there would be no way back: on its present files, " + finding.Problem
			findings = append(findings, finding)
		}
	}
	return findings, err
}

// startsAnotherKubelet reports that a rehearsal of the new kubelet says too little of the old one.
func (c *Change) startsAnotherKubelet() bool {
	return c.After == nil && (c.Kubelet.Binary != "" || slices.ContainsFunc(c.paths(), func(path string) bool {
		return strings.HasPrefix(path, "/var/lib/kubelet/") ||
			path == kubeadm.KubeletKubeconfig && !c.Kubelet.ServerComesLater
	}))
}

// oldKubeletIsInstalled reports whether the kubelet that runs is still on disk.
// Once a package has replaced it, no restart can bring it back.
func (c *Change) oldKubeletIsInstalled() bool {
	if c.After != nil && c.After.Kubelet != nil {
		return true
	}
	return c.Node.Machine.KubeletVersion == "" || c.Node.Machine.KubeletVersion == c.Node.KubeletVersion()
}

// restarted returns the manifests of the components that restart, as they will be.
func (p *Pods) restarted() staticpod.Manifests {
	manifests := maps.Clone(p.After)
	maps.DeleteFunc(manifests, func(component string, _ *corev1.Pod) bool {
		return !slices.Contains(p.Restart, component)
	})
	return manifests
}

// manifestsOnDisk returns the node's manifests before the plan's first change.
func (c *Change) manifestsOnDisk() staticpod.Manifests {
	manifests := c.Pods.Before
	for earlier := c.After; earlier != nil; earlier = earlier.After {
		if earlier.Pods != nil {
			manifests = earlier.Pods.Before
		}
	}
	return manifests
}

func (c *Change) checkPods(ctx context.Context) (check.Findings, error) {
	pods := rehearse.StaticPods{
		Host: c.Node.Host, Current: c.manifestsOnDisk(), Next: c.Pods.restarted(), Files: c.written(),
	}
	var disruption check.Findings
	if around := c.Pods.ControlPlane; around != nil {
		if c.restarts(etcdMember) {
			disruption = check.WindowLosesQuorum(len(around.EtcdStatus.Voters()))
		}
		if around.Etcd != nil {
			pods.Etcd = &around.EtcdStatus
		}
	}
	findings, err := pods.Check(ctx)
	return append(findings, disruption...), err
}

// checkImages sees that the images which run now are still there: a container outlives the removal of its image.
// An undo needs them too. Bringing new images is the verb's business.
func (c *Change) checkImages(ctx context.Context) (check.Findings, error) {
	if c.After != nil && c.After.Pods != nil {
		return nil, nil
	}
	pods := slices.Clone(c.Pods.Readers)
	for _, component := range c.Pods.Restart {
		pods = append(pods, c.Pods.Before[component])
	}
	var images []string
	for _, manifest := range pods {
		for _, container := range manifest.Spec.Containers {
			images = append(images, container.Image)
		}
	}
	failures, err := c.Session.Hosts.PullImages(ctx, c.Node.Object,
		slices.Compact(slices.Sorted(slices.Values(images))))
	return check.PullFailures(c.Node.Name, failures), err
}

func (c *Change) kubectl() string { return cmp.Or(c.Pods.Kubectl, c.Node.Machine.Kubectl) }
