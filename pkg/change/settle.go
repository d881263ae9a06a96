package change

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/guard"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

// Leftovers collects the changes that an interrupted run of a verb has left on the nodes. While there is one, the
// node's files may yet change, so nothing can be planned from them:
// the verb proposes to settle them first, and then looks again.
// It is safe for concurrent use.
type Leftovers struct {
	mutex sync.Mutex
	found []leftover
}

type leftover struct {
	Target
	name string
}

// Find looks at a node's guards. It notes those that have one of the verb's own names, and reports the others.
func (l *Leftovers) Find(
	ctx context.Context, on Target, own ...string,
) (found bool, findings check.Findings, err error) {
	guards, err := guard.Traces(ctx, on.Node.Host)
	if err != nil {
		return false, nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(guards)) {
		switch mine, fired := slices.Contains(own, name), guards[name] == guard.Fired; {
		case mine && !fired:
			found = true
			l.add(leftover{on, name})
			if !on.Session.HoldsLock() {
				findings = append(findings, check.InterruptedOperation.Warn(on.Node.Name,
					fmt.Sprintf("the change %q is open there, so its files may yet change", name),
					"let it end, or if it was interrupted, run it again")...)
			}
		case !fired:
			findings = append(findings, check.InterruptedOperation.Block(on.Node.Name,
				fmt.Sprintf("another cpjoin command has left its change %q unsettled there", name),
				"run that command again first")...)
		case mine && on.Session.HoldsLock():
			// The node has put itself back. Only its report is left, which is swept like a dead run's helper pod.
			err = errors.Join(err, guard.New(on.Node.Host, name).Restore(ctx))
		}
	}
	return found, findings, err
}

func (l *Leftovers) add(left leftover) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.found = append(l.found, left)
}

// Any reports whether there is something to settle.
func (l *Leftovers) Any() bool { return len(l.found) > 0 }

// Propose makes the proposal one that only settles the leftovers. Afterwards, again is asked for the rest of the work.
func (l *Leftovers) Propose(
	proposal *operation.Proposal, again func(context.Context) (*operation.Proposal, error),
) *operation.Proposal {
	slices.SortFunc(l.found, func(a, b leftover) int {
		return cmp.Or(strings.Compare(a.Node.Name, b.Node.Name), strings.Compare(a.name, b.name))
	})
	var steps []operation.Step
	for _, left := range l.found {
		steps = append(steps, operation.Step{
			Node: left.Node.Name, Commit: true, Do: left.settle,
			Description: "settle what an interrupted run left under the guard " + left.name +
				": keep a restart that ended well, and roll back anything else",
			Effect: operation.Effect{Restarts: []string{"whatever a rollback needs"}},
		})
	}
	proposal.Plan, proposal.Next = operation.Plan{operation.InOrder(steps...)}, again
	proposal.Summary, proposal.Facts = nil, nil
	proposal.Change = "An earlier run was interrupted. What it left is finished or rolled back first, " +
		"and the rest of the work is planned after that."
	proposal.Outage = "possible, if a control-plane node must roll back"
	return proposal
}

// settle keeps a window that the node has judged good, and puts back a change that nobody has judged.
func (l leftover) settle(ctx context.Context) error {
	left := guard.New(l.Node.Host, l.name)
	_, err := left.Await(ctx, defaultLimit)
	if err == nil {
		err = left.Confirm(ctx)
	}
	if errors.Is(err, guard.ErrFired) || errors.Is(err, guard.ErrNoJob) {
		err = left.Restore(ctx)
	}
	if err != nil {
		return err
	}
	return l.awaitBack(ctx)
}

// awaitBack waits for what the settling may have restarted, so that the next look finds the node as it stays.
func (l leftover) awaitBack(ctx context.Context) error {
	if err := l.awaitKubelet(ctx); err != nil {
		return err
	}
	files, err := l.Node.Host.Read(ctx, 0, kubeadm.ManifestPath(apiServer), kubeadm.ManifestPath(etcdMember))
	if err != nil {
		return err
	}
	// Whatever stays unwell is for the verb's own checks to report.
	for _, manifest := range staticpod.In(files) {
		_ = controlplane.AwaitAllServing(ctx, l.Node.Host, staticpod.Manifests{manifest.Name: manifest}, kubeletTimeout)
	}
	if files.Has(kubeadm.ManifestPath(apiServer)) {
		if err := controlplane.FinishSteering(ctx, l.Node.Host); err != nil {
			return err
		}
	}
	if now, err := cluster.InspectMachine(ctx, l.Node.Host); err == nil {
		_ = l.AwaitReady(ctx, kubeletTimeout, now.KubeletVersion)
	}
	return ctx.Err()
}

// Discard drops a guard and its backups, fired or not, for a node whose old files must never come back.
func Discard(ctx context.Context, left *guard.Guard) error {
	err := left.Confirm(ctx)
	if errors.Is(err, guard.ErrFired) {
		return left.Restore(ctx)
	}
	return err
}
