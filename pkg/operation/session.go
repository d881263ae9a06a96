package operation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

const closeTimeout = 30 * time.Second

// QPS and Burst limit the requests of a session's client, other than execs and watches.
// They leave room for a hundred workers at once; the API server's own priorities and queues protect it.
const QPS, Burst = 500, 1000

// Session is one command's hold on a cluster: its lock, journal and helper pods.
type Session struct {
	Client kubernetes.Interface
	// Server is the URL that Client uses.
	Server  string
	Hosts   *host.Pool
	Journal *Journal
	Waivers check.Waivers

	progress     Progress
	lock         *lock
	stopRenewing context.CancelFunc

	// run is the session's entry in the history, once it has begun a plan. unrecorded is why that was not stored.
	run        *PastRun
	failed     bool
	unrecorded string
}

// SessionOptions says how to open a Session.
type SessionOptions struct {
	// Command is shown to others, in the lock, the journal and the history. It must hold no secret.
	Command string
	// Helpers.ReadOnly opens the session without the lock, for a run that changes nothing.
	Helpers  host.Options
	TakeOver bool
	Waivers  check.Waivers
	Progress Progress
	// Process, if set, takes the lock in place of this one.
	Process *Process
}

// Proposal is what a verb makes of the cluster: what is wrong, and what it would do.
type Proposal struct {
	Findings check.Findings
	// Summary has the particulars, for people.
	Summary []Section
	// Change says in a line what the plan does. Outage, if set, says what clients will notice that no finding does.
	Change, Outage string
	// Facts are further rows of the plan's summary.
	Facts []Fact
	// Plan is what would be done. It is empty if there is nothing to do, and may be if a finding blocks.
	Plan Plan
	// Differs means that there is something to report, although there is no plan.
	Differs bool
	// Details is the verb's part of -o json|yaml. Steps may fill it in as they run.
	Details any
	// OnNode, if set, is told when a step has Failed on a node, and when a node's last step has Succeeded.
	OnNode func(node string, outcome Outcome)
	// Conclusion, if set, gives the lines to print at the end, however the run went.
	Conclusion func() []string
	// Next, if set, proposes what could only be worked out once this plan has run.
	Next func(context.Context) (*Proposal, error)
	// Close, if set, releases what the verb holds.
	Close func()
}

// Permissions lists what a session needs, with helper pods in the given namespace.
func Permissions(namespace string) []cluster.Permission {
	const system, coordination = metav1.NamespaceSystem, "coordination.k8s.io"
	return []cluster.Permission{
		{Verbs: []string{"get", "list"}, Resource: "nodes"},
		{Verbs: []string{"get"}, Resource: "nodes/proxy"},
		{Verbs: []string{"get", "list", "watch"}, Resource: "pods", Namespace: system},
		{Verbs: []string{"create", "delete", "get", "list", "watch"}, Resource: "pods", Namespace: namespace},
		{Verbs: []string{"create"}, Resource: "pods/exec", Namespace: namespace},
		{Verbs: []string{"create", "get"}, Resource: "configmaps", Namespace: system},
		{Verbs: []string{"update", "delete"}, Resource: "configmaps", Namespace: system, Name: journalName},
		{Verbs: []string{"get"}, Resource: "configmaps", Namespace: metav1.NamespacePublic, Name: "cluster-info"},
		{Verbs: []string{"create"}, Group: coordination, Resource: "leases", Namespace: system},
		{
			Verbs: []string{"get", "update", "delete"}, Group: coordination, Resource: "leases",
			Namespace: system, Name: lockName,
		},
		{Verbs: []string{"get"}, Group: coordination, Resource: "leases", Namespace: "kube-node-lease"},
	}
}

// LookingPermissions is Permissions without the lock and the writing of the journal.
func LookingPermissions(namespace string) []cluster.Permission {
	needed := slices.DeleteFunc(Permissions(namespace), func(p cluster.Permission) bool {
		return p.Namespace == metav1.NamespaceSystem && (p.Resource == "leases" || p.Resource == "configmaps")
	})
	return append(needed,
		cluster.Permission{Verbs: []string{"get"}, Resource: "configmaps", Namespace: metav1.NamespaceSystem})
}

// Open takes the lock, sweeps the helper pods of dead runs and reads the journal.
// The context that it returns ends if the lock is lost, and holds back any call while the lock is in doubt.
func Open(
	ctx context.Context, client kubernetes.Interface, config *rest.Config, options SessionOptions,
) (*Session, context.Context, error) {
	session := &Session{
		Client: client, Server: config.Host, Hosts: host.NewPool(client, config, options.Helpers),
		Waivers: options.Waivers, progress: options.Progress,
	}
	ctx = retry.WithPace(ctx)
	var err error
	if !options.Helpers.ReadOnly {
		ctx, err = session.takeLock(ctx, options)
	}
	if err == nil {
		session.Journal, err = openJournal(ctx, client.CoreV1().ConfigMaps(metav1.NamespaceSystem))
	}
	if err != nil {
		return nil, nil, errors.Join(err, session.Close(ctx))
	}
	session.Journal.command = options.Command
	return session, ctx, nil
}

func (s *Session) takeLock(ctx context.Context, options SessionOptions) (context.Context, error) {
	ctx, onLoss := context.WithCancelCause(ctx)
	process := options.Process
	if process == nil {
		process = thisProcess()
	}
	leases := s.Client.CoordinationV1().Leases(metav1.NamespaceSystem)
	s.lock = &lock{leases: leases, process: process, holder: process.holder(options.Command), onLoss: onLoss}
	// An undo needs the lock too, so an interrupt does not end the renewals.
	renewing, stop := context.WithCancel(context.WithoutCancel(ctx))
	s.stopRenewing = stop
	if err := s.lock.acquire(ctx, options.TakeOver); err != nil {
		return ctx, fmt.Errorf("taking the lock: %w", err)
	}
	go s.lock.keep(renewing)
	ctx = retry.WithFence(ctx, s.lock.held)
	return ctx, s.Hosts.Sweep(ctx)
}

// HoldsLock reports whether the session has the lock, which a run that changes nothing does not take.
func (s *Session) HoldsLock() bool { return s.lock != nil }

// Show runs work that is not a step of the plan, with a line of progress.
func (s *Session) Show(ctx context.Context, description string, work func(context.Context) error) error {
	return Show(ctx, s.progress, Task{Description: description}, work)
}

// Run carries out a proposal's plan under the lock.
func (s *Session) Run(ctx context.Context, proposal *Proposal) error {
	if s.lock == nil {
		return errors.New("a read-only session cannot run a plan")
	}
	s.beginRun(ctx, proposal.Plan)
	err := runner{Progress: s.progress, MayAct: s.lock.held, OnNode: proposal.OnNode}.Run(ctx, proposal.Plan)
	s.failed = s.failed || err != nil
	return err
}

// Close records how the run ended, deletes the helper pods and releases the lock,
// even if ctx has ended or the lock is lost.
func (s *Session) Close(ctx context.Context) error {
	interrupted := ctx.Err() != nil
	ctx, cancel := context.WithTimeout(retry.WithFence(context.WithoutCancel(ctx), nil), closeTimeout)
	defer cancel()
	// A run that has lost its lock writes nothing more, and so is listed as interrupted.
	if s.lock != nil {
		s.endRun(retry.WithFence(ctx, s.lock.held), interrupted)
	}
	err := s.Hosts.Close(ctx)
	if s.lock != nil {
		s.stopRenewing()
		err = errors.Join(err, s.lock.release(ctx))
	}
	return err
}
