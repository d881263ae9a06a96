package report

import (
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
)

const prefix = "cpjoin_webhook_"

// The webhook's metrics. Every label has a small, fixed set of values.
var (
	Reviews = metrics.NewCounterVec(&metrics.CounterOpts{
		Name: prefix + "reviews_total", Help: "Admission reviews, by path and result.",
	}, []string{"path", "result"})
	ReviewSeconds = metrics.NewHistogramVec(&metrics.HistogramOpts{
		Name: prefix + "review_duration_seconds", Help: "Time taken to read and answer a review.",
		Buckets: metrics.ExponentialBuckets(0.00025, 2, 12),
	}, []string{"path"})
	findings = metrics.NewCounterVec(&metrics.CounterOpts{
		Name: prefix + "findings_total", Help: "What the rules found and what was done about it, dry runs excluded.",
	}, []string{"source", "reason", "action"})
	Outstanding = metrics.NewGaugeVec(&metrics.GaugeOpts{
		Name: prefix + "outstanding_objects",
		Help: "Nodes and pods that the sweep has left as they are, by reason. Only the leader counts.",
	}, []string{"reason"})
	SweepErrors = metrics.NewCounter(&metrics.CounterOpts{
		Name: prefix + "sweep_errors_total", Help: "Objects that the sweep failed to handle, and will try again.",
	})
	Leader = metrics.NewGauge(&metrics.GaugeOpts{
		Name: prefix + "sweep_leader", Help: "1 on the replica that sweeps.",
	})
	ClusterConfigReadable = metrics.NewGauge(&metrics.GaugeOpts{
		Name: prefix + "cluster_config_readable",
		Help: "1 if kubeadm's ClusterConfiguration was read. At 0 no annotation is removed.",
	})
	CertificateExpiry = metrics.NewGauge(&metrics.GaugeOpts{
		Name: prefix + "certificate_expiry_timestamp_seconds", Help: "When the self-made serving certificate expires.",
	})
)

func init() {
	legacyregistry.MustRegister(Reviews, ReviewSeconds, findings, Outstanding, SweepErrors, Leader,
		ClusterConfigReadable, CertificateExpiry)
}
