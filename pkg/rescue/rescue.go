//go:build linux

// Package rescue mends a control-plane machine from the inside, with no API.
//
// A run goes in rounds, each of which looks anew: guards first, then files, then etcd's data, then an alarm, and last
// what only needs a start. A round's changes are a [work], which is on disk before the first of them is made.
package rescue

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/snapshot"
)

const (
	// home is apart from /var/lib/cpjoin, which other commands tidy.
	home     = "/var/lib/cpjoin-rescue"
	lockPath = "/run/cpjoin-rescue.lock"
)

// Options is what the user asked for.
type Options struct {
	// Stop takes this machine out of the control plane, so that another can go on.
	Stop bool
	// Snapshot and PKI are absolute paths. PKI and the next two serve only on a new machine.
	Snapshot, PKI string
	NodeName      string
	Address       netip.Addr

	ReadOnly bool
	Waivers  check.Waivers
}

// Result is the details of -o json|yaml.
type Result struct {
	Node string `json:"node"`
	// Mended names what was done, in order, and MovedAside the directories that hold what it replaced.
	Mended     []remedy `json:"mended"`
	MovedAside []string `json:"movedAside,omitempty"`
	Members    []peer   `json:"otherMembers,omitempty"`
	// Revision and Written say where the data ends from which etcd goes on.
	Revision   int64     `json:"revision,omitempty"`
	Written    time.Time `json:"written,omitzero"`
	Kubeconfig string    `json:"kubeconfig,omitempty"`
	// Next lists the commands that rebuild the rest, for a workstation.
	Next []string `json:"next,omitempty"`
}

// Run is one rescue of this machine.
type Run struct {
	options  Options
	progress operation.Progress
	lock     *os.File
	host     *host.Host
	state    state
	result   Result
	// healthy means that the last look found nothing to mend.
	healthy bool
	// unasked lists the components whose health it could not tell.
	unasked []string
	// didRestore means that the snapshot has been put in place.
	didRestore bool
	// resumed means that the run has finished an interrupted one's work. The result does not list that as mended,
	// since the next round may need the same remedy.
	resumed bool
	// alarmed means that etcd has come up under an alarm in this round, and takes no writes.
	alarmed bool
}

// Open takes the machine's lock, unless the run only looks. Close must follow.
func Open(options Options, progress operation.Progress) (*Run, error) {
	if os.Geteuid() != 0 {
		return nil, errors.New("rescue works on the machine that runs it; run it as root, on a control-plane machine")
	}
	r := &Run{
		options: options, progress: progress, host: host.Local("", !options.ReadOnly),
		result: Result{Mended: []remedy{}},
	}
	var err error
	if !options.ReadOnly {
		if r.lock, err = os.OpenFile(lockPath, os.O_CREATE|os.O_RDWR, 0o600); err != nil {
			return nil, err
		}
		if unix.Flock(int(r.lock.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil {
			return nil, errors.Join(errors.New("another rescue is running on this machine; let it end"), r.Close())
		}
	}
	if r.state, err = readState(home); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

// Close releases the lock.
func (r *Run) Close() error {
	if r.lock == nil {
		return nil
	}
	return r.lock.Close()
}

// Mended reports that the run has carried out a plan.
func (r *Run) Mended() bool { return len(r.result.Mended) > 0 }

// Propose looks at the machine, and plans the next round.
func (r *Run) Propose(ctx context.Context) (*operation.Proposal, error) {
	proposal := &operation.Proposal{Details: &r.result, Conclusion: r.conclusion}
	if unfinished := r.state.Work; unfinished != nil {
		r.host.Node, r.result.Node = unfinished.Node, unfinished.Node
		return r.proposeToFinish(ctx, proposal, unfinished), nil
	}
	r.alarmed = false
	if restored := r.state.Restored; restored != nil && restored.Snapshot != "" {
		r.didRestore = r.didRestore || restored.Snapshot == snapshot.Checksum(r.options.Snapshot)
	}
	_, end := r.progress.Begin(ctx, operation.Task{Description: "look at this machine, and at etcd's other members"})
	f, err := r.look(ctx)
	if err != nil {
		end(operation.Failed)
		return nil, err
	}
	end(operation.Succeeded)

	d := decide(f, r.options, r.result.Mended)
	proposal.Findings, proposal.Summary = r.options.Waivers.Apply(d.findings), f.summary(d)
	r.result.Node, r.healthy = f.node, d.remedy == none && proposal.Findings.Blocking() == 0
	r.unasked = f.unasked
	if len(f.etcd.peers) > 0 {
		r.result.Members = f.etcd.peers
	}
	if (r.Mended() || r.resumed) && f.apiReady() && d.remedy == none {
		return proposal, r.writeKubeconfig(ctx, f)
	}
	if proposal.Findings.Blocking() > 0 || d.remedy == none {
		return proposal, nil
	}
	steps := r.stepsFor(f, d)
	r.didRestore = r.didRestore || d.remedy == restoreSnapshot // a round that fails is the last
	steps[len(steps)-1] = r.noting(d.remedy, steps[len(steps)-1])
	proposal.Plan = operation.Plan{operation.InOrder(steps...)}
	proposal.Change, proposal.Outage = d.remedy.headline(), outageOf(steps)
	if d.remedy != stopMachine {
		proposal.Next = r.Propose
	}
	return proposal, nil
}

// noting adds a remedy to the result once its last step has succeeded.
func (r *Run) noting(done remedy, last operation.Step) operation.Step {
	do := last.Do
	last.Do = func(ctx context.Context) error {
		err := do(ctx)
		if err == nil {
			r.result.Mended = append(r.result.Mended, done)
		}
		return err
	}
	return last
}

// proposeToFinish comes before any look, since a machine that is half way would mislead it.
func (r *Run) proposeToFinish(ctx context.Context, proposal *operation.Proposal, w *work) *operation.Proposal {
	steps, line := r.workSteps(w), "It is finished first."
	if !w.Committed {
		steps = []operation.Step{{Description: "restore the manifests, and start the kubelet", Do: r.takeBack}}
		line = "It had not touched etcd's data, so it is taken back, and planned anew."
	}
	proposal.Summary = []operation.Section{{
		Title: fmt.Sprintf("An earlier rescue (%s) was interrupted", w.Remedy), Lines: []string{line},
	}}
	// The cluster may have gone on from another machine meanwhile.
	if w.Committed && !r.options.Stop && (w.Remedy == goOnAlone || w.Remedy == restoreSnapshot) {
		peers := probePeers(ctx, w.Peers)
		for _, p := range peers {
			if p.State == peerAnswers && !p.Former {
				proposal.Findings = check.MemberAnswers.Block(p.Name, "etcd member "+p.String()+" answers by now",
					stopOne)
				return proposal
			}
		}
		if proposal.Findings = r.options.Waivers.Apply(checkAsked(peers)); proposal.Findings.Blocking() > 0 {
			return proposal
		}
	}
	proposal.Plan = operation.Plan{operation.InOrder(steps...)}
	proposal.Next = func(ctx context.Context) (*operation.Proposal, error) {
		r.resumed = true
		return r.Propose(ctx)
	}
	proposal.Change, proposal.Outage = w.Remedy.headline(), outageOf(steps)
	return proposal
}

func (r *Run) noteAside(dir string) {
	if _, err := os.Stat(dir); err == nil && !slices.Contains(r.result.MovedAside, dir) {
		r.result.MovedAside = append(r.result.MovedAside, dir)
	}
}
