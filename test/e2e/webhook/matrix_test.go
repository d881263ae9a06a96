//go:build e2e && matrix && linux

package webhook

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/test/e2e/webhook/rig"
	"github.com/cpjoin/cpjoin/test/lab"
)

const (
	target  = "1.34.3"
	waivers = "--ignore-preflight-errors=" + lab.UpgradePreflightErrors
)

// TestMatrixUpgradeWithTheWebhookUp has the case that would hurt: the gate is on,
// yet the worker has no instance file, and its upgrade reads the annotation.
func TestMatrixUpgradeWithTheWebhookUp(t *testing.T) {
	s := suite{rig.Up(t)}
	n1, n2 := s.Node(1), s.Boot(t, 2)
	_, err := s.JoinWorker(t.Context(), 2)
	rig.Must(t, err)
	s.editClusterConfig(t, turnGateOn)
	s.Install(t, "criSocket.verifyNodes=true")
	s.AwaitMetric(t, 2, outstanding, `reason="CRISocketKept"`)

	rig.Must(t, n1.InstallVersion(t.Context(), target, "kubeadm"))
	rig.Must(t, n2.InstallVersion(t.Context(), target, "kubeadm"))
	run(t, n1, "kubeadm", "upgrade", "apply", "--yes", "v"+target, waivers)
	s.awaitEvent(t, "involvedObject.name=n2,reason=NodeNotVerified", "did not start")
	s.AwaitMetric(t, 1, outstanding, `reason="CRISocketKept"`)
	rig.Must(t, expect(s.socketOf(t, "n2"), socket))

	run(t, n2, "kubeadm", "upgrade", "node", waivers)
	s.AwaitMetric(t, 0, outstanding)
	rig.Must(t, s.tryImpostor(t.Context()))
	s.awaitNoVerifyingPods(t)
}

// TestMatrixEveryReplicaDown takes the worst way of being down: each call hangs until it times out.
func TestMatrixEveryReplicaDown(t *testing.T) {
	s := suite{rig.Up(t)}
	s.Install(t, "mode=strict")
	rig.Eventually(t, "the webhook answers", s.tryImpostor)
	// With removal=always, the most writes are sent to it.
	s.Install(t, "mode=strict", "criSocket.removal=always", "replicaCount=0")
	calls := s.hangCalls(t)
	step := func(name string, do func()) {
		before, start := calls.Load(), time.Now()
		do()
		t.Logf("%s took %s, with %d calls left hanging",
			name, time.Since(start).Round(time.Second), calls.Load()-before)
		if calls.Load() == before {
			t.Errorf("%s never called the webhook, so it shows nothing", name)
		}
	}

	step("join", func() { s.joinSucceeds(t) })
	n1, n2 := s.Node(1), s.Node(2)
	step("upgrade", func() {
		rig.Must(t, n1.InstallVersion(t.Context(), target, "kubeadm"))
		rig.Must(t, n2.InstallVersion(t.Context(), target, "kubeadm"))
		run(t, n1, "kubeadm", "upgrade", "apply", "--yes", "v"+target, waivers)
		run(t, n2, "kubeadm", "upgrade", "node", waivers)
	})
	// The nodes boot into the new kubelet, which completes the upgrade.
	step("reboot", func() {
		for _, node := range []*lab.Node{n1, n2} {
			rig.Must(t, node.InstallVersion(t.Context(), target, "kubelet"))
		}
		rig.Must(t, n1.PowerOff(t.Context()))
		rig.Must(t, n2.PowerOff(t.Context()))
		booted := time.Now()
		rig.Must(t, n1.PowerOn(t.Context()))
		rig.Must(t, n2.PowerOn(t.Context()))
		rig.Eventually(t, "the control plane is back", func(ctx context.Context) error {
			return s.controlPlaneStartedAfter(ctx, booted)
		})
		// Whether a booting API server gets through to the Service depends on when kube-proxy starts.
		rig.Eventually(t, "a call hangs again", func(ctx context.Context) error {
			before := calls.Load()
			return expect(s.tryImpostor(ctx) != nil && calls.Load() > before, true)
		})
	})
}

// hangCalls puts behind the Service a listener that accepts connections and never answers, and counts them.
func (s suite) hangCalls(t *testing.T) *atomic.Int64 {
	const port = 8443
	listener, err := s.Listen(t.Context(), "tcp", netip.AddrPortFrom(s.Workstation(), port).String())
	rig.Must(t, err)
	t.Cleanup(func() { listener.Close() })
	var calls atomic.Int64
	go func() {
		var held []net.Conn
		for {
			conn, err := listener.Accept()
			if err != nil {
				break
			}
			held = append(held, conn)
			calls.Add(1)
		}
		for _, conn := range held {
			conn.Close()
		}
	}()
	_, err = s.Client().DiscoveryV1().EndpointSlices(rig.Namespace).Create(t.Context(), &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{
			Name: "hangs", Labels: map[string]string{discoveryv1.LabelServiceName: rig.Name},
		},
		AddressType: discoveryv1.AddressTypeIPv4,
		Endpoints:   []discoveryv1.Endpoint{{Addresses: []string{s.Workstation().String()}}},
		Ports:       []discoveryv1.EndpointPort{{Name: new("https"), Port: new(int32(port))}},
	}, metav1.CreateOptions{})
	rig.Must(t, err)
	return &calls
}

func (s suite) controlPlaneStartedAfter(ctx context.Context, booted time.Time) error {
	pods, err := s.Client().CoreV1().Pods(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{
		LabelSelector: "tier=control-plane",
	})
	if err != nil {
		return err
	}
	for _, pod := range pods.Items {
		if !slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool {
			return c.Ready && c.State.Running != nil && c.State.Running.StartedAt.After(booted.Add(-time.Second))
		}) {
			return fmt.Errorf("%s is not ready since the boot", pod.Name)
		}
	}
	return expect(len(pods.Items), 8)
}
