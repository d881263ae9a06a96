package host

import (
	"context"
	_ "embed"
	"time"
)

//go:embed scripts/working.sh
var workingScript string

const lookTimeout = 15 * time.Second

// awaitSilence returns once a try has had its time and is no longer seen to work, or either context has ended.
// run is the caller's: once that has ended, nobody waits for more progress.
func (h *Host) awaitSilence(try, run context.Context, mark string, script Script, limit time.Duration) {
	for {
		select {
		case <-try.Done():
			return
		case <-time.After(limit):
		}
		if !script.whileWorking {
			return
		}
		look := Script{Name: "look-for-work", Text: workingScript, Args: []string{mark}, Timeout: lookTimeout}
		if output, err := h.attempt(run, look, lookTimeout); err != nil || string(output) != "working\n" {
			return
		}
	}
}

// kubeletAnswers tells a node that is slow from one that is gone.
func (h *Host) kubeletAnswers(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	return h.pool.client.CoreV1().RESTClient().Get().Resource("nodes").Name(h.Node).SubResource("proxy").
		Suffix("healthz").MaxRetries(0).Do(ctx).Error() == nil
}
