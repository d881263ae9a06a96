//go:build e2e && linux

// Package node times a promotion beside the same done by hand.
package node

import (
	"slices"
	"testing"
	"time"

	"github.com/cpjoin/cpjoin/test/harness"
	"github.com/cpjoin/cpjoin/test/lab"
)

const rounds = 5

type series struct {
	seconds        []float64
	failedRequests int
}

// BenchmarkPromotion makes n2 the second control-plane node, with cpjoin and by hand in turn, on one cluster.
func BenchmarkPromotion(b *testing.B) {
	rig := harness.Up(b, lab.Options{Workers: 1})
	var (
		ours, byHand series
		peakMemory   int64
	)
	for b.Loop() {
		for range rounds {
			ours.measure(b, rig, func() {
				peakMemory = max(peakMemory, rig.Plugin(quiet{b}, "node", "n2", "--yes").Exits(0).PeakMemory)
			})
			// Making the token and uploading the certificates are left out of the baseline's time.
			join, err := rig.JoinCommand(b.Context(), true)
			if err != nil {
				b.Fatal(err)
			}
			byHand.measure(b, rig, func() {
				rig.Kubectl(b, "drain", "n2", "--ignore-daemonsets")
				reset(b, rig)
				if _, err := rig.Node(2).Run(b.Context(), join...); err != nil {
					b.Fatal(err)
				}
			})
		}
	}
	b.Logf("cpjoin %.1f s, by hand %.1f s", ours.seconds, byHand.seconds)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(ours.median(), "cpjoin-median-s")
	b.ReportMetric(byHand.median(), "by-hand-median-s")
	b.ReportMetric(float64(ours.failedRequests), "cpjoin-failed-requests")
	b.ReportMetric(float64(byHand.failedRequests), "by-hand-failed-requests")
	b.ReportMetric(float64(peakMemory)/1e6, "cpjoin-peak-MB")
}

// measure times a promotion under the probe, and then makes n2 a worker again.
func (s *series) measure(b *testing.B, rig *harness.Rig, promote func()) {
	stopProbe, began := rig.Probe(b.Context()), time.Now()
	promote()
	s.seconds = append(s.seconds, time.Since(began).Seconds())
	s.failedRequests += stopProbe().Failed

	reset(b, rig)
	rig.Kubectl(b, "-n", "kube-system", "delete", "pod", "--force", "--field-selector", "spec.nodeName=n2")
	if _, err := rig.JoinWorker(b.Context(), 2); err != nil {
		b.Fatal(err)
	}
	rig.Kubectl(b, "-n", "kube-system", "rollout", "status", "daemonset/kube-proxy")
}

// reset deletes the Node too, since kubeadm refuses to join under the name of one that is Ready.
func reset(b *testing.B, rig *harness.Rig) {
	rig.Shell(b, 2, "kubeadm reset --force")
	rig.Kubectl(b, "delete", "node", "n2")
}

func (s *series) median() float64 { return slices.Sorted(slices.Values(s.seconds))[len(s.seconds)/2] }

// quiet keeps the plugin's output from crowding out the results.
type quiet struct{ testing.TB }

func (quiet) Logf(string, ...any) {}
