package operation_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/guard"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/retry"
	"github.com/cpjoin/cpjoin/test/sim/api"
)

func TestASecondAdmin(t *testing.T) {
	simulate(t, "is refused for as long as the first runs", func(w *world) {
		first := w.open(w.newRun("alice"))
		time.Sleep(5 * time.Minute)
		for _, user := range []string{"bob", "alice"} {
			err := w.tryOpen(w.Context(), w.newRun(user))
			w.fails(err, "alice (process 1, since 2000-01-01T00:00:00Z) holds the lock, for `kubectl cpjoin node n2`")
		}
		w.heldBy("alice")
		w.succeeds(first.Close(first.ctx))
		w.open(w.newRun("bob"))
	})
	for _, skew := range []time.Duration{0, time.Hour, -time.Hour} {
		simulate(t, fmt.Sprint("waits out a dead run's guards by a server's clock that is off by ", skew),
			func(w *world) {
				w.api.Skew = skew
				first := w.open(w.newRun("alice"))
				time.Sleep(10*time.Minute + time.Second)
				first.dead.Store(true)
				time.Sleep(guard.Timeout + 9*time.Second)
				w.fails(w.tryOpen(w.Context(), w.newRun("bob")), "its lock expires in 20s")
				time.Sleep(20 * time.Second)
				w.open(w.newRun("bob"))
				w.heldBy("bob")
			})
	}
	simulate(t, "is refused while an interrupted run undoes its work", func(w *world) {
		ctx, interrupt := context.WithCancel(w.Context())
		w.succeeds(w.tryOpen(ctx, w.newRun("alice")))
		interrupt()
		time.Sleep(5 * time.Minute)
		w.fails(w.tryOpen(w.Context(), w.newRun("bob")), "holds the lock")
	})
	for _, expired := range []bool{false, true} {
		simulate(t, fmt.Sprint("loses a race, for a lock that has expired: ", expired), func(w *world) {
			if expired {
				w.open(w.newRun("carol")).dead.Store(true)
				time.Sleep(5 * time.Minute)
			}
			slow := w.newRun("bob")
			slow.hook = func(_ context.Context, request api.Request, serve func() error) error {
				if request.Writes() {
					w.open(w.newRun("alice"))
				}
				return serve()
			}
			w.fails(w.tryOpen(w.Context(), slow), "alice")
			w.heldBy("alice")
		})
	}
}

func TestTheLock(t *testing.T) {
	simulate(t, "of a run that died on this workstation is free at once", func(w *world) {
		w.open(w.newRun("alice")).dead.Store(true)
		w.fails(w.tryOpen(w.Context(), w.newRun("bob")), "holds the lock")
		w.open(w.newRun("alice"))
	})
	simulate(t, "is taken and released although replies are lost", func(w *world) {
		r := w.newRun("alice")
		var writes atomic.Int32
		r.hook = func(_ context.Context, request api.Request, serve func() error) error {
			err := serve()
			if request.Writes() && writes.Add(1)%2 == 1 {
				return api.ErrReset
			}
			return err
		}
		w.open(r)
		w.succeeds(r.Close(r.ctx))
		w.heldBy("")
	})
	simulate(t, "survives an outage of the API", func(w *world) {
		r := w.open(w.newRun("alice"))
		r.cutOff.Store(true)
		time.Sleep(5 * time.Minute)
		r.cutOff.Store(false)
		w.succeeds(r.carryOut(operation.Plan{operation.InOrder(operation.Step{Do: nothing})}))
		w.fails(w.tryOpen(w.Context(), w.newRun("bob")), "holds the lock")
	})
	simulate(t, "is not released from under a run that has just taken it", func(w *world) {
		r, rival := w.newRun("alice"), w.newRun("bob")
		rival.options.TakeOver = true
		r.hook = func(_ context.Context, request api.Request, serve func() error) error {
			if request.Verb == "delete" {
				w.open(rival)
			}
			return serve()
		}
		w.succeeds(w.open(r).Close(r.ctx))
		w.heldBy("bob")
	})
	simulate(t, "knows whether a real process runs", func(w *world) {
		for id, abandoned := range map[int]bool{os.Getpid(): false, math.MaxInt32: true} {
			r := w.newRun("")
			r.options.Process = nil
			w.open(r)
			api.Edit(w.api, system, "cpjoin", func(lease *coordinationv1.Lease) {
				lease.Annotations["cpjoin.github.io/process"] = fmt.Sprint(id)
			})
			if got := w.readLock(); got.Abandoned != abandoned {
				w.Errorf("with process %d, got %+v", id, got)
			}
			w.succeeds(r.Close(r.ctx))
		}
	})
}

func TestARunThatLosesTheLock(t *testing.T) {
	// plan's second step is where the lock goes.
	plan := func(during func(context.Context) error) operation.Plan {
		return operation.Plan{operation.InOrder(
			operation.Step{Description: "first", Do: nothing, Undo: nothing},
			operation.Step{Description: "second", Do: during, Undo: nothing},
			operation.Step{Description: "third", Do: nothing})}
	}
	lost := func(w *world, err error) {
		w.Helper()
		failure, failed := errors.AsType[*operation.Failure](err)
		if !failed || !errors.Is(failure.Cause, operation.ErrLockLost) ||
			!errors.Is(failure.UndoError, operation.ErrLockLost) {
			w.Errorf("got %v", err)
		}
	}
	simulate(t, "to --take-over stops its step, and undoes nothing", func(w *world) {
		r, rival := w.open(w.newRun("alice")), w.newRun("bob")
		rival.options.TakeOver = true
		lost(w, r.carryOut(plan(func(ctx context.Context) error {
			w.open(rival)
			select {
			case <-ctx.Done():
			case <-time.After(6 * time.Second):
			}
			return ctx.Err()
		})))
		w.showed(r, "first done, second failed")
		w.succeeds(r.Close(r.ctx))
		w.heldBy("bob")
	})
	for _, finished := range []bool{false, true} {
		simulate(t, fmt.Sprint("while cut off takes no further step, the other having finished: ", finished),
			func(w *world) {
				r := w.open(w.newRun("alice"))
				lost(w, r.carryOut(plan(func(context.Context) error {
					r.cutOff.Store(true)
					time.Sleep(3 * time.Minute)
					rival := w.open(w.newRun("bob"))
					if finished {
						w.succeeds(rival.Close(rival.ctx))
					}
					r.cutOff.Store(false)
					return nil
				})))
				w.showed(r, "first done, second done")
			})
	}
	simulate(t, "while an undo retries a call does not make that call", func(w *world) {
		r := w.open(w.newRun("alice"))
		entries, err := operation.EntriesOf[int](r.Journal, "node")
		w.succeeds(err)
		err = r.carryOut(operation.Plan{operation.InOrder(operation.Step{
			Do: func(context.Context) error { return errors.New("it failed") },
			Undo: func(ctx context.Context) error {
				r.cutOff.Store(true)
				time.AfterFunc(3*time.Minute, func() {
					w.open(w.newRun("bob"))
					r.cutOff.Store(false)
				})
				return retry.Until(ctx, func(ctx context.Context) error { return entries.Record(ctx, "n2", 1) })
			},
		})})
		if failure, failed := errors.AsType[*operation.Failure](err); !failed ||
			!errors.Is(failure.UndoError, operation.ErrLockLost) {
			w.Errorf("got %v", err)
		}
		if _, written := api.Get[*corev1.ConfigMap](w.api, system, "cpjoin-journal"); written {
			w.Error("it wrote the journal")
		}
	})
	simulate(t, "from sight neither acts nor undoes", func(w *world) {
		r := w.open(w.newRun("alice"))
		w.fails(r.carryOut(plan(func(context.Context) error {
			r.cutOff.Store(true)
			time.Sleep(guard.Timeout)
			return nil
		})), "connection refused")
		w.showed(r, "first done, second done")
	})
}

func (w *world) readLock() *operation.LockStatus {
	w.Helper()
	status, err := operation.ReadLock(w.Context(), w.api.Client(nil), w.api.Config(nil))
	w.succeeds(err)
	return status
}

func TestReadLock(t *testing.T) {
	simulate(t, "goes by the server's clock", func(w *world) {
		w.api.Skew = -time.Hour
		if got := w.readLock(); got != nil {
			w.Errorf("with no lock, got %+v", got)
		}
		w.open(w.newRun("alice")).dead.Store(true)
		time.Sleep(40 * time.Second)
		got := w.readLock()
		if !strings.HasPrefix(got.Holder, "alice ") || got.Command != "kubectl cpjoin node n2" ||
			got.SilentSeconds != 40 || got.Abandoned {
			w.Errorf("got %+v", got)
		}
		time.Sleep(guard.Timeout)
		if got := w.readLock(); !got.Abandoned {
			w.Errorf("after it has expired, got %+v", got)
		}
	})
}
