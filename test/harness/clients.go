//go:build e2e && linux

package harness

import (
	"testing"

	"github.com/cpjoin/cpjoin/test/lab"
)

// Clients starts the named clients. The function that it returns stops them, and fails the test if a request has failed.
func (r *Rig) Clients(tb testing.TB, clients map[string]lab.Client) (expectNoFailure func()) {
	stops := map[string]func() lab.ProbeResult{}
	for name, client := range clients {
		stops[name] = r.ProbeAs(tb.Context(), client)
	}
	return func() {
		tb.Helper()
		for name, stop := range stops {
			result := stop()
			tb.Logf("%s: %d of %d requests failed, and %d were slow", name, result.Failed, result.Total, result.Slow)
			if result.Failed > 0 || result.Total == 0 {
				tb.Errorf("%s: %q", name, result.Errors[:min(len(result.Errors), 12)])
			}
		}
	}
}
