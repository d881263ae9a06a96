package operation

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"github.com/cpjoin/cpjoin/pkg/guard"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

const (
	lockName = "cpjoin"
	// By the time a dead run's lock expires, its guards have fired.
	lockDuration  = guard.Timeout + 30*time.Second
	renewInterval = 5 * time.Second
)

// ErrLockLost means that another run has taken the cluster over, so this one must neither act nor undo.
var ErrLockLost = retry.ErrLockLost

// lock is a Lease in kube-system. It is lost only when another holder is seen, never by failing to
// renew, since a run may itself stop the only API server.
type lock struct {
	leases  coordinationclient.LeaseInterface
	process *Process
	holder  holder
	onLoss  context.CancelCauseFunc

	mutex   sync.Mutex
	renewed time.Time
	lost    error
}

func (l *lock) acquire(ctx context.Context, takeOver bool) error {
	return retry.Call(ctx, func(ctx context.Context) error {
		lease, err := l.leases.Get(ctx, lockName, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return l.create(ctx)
		} else if err != nil {
			return err
		}
		other := holderOf(lease)
		if other.identity != l.holder.identity && !takeOver && !l.process.outlived(other) {
			left, err := l.timeLeft(ctx, lease)
			if err != nil {
				return err
			}
			if left > 0 {
				return fmt.Errorf("%s holds the lock, for `%s`. Wait for it to finish. If that run is dead, "+
					"its lock expires in %s, or pass --take-over",
					other.identity, other.command, left.Round(time.Second))
			}
		}
		return l.update(ctx, lease)
	})
}

// timeLeft returns how long another holder's lease still lasts.
// It uses only the API server's clock, since workstations' clocks may disagree: managedFields has the time of the last
// write, and a dry run's creationTimestamp is now.
func (l *lock) timeLeft(ctx context.Context, lease *coordinationv1.Lease) (time.Duration, error) {
	probe, err := l.leases.Create(ctx,
		&coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{GenerateName: lockName + "-"}},
		metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if err != nil {
		return 0, err
	}
	written, duration := lastRenewal(lease)
	return written.Add(duration).Sub(probe.CreationTimestamp.Time), nil
}

func lastRenewal(lease *coordinationv1.Lease) (written time.Time, lasts time.Duration) {
	written, lasts = lease.CreationTimestamp.Time, lockDuration
	for _, entry := range lease.ManagedFields {
		if entry.Time != nil && entry.Time.After(written) {
			written = entry.Time.Time
		}
	}
	if seconds := lease.Spec.LeaseDurationSeconds; seconds != nil {
		lasts = time.Duration(*seconds) * time.Second
	}
	return written, lasts
}

func (l *lock) create(ctx context.Context) error {
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: lockName}}
	l.holder.sign(lease)
	_, err := l.leases.Create(ctx, lease, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return apierrors.NewConflict(coordinationv1.Resource("leases"), lockName, err)
	}
	return l.noteRenewal(err)
}

func (l *lock) update(ctx context.Context, lease *coordinationv1.Lease) error {
	l.holder.sign(lease)
	_, err := l.leases.Update(ctx, lease, metav1.UpdateOptions{})
	return l.noteRenewal(err)
}

func (l *lock) noteRenewal(err error) error {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if err == nil {
		// The wall clock, because the monotonic one stands still while a laptop sleeps.
		l.renewed = time.Now().Round(0)
	}
	return err
}

func (l *lock) keep(ctx context.Context) {
	ticker := time.NewTicker(renewInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			if errors.Is(l.renew(ctx), ErrLockLost) {
				return
			}
		}
	}
}

func (l *lock) renew(ctx context.Context) error {
	return retry.Call(retry.WithFence(ctx, nil), func(ctx context.Context) error {
		lease, err := l.leases.Get(ctx, lockName, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err):
			return l.lose("a run that has since ended")
		case err != nil:
			return err
		case holderOf(lease).identity != l.holder.identity:
			return l.lose(holderOf(lease).identity)
		}
		return l.update(ctx, lease)
	})
}

func (l *lock) lose(to string) error {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.lost = fmt.Errorf("%w: %s", ErrLockLost, to)
	l.onLoss(l.lost)
	return l.lost
}

// held fails if the lock is lost.
// It asks the cluster if the last renewal is old enough for another run to have come in.
func (l *lock) held(ctx context.Context) error {
	l.mutex.Lock()
	lost, age := l.lost, time.Since(l.renewed)
	l.mutex.Unlock()
	if lost != nil || age < lockDuration/2 {
		return lost
	}
	return l.renew(ctx)
}

func (l *lock) release(ctx context.Context) error {
	err := retry.Call(ctx, func(ctx context.Context) error {
		lease, err := l.leases.Get(ctx, lockName, metav1.GetOptions{})
		if err != nil || holderOf(lease).identity != l.holder.identity {
			return err
		}
		return l.leases.Delete(ctx, lockName, *metav1.NewRVDeletionPrecondition(lease.ResourceVersion))
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("releasing the lock: %w", err)
	}
	return nil
}
