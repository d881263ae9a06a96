package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/etcd"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

const (
	// commandTimeout is the default of --timeout.
	commandTimeout = 15 * time.Minute
	// consentTime is how long the admin reads the plan. What breaks meanwhile is for the steps to notice.
	consentTime = 7 * time.Second
	// limbo is how long a dead run's calls hang: past the end of any test.
	limbo = 1000 * time.Hour
)

// ErrBlocked is a run that a finding has stopped.
var ErrBlocked = errors.New("blocked")

// Command is a verb with its options.
type Command struct {
	// IgnoreChecks is as in --ignore-checks.
	IgnoreChecks []string
	// ReadOnly takes no lock.
	ReadOnly bool
	// Timeout, if set, is --timeout. Throttled gives the client the plugin's limit on requests.
	Timeout   time.Duration
	Throttled bool
	// OnStep, if set, is told of each line of progress as it begins.
	OnStep  func(description string) (end func())
	Propose func(context.Context, *operation.Session) (*operation.Proposal, error)
}

// Run is one process of cpjoin on an admin's workstation.
type Run struct {
	cluster *Cluster
	command Command
	admin   string
	id      int
	cancel  context.CancelCauseFunc

	// over is closed when it has returned or died, and ended only once its goroutine is done.
	over, ended chan struct{}
	dead        bool
	err         error
	// locked means that it has had the lock. acting is set while it carries out a plan.
	locked, acting bool
	cutOffUntil    time.Time
}

// Start runs a command as the named admin, each of whom has a workstation.
func (c *Cluster) Start(admin string, command Command) (r *Run) {
	c.Do(func() { r = c.start(admin, command) })
	return r
}

func (c *Cluster) start(admin string, command Command) *Run {
	ctx, cancel := context.WithCancelCause(context.Background())
	r := &Run{
		cluster: c, command: command, admin: admin, id: len(c.runs) + 1, cancel: cancel, over: make(chan struct{}),
		ended: make(chan struct{}),
	}
	c.runs = append(c.runs, r)
	r.logf("starts")
	go func() {
		defer close(r.ended)
		err := r.carryOut(etcd.WithConnector(ctx, r.connectEtcd))
		c.Do(func() { r.finish(err) })
	}()
	return r
}

// Hosts reaches the nodes without a command.
func (c *Cluster) Hosts() *host.Pool {
	r := &Run{cluster: c, admin: "admin", over: make(chan struct{})}
	return host.NewPool(kubernetes.NewForConfigOrDie(r.Config()), r.Config(), r.helpers())
}

func (r *Run) helpers() host.Options {
	return host.Options{Namespace: "kube-system", Lifetime: time.Hour, ReadOnly: r.command.ReadOnly, Exec: r.exec}
}

// Wait returns the run's error once it has returned or died.
func (r *Run) Wait() error {
	<-r.over
	return r.err
}

func (r *Run) logf(format string, args ...any) {
	if r.cluster.trace != nil {
		r.cluster.logf(fmt.Sprintf("run %d (%s): ", r.id, r.admin)+format, args...)
	}
}

func (r *Run) finish(err error) {
	if r.dead {
		return
	}
	r.logf("ends: %v", err)
	r.dead, r.err, r.cluster.changed = true, err, true
	r.cancel(errKilled)
	close(r.over)
}

// die ends the process. Its goroutines cannot be ended, so they are left hanging in their next call.
func (r *Run) die() { r.finish(errKilled) }

func (r *Run) isCutOff() bool { return r.dead || time.Now().Before(r.cutOffUntil) }

// Config is how the run reaches the API.
func (r *Run) Config() *rest.Config {
	config := r.cluster.API.Config(r.apiHook)
	config.Host = "https://" + Endpoint
	if r.command.Throttled {
		config.QPS, config.Burst = operation.QPS, operation.Burst
	}
	return config
}

// carryOut follows the commands' common flow, less the review of permissions and the printing.
func (r *Run) carryOut(ctx context.Context) (err error) {
	config := r.Config()
	session, ctx, err := operation.Open(ctx, kubernetes.NewForConfigOrDie(config), config, operation.SessionOptions{
		Command: "kubectl cpjoin", Progress: r, Waivers: must(check.ParseWaivers(r.command.IgnoreChecks)),
		Helpers: r.helpers(),
		Process: &operation.Process{User: r.admin, Workstation: r.admin, ID: r.id, Runs: r.cluster.processRuns},
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, session.Close(ctx)) }()
	if session.HoldsLock() {
		r.cluster.Do(r.checkTakeOver)
	}
	propose := func(ctx context.Context) (*operation.Proposal, error) { return r.command.Propose(ctx, session) }
	for propose != nil && err == nil {
		propose, err = r.proposeAndAct(ctx, session, propose)
	}
	return err
}

type proposer = func(context.Context) (*operation.Proposal, error)

func (r *Run) proposeAndAct(
	ctx context.Context, session *operation.Session, propose proposer,
) (next proposer, err error) {
	checking, cancel := context.WithTimeout(ctx, cmp.Or(r.command.Timeout, commandTimeout))
	defer cancel()
	proposal, err := propose(checking)
	if err != nil {
		return nil, err
	}
	if proposal.Close != nil {
		defer proposal.Close()
	}
	if err := refusal(proposal.Findings); err != nil || len(proposal.Plan.Steps()) == 0 {
		return nil, err
	}
	if err := pause(ctx, consentTime); err != nil {
		return nil, err
	}
	acting, cancel := context.WithTimeout(ctx, cmp.Or(r.command.Timeout, commandTimeout))
	defer cancel()
	r.cluster.Do(func() { r.cluster.checkPlan(proposal.Plan) })
	r.cluster.Do(func() { r.acting = true })
	defer r.cluster.Do(func() { r.acting = false })
	return proposal.Next, session.Run(acting, proposal)
}

func refusal(findings check.Findings) error {
	var lines []string
	for _, finding := range findings {
		if finding.Severity == check.Blocking {
			lines = append(lines, fmt.Sprintf("[%s] %s: %s", finding.Check, finding.Node, finding.Problem))
		}
	}
	if len(lines) == 0 {
		return nil
	}
	return fmt.Errorf("%w by %s", ErrBlocked, strings.Join(lines, "; "))
}

func (c *Cluster) processRuns(id int) (runs bool) {
	c.Do(func() { runs = !c.runs[id-1].dead })
	return runs
}

// Begin implements operation.Progress.
func (r *Run) Begin(ctx context.Context, task operation.Task) (context.Context, func(operation.Outcome)) {
	description := task.String()
	r.cluster.Do(func() {
		if !r.dead {
			r.logf("== %s", description)
			r.checkLock(description)
		}
	})
	end := func() {}
	if r.command.OnStep != nil {
		end = r.command.OnStep(description)
	}
	return ctx, func(operation.Outcome) { end() }
}
