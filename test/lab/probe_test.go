//go:build linux

package lab

import (
	"errors"
	"net/http"
	"testing"
	"testing/synctest"
	"time"
)

type roundTripper func() (*http.Response, error)

func (r roundTripper) RoundTrip(*http.Request) (*http.Response, error) { return r() }

func TestProbeCountsWhatAClientFeels(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		client := &http.Client{Transport: roundTripper(func() (*http.Response, error) {
			status := http.StatusOK
			switch time.Since(start) / probeInterval {
			case 2:
				return nil, errors.New("connection refused")
			case 3:
				status = http.StatusServiceUnavailable
			case 9:
				time.Sleep(2 * probeSlow) // still under way when the probe is stopped
			}
			return &http.Response{StatusCode: status, Body: http.NoBody}, nil
		})}
		stop := probe(t.Context(), client, "https://lab.invalid/")
		time.Sleep(950 * time.Millisecond)
		if got := stop(); got.Total != 10 || got.Failed != 2 || got.Slow != 1 || len(got.Errors) != 2 {
			t.Errorf("got %+v, want 10 reads, of which 2 failed and 1 was slow", got)
		}
	})
}
