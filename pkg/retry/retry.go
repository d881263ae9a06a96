// Package retry repeats calls to a cluster whose API servers restart, and sometimes go silent.
package retry

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/cpjoin/cpjoin/pkg/activity"
)

const (
	// Patience outlasts a restart of the only API server.
	Patience    = 2 * time.Minute
	callTimeout = 10 * time.Second
	// An API server that has just started denies everyone, until it has read the RBAC rules.
	warmUp      = 10 * time.Second
	firstPause  = 50 * time.Millisecond
	longestWait = 400 * time.Millisecond
	pollPause   = 75 * time.Millisecond
	briskPolls  = 40
)

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

// Permanent marks an error that Until must return at once.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanentError{err}
}

// Until calls try until it succeeds, fails permanently, or ctx ends. The error then holds the last
// failure, which says more than "deadline exceeded".
func Until(ctx context.Context, try func(context.Context) error) error {
	return repeat(ctx, firstPause, 0, try)
}

// Poll is Until for something that is starting and cannot be watched: it keeps a quick pace for the first few seconds.
func Poll(ctx context.Context, try func(context.Context) error) error {
	return repeat(ctx, pollPause, briskPolls, try)
}

// repeat calls try until it succeeds, fails permanently, or ctx ends.
// It lengthens the pause once the steady tries are used up.
func repeat(ctx context.Context, pause time.Duration, steady int, try func(context.Context) error) error {
	var last error
	wait := activity.Retry(ctx)
	defer wait.End()
	for tries := 1; ; tries++ {
		err := try(ctx)
		var permanent permanentError
		switch {
		case err == nil:
			return nil
		case errors.As(err, &permanent):
			return permanent.error
		case errors.Is(err, ErrLockLost):
			return err
		case ctx.Err() == nil || last == nil:
			last = err
		}
		if wait != nil {
			wait.Say(describe(err))
		}
		select {
		case <-ctx.Done():
			if errors.Is(last, context.Cause(ctx)) ||
				errors.Is(last, ctx.Err()) && errors.Is(context.Cause(ctx), ctx.Err()) {
				return last
			}
			return fmt.Errorf("%w (%w)", last, context.Cause(ctx))
		case <-time.After(pause):
		}
		if tries > steady {
			pause = min(pause*3/2, longestWait)
		}
	}
}

type unanswered struct{ error }

func (e unanswered) Unwrap() error { return e.error }

// Unanswered marks a failure to get through, for describe. It does not change what is tried again.
func Unanswered(err error) error { return unanswered{err} }

// describe words a failed try for a live display. It leaves out the particulars of a failure to connect, as to a
// kubelet that restarts, and the advice that suits only a wait that has been given up.
func describe(err error) string {
	if _, marked := errors.AsType[unanswered](err); marked || Transient(err) {
		return "no answer yet; trying again"
	}
	cause, _, _ := strings.Cut(err.Error(), "; ")
	return cause
}

// Call makes an API call, again if the server is away or the write conflicts. The call must be safe to
// repeat, and must read afresh what it updates.
func Call(ctx context.Context, call func(context.Context) error) error {
	var lastAway time.Time
	began := time.Now()
	return For(ctx, Patience, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		err := Fence(ctx)
		if err == nil {
			err = call(ctx)
		}
		switch {
		case Transient(err) && !apierrors.IsConflict(err):
			lastAway = time.Now()
		case Transient(err), apierrors.IsForbidden(err) && time.Since(lastAway) < warmUp,
			mayBeStaleDenial(err, time.Since(began)):
		default:
			return Permanent(err)
		}
		return err
	})
}

// Value is Call for calls with a result.
func Value[T any](ctx context.Context, call func(context.Context) (T, error)) (T, error) {
	var result T
	err := Call(ctx, func(ctx context.Context) (err error) {
		result, err = call(ctx)
		return err
	})
	return result, err
}

// EtcdAlarm returns the name of the alarm that made the API server fail a call, or "".
func EtcdAlarm(err error) string {
	switch {
	case err == nil:
		return ""
	case strings.Contains(err.Error(), "database space exceeded"):
		return "NOSPACE"
	case strings.Contains(err.Error(), "etcdserver: corrupt cluster"):
		return "CORRUPT"
	}
	return ""
}

// Transient reports whether the same API call may succeed later.
func Transient(err error) bool {
	var (
		status    apierrors.APIStatus
		untrusted *tls.CertificateVerificationError
		transport *url.Error
		network   net.Error
	)
	switch {
	case err == nil, errors.As(err, &untrusted), EtcdAlarm(err) != "":
		return false
	case errors.As(err, &status):
		return status.Status().Code >= http.StatusInternalServerError || apierrors.IsTooManyRequests(err) ||
			apierrors.IsConflict(err)
	}
	return errors.As(err, &transport) || errors.As(err, &network) || errors.Is(err, io.ErrUnexpectedEOF) ||
		utilnet.IsProbableEOF(err) || utilnet.IsHTTP2ConnectionLost(err)
}
