package change

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/await"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/filter"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

const (
	// takeBackTimeout allows for a balancer that wants five good checks, half a minute apart.
	takeBackTimeout = 3 * time.Minute
	usualTakeBack   = time.Minute
)

// endpoint returns the controlPlaneEndpoint with its port, or "" if there is none.
func (p *ControlPlane) endpoint() string {
	name, port := p.Config.Endpoint()
	if name == "" || len(p.Peers) == 0 {
		return ""
	}
	first, _ := p.Peers[0].AsRun().APIEndpoint()
	return net.JoinHostPort(name, cmp.Or(port, strconv.Itoa(int(first.Port()))))
}

// noteEndpoint finds, before the run's first restart, the nodes to which a load balancer leads.
func (p *ControlPlane) noteEndpoint(ctx context.Context, restarting string) error {
	if p.vantage != nil || len(p.Peers) < 2 || !p.Peers.Balanced(p.endpoint()) {
		return nil
	}
	// That node's kubelet restarts meanwhile.
	p.vantage = p.Peers[slices.IndexFunc(p.Peers, func(peer *cluster.Node) bool { return peer.Name != restarting })]
	// An earlier run may have restarted one a moment ago. It is not an error if the endpoint never leads there.
	return retry.Until(ctx, func(ctx context.Context) (err error) {
		p.behindEndpoint, err = p.reachedByEndpoint(ctx, p.Peers)
		if err == nil && slices.ContainsFunc(p.Peers, func(peer *cluster.Node) bool {
			return peer.Name != restarting && !slices.Contains(p.behindEndpoint, peer) && startedLately(peer)
		}) {
			return errors.New("the endpoint does not lead to an API server that has just started")
		}
		return retry.Permanent(err)
	})
}

func startedLately(node *cluster.Node) bool {
	pod := node.Pods[apiServer]
	return pod != nil && slices.ContainsFunc(pod.Status.ContainerStatuses, func(status corev1.ContainerStatus) bool {
		running := status.State.Running
		return running != nil && time.Since(running.StartedAt.Time)+node.Machine.ClockAheadMax < usualTakeBack
	})
}

// BeforeRestart prepares AwaitLastOneBack for a restart of a node's API server that is no Change.
func (p *ControlPlane) BeforeRestart(ctx context.Context, node string) error {
	err := p.noteEndpoint(ctx, node)
	if err == nil {
		p.noteRestart(node)
	}
	return err
}

// noteRestart has the endpoint owe us the node, if it led there before the first restart.
func (p *ControlPlane) noteRestart(node string) {
	p.lastRestarted = node
	p.awaited = filter.Where(p.behindEndpoint, func(peer *cluster.Node) bool { return peer.Name == node })
}

// seeLastOneBack looks once whether the endpoint leads again to the API server that restarted last.
func (p *ControlPlane) seeLastOneBack(ctx context.Context) error {
	if len(p.awaited) == 0 {
		return nil
	}
	reached, err := p.reachedByEndpoint(ctx, p.awaited)
	if len(reached) == 0 {
		return cmp.Or(err, errors.New("it leads only to the others"))
	}
	p.awaited = nil
	return nil
}

// AwaitLastOneBack precedes all work on the next control-plane node. A balancer takes a server back well after that is
// ready, and must not lose the next one meanwhile.
func (p *ControlPlane) AwaitLastOneBack(ctx context.Context) error {
	if err := retry.For(ctx, takeBackTimeout, p.seeLastOneBack); err != nil {
		return fmt.Errorf("the endpoint %s has not taken %s back; look at the load balancer's health checks, "+
			"and run the command again: %w", p.endpoint(), p.lastRestarted, err)
	}
	return nil
}

// reachedByEndpoint returns those of the nodes whose API servers answer at the endpoint, going by their certificates.
// It always asks from one node, since a balancer may choose by the client's address.
func (p *ControlPlane) reachedByEndpoint(ctx context.Context, nodes controlplane.Peers) (controlplane.Peers, error) {
	type server struct {
		node        *cluster.Node
		certificate []byte
	}
	var unseen []*server
	for _, node := range nodes {
		unseen = append(unseen, &server{node: node})
	}
	_ = await.Each(ctx, 0, unseen, func(s *server, ctx context.Context) error {
		own, _ := s.node.AsRun().APIEndpoint()
		// One that does not answer here is not behind the endpoint either.
		s.certificate, _ = controlplane.ServedCertificate(ctx, s.node.Host.Dial, own.String())
		return nil
	})
	var reached controlplane.Peers
	failures := 0
	for served, err := range controlplane.Answers(ctx, p.vantage.Host, p.endpoint(), len(p.Peers)) {
		unseen = slices.DeleteFunc(unseen, func(s *server) bool {
			if err == nil && bytes.Equal(served, s.certificate) {
				reached = append(reached, s.node)
			}
			return s.certificate == nil || slices.Contains(reached, s.node)
		})
		if err != nil {
			failures++
		}
		if len(unseen) == 0 || failures > len(p.Peers) {
			break
		}
	}
	return reached, ctx.Err()
}
