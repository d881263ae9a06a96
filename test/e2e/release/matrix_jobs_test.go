//go:build e2e && matrix && linux

package release

import (
	"context"
	"errors"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cpjoin/cpjoin/pkg/host"
)

func (r rig) testJobs(t *testing.T) {
	t.Run("text stays text", func(t *testing.T) {
		output, err := r.host.RunDetached(t.Context(), "echo", host.Script{
			Text:  `printf '[%s]' "$@"; cat; echo oops >&2; exit 3`,
			Args:  []string{"$HOME %n", "", "two\nlines\n"},
			Stdin: []byte("in\x00put"),
		})
		if want := "[$HOME %n][][two\nlines\n]in\x00put"; string(output) != want {
			t.Errorf("the output is %q, want %q", output, want)
		}
		if exit, ok := errors.AsType[*host.ExitError](err); !ok || exit.Status != 3 || exit.Stderr != "oops" {
			t.Errorf("the error is %v", err)
		}
	})
	t.Run("it runs once though it cuts its stream", func(t *testing.T) {
		output, err := r.host.RunDetached(t.Context(), "restart", host.Script{
			Text: `echo ran >>/run/restarts; sleep 1; systemctl restart kubelet; sleep 1; cat /run/restarts`,
		})
		if err != nil || string(output) != "ran\n" {
			t.Errorf("got %q, %v", output, err)
		}
		r.expect(t, "cat /run/restarts", "ran")
	})
	t.Run("jobs of one name take turns", func(t *testing.T) {
		var group errgroup.Group
		for range 2 {
			group.Go(func() error {
				_, err := r.host.RunDetached(t.Context(), "turns", host.Script{
					Text: `{ echo in; sleep 1; echo out; } >>/run/turns`,
				})
				return err
			})
		}
		must(t, group.Wait())
		r.expect(t, "xargs </run/turns", "in out in out")
	})
	t.Run("one that overruns is ended", func(t *testing.T) {
		_, err := r.host.RunDetached(t.Context(), "slow", host.Script{Text: "sleep 4242", Timeout: time.Second})
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("the error is %v", err)
		}
		r.expect(t, "pgrep -fx 'sleep 4242' || true", "")
	})
	r.expect(t,
		"find /var/lib -maxdepth 3 -path '/var/lib/cpjoin*'; systemctl list-units --all --no-legend 'cpjoin*'", "")
}
