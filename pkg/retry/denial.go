package retry

import (
	"context"
	"strings"
	"time"
)

// An API server that has just started denies everyone. A kubelet that asked it keeps that answer for 30 s.
const denialPatience = 35 * time.Second

// PastDenial repeats an exec for as long as the kubelet may only be remembering a denial.
// Nothing has run on the node then.
// A kubelet remembers one for each API server that called it, so behind a balancer the next try often gets through.
func PastDenial[T any](ctx context.Context, exec func() (T, error)) (result T, err error) {
	began := time.Now()
	err = Until(ctx, func(context.Context) error {
		result, err = exec()
		if mayBeStaleDenial(err, time.Since(began)) {
			return err
		}
		return Permanent(err)
	})
	return result, err
}

// mayBeStaleDenial reports whether an error may be a denial that a kubelet only remembers.
// It has only the kubelet's wording to go by: an exec's refusal arrives as an internal error, and a proxied one has the
// same status as the API server's own.
func mayBeStaleDenial(err error, waited time.Duration) bool {
	return err != nil && waited < denialPatience && strings.Contains(err.Error(), "Forbidden (user=")
}
