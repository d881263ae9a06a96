package migrate

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/await"
	"github.com/cpjoin/cpjoin/pkg/change"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

// The names of a migration's guards on the node. Later releases find an interrupted migration by them.
const (
	guardPrefix  = "migrate-"
	kubeletGuard = guardPrefix + "kubelet"
)

var guardNames = []string{kubeletGuard, guardPrefix + kubeadm.Etcd, guardPrefix + kubeadm.APIServer}

const mirrorTimeout = 2 * time.Minute

// newChange writes the edits that change something, provided that all their files are still as they were found.
func (n *node) newChange(guardName string, edits ...edit) *change.Change {
	c := n.job.NewChange(n.Node, guardName)
	for _, e := range edits {
		c.Expect[e.name] = []byte(e.before)
		if e.changes() {
			c.Write = append(c.Write, host.NewFile(e.name, []byte(e.after), 0o644))
		}
	}
	c.OnState = func(ctx context.Context, state change.State) error {
		if state != change.Kept {
			return nil
		}
		return n.forget(ctx)
	}
	return c
}

// changeSteps notes the node in the journal for as long as its guard may be armed.
func (n *node) changeSteps(c *change.Change, apply, what string) []operation.Step {
	steps := c.Steps(apply, "keep "+what+", and delete the backups")
	steps[0] = n.job.journal.Open(steps[0], &record{})
	steps[0].Forget = n.forget // an earlier run's guard has been settled
	return steps
}

func (n *node) forget(ctx context.Context) error {
	return n.job.journal.Forget(ctx, n.Name)
}

// designKubeletChange plans the edits of the kubelet's files, or returns nil if there are none.
// It restarts the kubelet unless only the instance file changes, which kubeadm reads and the kubelet does not.
func (n *node) designKubeletChange() *change.Change {
	if !slices.ContainsFunc(n.socket.files, edit.changes) {
		return nil
	}
	c := n.newChange(kubeletGuard, n.socket.files...)
	if slices.ContainsFunc(c.Write, func(file host.File) bool { return file.Path != kubeadm.KubeletInstanceConfig }) {
		c.Kubelet, c.Effect = &change.Kubelet{}, n.keepsItsSocket
	}
	return c
}

func (n *node) keepsItsSocket(ctx context.Context) error {
	settings, err := cluster.ReadKubeletSettings(ctx, n.job.Session.Client, n.Name)
	if now := settings.ContainerRuntimeEndpoint; err == nil && !sameSocket(now, n.kubelet.socket) {
		return fmt.Errorf(
			"the restarted kubelet uses %s instead of %s; remove what sets that from its unit or drop-ins",
			now, n.kubelet.socket)
	}
	return err
}

// designRepairChange plans one window that swaps the repaired manifests. A running kubelet would stop etcd, and then
// wait a minute to start it again, for an answer from the API server that needs that etcd.
func (n *node) designRepairChange() *change.Change {
	var edits []edit
	for _, r := range n.repairs {
		edits = append(edits, r.manifest)
	}
	c := n.newChange(guardPrefix+n.repairs[0].component, edits...)
	c.After, c.Kubelet, c.Effect = n.kubeletChange, &change.Kubelet{}, n.showsAnnotations
	c.Pods = &change.Pods{
		Before: n.repaired, After: n.repaired, Endpoint: n.apiEndpoint(), ControlPlane: &n.job.ControlPlane,
		Restart: slices.DeleteFunc(n.job.State.Config.Components(), func(component string) bool {
			return component == kubeadm.Etcd && !n.repairsEtcd()
		}),
	}
	return c
}

func (n *node) repairsEtcd() bool {
	return slices.ContainsFunc(n.repairs, func(r repair) bool { return r.component == kubeadm.Etcd })
}

func (n *node) repairSteps() []operation.Step {
	var components []string
	for _, r := range n.repairs {
		components = append(components, r.component)
	}
	repaired := strings.Join(components, " and ")
	apply := fmt.Sprintf("repair the endpoint annotation of %s, and restart %s",
		repaired, n.repairChange.Restarted())
	return n.changeSteps(n.repairChange, apply, "the manifest of "+repaired)
}

// apiEndpoint returns the address of the node's API server.
// It goes by the flags first, since an annotation that is left as it is may be wrong.
func (n *node) apiEndpoint() netip.AddrPort {
	endpoint, err := kubeadm.ParseAPIEndpoint(
		kubeadm.JudgeEndpoint(kubeadm.APIServer, n.repaired[kubeadm.APIServer]).Want)
	if err != nil {
		endpoint, _ = n.APIEndpoint()
	}
	return endpoint
}

// showsAnnotations waits for the mirror pods, which are what kubeadm reads.
func (n *node) showsAnnotations(ctx context.Context) error {
	limit := retry.Stretch(ctx, mirrorTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("gave up after %s", limit))
	defer cancel()
	for _, r := range n.repairs {
		name, key := kubeadm.MirrorPodName(r.component, n.Name), kubeadm.EndpointAnnotation(r.component)
		err := await.Pod(ctx, n.job.Session.Client, metav1.NamespaceSystem, name, func(pod *corev1.Pod) (bool, error) {
			return pod != nil && pod.Annotations[key] == n.repaired[r.component].Annotations[key], nil
		})
		if err != nil {
			return fmt.Errorf("waiting for %s to be annotated: %w", name, err)
		}
	}
	return nil
}
