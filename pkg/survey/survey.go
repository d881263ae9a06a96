// Package survey is the part of a verb that comes before consent: it observes the cluster, enters nodes, collects
// findings, and turns them into a proposal. It changes nothing that the cluster uses: a verb only starts helper pods,
// pulls images, and stages files under /var/lib/cpjoin, which go again if the user declines.
package survey

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"sync"

	"github.com/cpjoin/cpjoin/pkg/await"
	"github.com/cpjoin/cpjoin/pkg/change"
	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/guard"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

// nodesAtOnce bounds the nodes that are inspected side by side, unless the user allows more.
const nodesAtOnce = 16

// Phase is one part of a survey. It reports what is wrong with the cluster,
// and returns an error only if it cannot look.
type Phase = func(context.Context) error

// Survey is what one run has learnt. Its methods are safe for concurrent use.
type Survey struct {
	Session *operation.Session
	State   *cluster.State
	// ControlPlane is the run's one connection to etcd. It is empty until the verb connects it.
	ControlPlane change.ControlPlane
	// Leftovers are the guards that an interrupted run of the verb has left.
	Leftovers change.Leftovers

	mutex    sync.Mutex
	findings check.Findings
	cleanups []func(context.Context)
}

// Begin observes the control plane, and the named nodes besides.
// The survey is blocked if cpjoin cannot work on the cluster.
func Begin(ctx context.Context, session *operation.Session, names ...string) (*Survey, error) {
	state, err := cluster.Observe(ctx, session.Client, names...)
	if err != nil {
		return nil, err
	}
	return &Survey{Session: session, State: state, findings: check.Unsupported(state)}, nil
}

// Report adds findings.
func (s *Survey) Report(findings ...check.Findings) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.findings = append(s.findings, slices.Concat(findings...)...)
}

// Note reports a call's findings, and returns its error. A helper pod that does not start becomes a finding.
func (s *Survey) Note(findings check.Findings, err error) error {
	s.Report(findings)
	if failure, refused := errors.AsType[*host.StartError](err); refused {
		s.Report(check.HelperFailure(failure, s.Session.Hosts.Namespace()))
		return nil
	}
	return err
}

// Findings returns those so far, with the user's waivers applied.
func (s *Survey) Findings() check.Findings {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.Session.Waivers.Apply(s.findings)
}

// FindingsOn is Findings for one node, and for the whole cluster.
func (s *Survey) FindingsOn(node string) check.Findings {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	var findings check.Findings
	for _, finding := range s.findings {
		if finding.Node == node || finding.Node == "" {
			findings = append(findings, finding)
		}
	}
	return s.Session.Waivers.Apply(findings)
}

// Blocked reports whether a finding so far stops the command.
func (s *Survey) Blocked() bool { return s.Findings().Blocking() > 0 }

// Blocks reports whether any of these findings would stop the command.
func (s *Survey) Blocks(findings check.Findings) bool {
	return s.Session.Waivers.Apply(findings).Blocking() > 0
}

// Enter starts a helper pod on a node. If that cannot be done, the node's Host stays nil and the findings say why.
func (s *Survey) Enter(ctx context.Context, node *cluster.Node, routesTo ...netip.Addr) (check.Findings, error) {
	return s.Session.Enter(ctx, s.State, node, routesTo...)
}

// Target is an entered node, as a change needs it.
func (s *Survey) Target(node *cluster.Node) change.Target {
	return change.Target{Session: s.Session, Node: node}
}

// NewChange begins the description of a change to an entered node, under the guard of that name.
func (s *Survey) NewChange(node *cluster.Node, guardName string) *change.Change {
	return &change.Change{Target: s.Target(node), Guard: guard.New(node.Host, guardName), Expect: map[string][]byte{}}
}

// EachNode works on nodes side by side. parallel is the user's own limit, or 0.
func EachNode[N any](ctx context.Context, parallel int, nodes []N, work func(N, context.Context) error) error {
	return await.Each(ctx, max(nodesAtOnce, parallel), nodes, work)
}

// OnClose adds to what is cleaned up when the run ends, however it ends.
func (s *Survey) OnClose(cleanup func(context.Context)) { s.cleanups = append(s.cleanups, cleanup) }

func (s *Survey) close(ctx context.Context) {
	s.ControlPlane.Close()
	for _, cleanup := range s.cleanups {
		cleanup(context.WithoutCancel(ctx))
	}
}
