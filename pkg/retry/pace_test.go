package retry

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestLimitsFollowTheSlowestNode(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		execs map[string][]time.Duration
		want  time.Duration
	}{
		"nothing measured":           {nil, time.Minute},
		"servers":                    {map[string][]time.Duration{"a": {80 * ms}, "b": {390 * ms}}, time.Minute},
		"an exec that met a restart": {map[string][]time.Duration{"a": {9000 * ms, 80 * ms, 7000 * ms}}, time.Minute},
		"one slow node":              {map[string][]time.Duration{"a": {80 * ms}, "b": {800 * ms}}, 4 * time.Minute},
		"a very slow one":            {map[string][]time.Duration{"a": {time.Minute}}, 10 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx := WithPace(t.Context())
				for node, execs := range c.execs {
					for _, took := range execs {
						NoteExec(ctx, node, took)
					}
				}
				never := func(context.Context) error { return errors.New("not yet") }
				began := time.Now()
				_ = For(context.WithoutCancel(ctx), time.Minute, never)
				stretched := time.Since(began)
				_ = AtMost(ctx, time.Minute, never)
				if exact := time.Since(began) - stretched; stretched != c.want || exact != time.Minute {
					t.Errorf("For waited %s and AtMost %s, want %s and a minute", stretched, exact, c.want)
				}
			})
		})
	}
}
