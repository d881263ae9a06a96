package operation_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/test/sim/api"
)

const system = metav1.NamespaceSystem

// world is a simulated API, and the runs that have used it.
type world struct {
	*testing.T
	api  *api.Server
	runs []*run
}

// run is a process of cpjoin. Each user has a workstation.
type run struct {
	*operation.Session
	ctx     context.Context
	options operation.SessionOptions
	// cutOff refuses its requests, and dead also lets its workstation see that it has gone.
	cutOff, dead atomic.Bool
	hook         api.Hook

	mutex sync.Mutex
	shown []string
}

func simulate(t *testing.T, name string, test func(*world)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			w := &world{T: t, api: api.New("v1.33.4")}
			defer func() {
				for _, r := range w.runs {
					if r.Session != nil {
						_ = r.Close(r.ctx) // it only has to stop renewing
					}
				}
			}()
			test(w)
		})
	})
}

func (r *run) carryOut(plan operation.Plan) error {
	return r.Run(r.ctx, &operation.Proposal{Plan: plan})
}

func (w *world) newRun(user string) *run {
	r := &run{}
	w.runs = append(w.runs, r)
	r.options = operation.SessionOptions{
		Command: "kubectl cpjoin node n2", Progress: r, Helpers: host.Options{Namespace: system},
		Process: &operation.Process{
			User: user, Workstation: user, ID: len(w.runs),
			Runs: func(id int) bool { return !w.runs[id-1].dead.Load() },
		},
	}
	return r
}

func (w *world) tryOpen(ctx context.Context, r *run) (err error) {
	hook := func(ctx context.Context, request api.Request, serve func() error) error {
		switch {
		case r.cutOff.Load() || r.dead.Load():
			return api.ErrRefused
		case r.hook != nil:
			return r.hook(ctx, request, serve)
		}
		return serve()
	}
	r.Session, r.ctx, err = operation.Open(ctx, w.api.Client(hook), w.api.Config(hook), r.options)
	return err
}

func (w *world) open(r *run) *run {
	w.Helper()
	w.succeeds(w.tryOpen(w.Context(), r))
	return r
}

func (r *run) Begin(ctx context.Context, task operation.Task) (context.Context, func(operation.Outcome)) {
	return ctx, func(outcome operation.Outcome) {
		r.mutex.Lock()
		defer r.mutex.Unlock()
		r.shown = append(r.shown, task.String()+" "+string(outcome))
	}
}

func (w *world) succeeds(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) fails(err error, with string) {
	w.Helper()
	if err == nil || !strings.Contains(err.Error(), with) {
		w.Fatalf("got %v, want an error with %q", err, with)
	}
}

func (w *world) showed(r *run, want string) {
	w.Helper()
	if got := strings.Join(r.shown, ", "); got != want {
		w.Errorf("it showed %q, want %q", got, want)
	}
}

// heldBy takes "" for no lock at all.
func (w *world) heldBy(user string) {
	w.Helper()
	var got string
	if lease, found := api.Get[*coordinationv1.Lease](w.api, system, "cpjoin"); found {
		got, _, _ = strings.Cut(*lease.Spec.HolderIdentity, " ")
	}
	if got != user {
		w.Errorf("the lock is held by %q, want %q", got, user)
	}
}

func nothing(context.Context) error { return nil }

func TestSession(t *testing.T) {
	simulate(t, "leaves nothing, even when interrupted", func(w *world) {
		ctx, interrupt := context.WithCancel(w.Context())
		r := w.newRun("alice")
		w.succeeds(w.tryOpen(ctx, r))
		w.heldBy("alice")
		interrupt()
		w.succeeds(r.Close(r.ctx))
		if left := w.api.All(); len(left) > 0 {
			w.Errorf("%v is left", left)
		}
	})
	simulate(t, "that only reads needs no lock, writes nothing and runs no plan", func(w *world) {
		w.open(w.newRun("alice"))
		r := w.newRun("bob")
		r.options.Helpers.ReadOnly = true
		r.hook = func(_ context.Context, request api.Request, serve func() error) error {
			if request.Writes() {
				w.Errorf("it sent %s", request)
			}
			return serve()
		}
		if w.open(r).HoldsLock() {
			w.Error("it claims the lock")
		}
		w.fails(r.carryOut(operation.Plan{operation.InOrder(operation.Step{Do: nothing})}), "read-only")
		w.succeeds(r.Close(r.ctx))
	})
	simulate(t, "sweeps a dead run's pods only once it has the lock", func(w *world) {
		first := w.open(w.newRun("alice"))
		w.api.Put(
			&corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{
					Namespace: system, Name: "helper", Labels: map[string]string{host.RunLabel: "first"},
				},
			},
			&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: system, Name: "coredns"}})
		w.fails(w.tryOpen(w.Context(), w.newRun("bob")), "holds the lock")
		if len(api.List[*corev1.Pod](w.api, "")) != 2 {
			w.Error("a run that was refused deleted a pod")
		}
		first.dead.Store(true)
		w.open(w.newRun("alice"))
		if left := api.List[*corev1.Pod](w.api, ""); len(left) != 1 || left[0].Name != "coredns" {
			w.Errorf("%v is left", left)
		}
	})
	simulate(t, "shows work outside the plan", func(w *world) {
		r := w.open(w.newRun("alice"))
		w.succeeds(r.Show(w.Context(), "look", func(context.Context) error { return nil }))
		w.fails(r.Show(w.Context(), "leap", func(context.Context) error { return errors.New("too far") }), "too far")
		w.showed(r, "look done, leap failed")
	})
}
