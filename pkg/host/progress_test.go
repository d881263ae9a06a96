//go:build linux

package host

import (
	"path/filepath"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/rand"
)

func TestOnlyASilentScriptIsStartedAgain(t *testing.T) {
	for name, c := range map[string]struct{ first, starts string }{
		// Its child has no mark.
		"one that works": {`env -i timeout 4 sh -c 'while :; do head -c 1 /dev/zero >/dev/null; sleep 0.2; done'`, "1"},
		"one that hangs": {"sleep 60", "2"},
	} {
		for way, on := range map[string]*Host{"by exec": hostHere(t, rand.String(8), false),
			"locally": Local("n1", false)} {
			t.Run(name+" "+way, func(t *testing.T) {
				t.Parallel()
				starts, err := on.Run(t.Context(), Script{
					Name: "slow", Args: []string{filepath.Join(t.TempDir(), "starts")}, Timeout: time.Second,
					Text: `echo >>"$1"; [ "$(wc -l <"$1")" -gt 1 ] || ` + c.first + `; wc -l <"$1"`,
				})
				if err != nil || string(starts) != c.starts+"\n" {
					t.Errorf("it was started %q times, want %s: %v", starts, c.starts, err)
				}
			})
		}
	}
}
