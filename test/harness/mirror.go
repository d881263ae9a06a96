//go:build e2e && linux

package harness

import "testing"

// Mirror serves those releases' programs until the test ends, and returns the value for --mirror.
func (r *Rig) Mirror(tb testing.TB, versions ...string) string {
	tb.Helper()
	url, stop, err := r.ServeMirror(tb.Context(), versions...)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(stop)
	return url
}
