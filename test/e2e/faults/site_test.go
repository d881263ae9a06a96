//go:build e2e && linux

package faults

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/test/harness"
	"github.com/cpjoin/cpjoin/test/lab"
)

// site is a cluster under watch.
type site struct {
	*harness.Rig
	link    *link
	witness *witness
	// members are the nodes that should be in the control plane once the command in hand has succeeded.
	members []int
	// mirror serves the next release, if the nodes have its images.
	mirror string
}

func newSite(t *testing.T, options lab.Options) *site {
	t.Helper()
	s := &site{Rig: harness.Up(t, options)}
	s.DiagnoseOnFailure(t)
	s.members, s.link = s.Nodes()[:s.ControlPlanes()], newLink(t, s.Rig)
	if len(options.Images) > 0 {
		s.mirror = s.Mirror(t, options.Images...)
	}
	return s
}

func (s *site) start(t *testing.T, args []string) *run {
	t.Helper()
	return start(t, s.PluginCommand(t, slices.Concat(args, []string{"--verbose", "--server", s.link.url})...))
}

// awaitBack waits for what an admin would, after a reboot: the kubelet answers, and whatever it should run is healthy.
func (s *site) awaitBack(t *testing.T, node int) {
	t.Helper()
	harness.Eventually(t, func() error {
		_, err := s.Node(node).Run(t.Context(), "sh", "-ec", `
			[ ! -e /etc/kubernetes/manifests/kube-apiserver.yaml ] || curl -fsk --max-time 3 https://127.0.0.1:6443/readyz`)
		if err != nil {
			return err
		}
		return s.kubeletAnswers(t.Context(), node)
	})
}

func (s *site) kubeletAnswers(ctx context.Context, node int) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	if err := s.Client().CoreV1().RESTClient().Get().AbsPath("/api/v1/nodes", s.Node(node).Name, "proxy/healthz").Do(
		ctx).Error(); err != nil {
		return fmt.Errorf("n%d's kubelet: %w", node, err)
	}
	return nil
}

// expectSound holds after every case.
func (s *site) expectSound(t *testing.T, writtenBefore int) {
	t.Helper()
	var names []string
	for _, node := range s.Nodes() {
		s.awaitBack(t, node)
		want := "0"
		if slices.Contains(s.members, node) {
			names, want = append(names, s.Node(node).Name), "4"
		}
		if got := s.Shell(t, node, "ls -A /etc/kubernetes/manifests | grep -vc kubelet-keep || true"); got != want {
			t.Errorf("n%d has %s files among its manifests, want %s", node, got, want)
		}
	}
	s.ExpectVoters(t, 1, names...)
	s.witness.expectNothingLost(t, s.members, writtenBefore)
	s.ExpectNoLeftovers(t, s.Nodes()...)
	nodes, err := s.Client().CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})
	harness.Must(t, err)
	for _, node := range nodes.Items {
		if node.Spec.Unschedulable {
			t.Errorf("%s is cordoned", node.Name)
		}
		if _, labelled := node.Labels[kubeadm.ControlPlaneRole]; labelled != slices.Contains(names, node.Name) {
			t.Errorf("%s has the labels %v, and the control plane is %v", node.Name, node.Labels, names)
		}
	}
}

func (s *site) makeLeader(t *testing.T, node int, members ...int) {
	t.Helper()
	client := s.Etcd(t, node)
	status, err := client.Status(t.Context(), client.Endpoints()[0])
	harness.Must(t, err)
	_, err = s.Etcd(t, s.EtcdLeader(t, members...)).MoveLeader(t.Context(), status.Header.MemberId)
	harness.Must(t, err)
}
