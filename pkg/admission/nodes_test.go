package admission

import (
	"testing"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

var (
	gateOn  = map[string]bool{kubeadm.GateNodeLocalCRISocket: true}
	gateOff = map[string]bool{kubeadm.GateNodeLocalCRISocket: false}
)

func cluster(t *testing.T, version string, gates map[string]bool) Cluster {
	t.Helper()
	cluster, err := NewCluster(version, gates)
	if err != nil {
		t.Fatal(err)
	}
	return cluster
}

func TestMutateNode(t *testing.T) {
	for _, tc := range []struct {
		name            string
		cluster         Cluster
		marker, kubelet string
		stale           bool
	}{
		{"before the gate", cluster(t, "v1.31.4", gateOn), "v1", "v1.31.4", false},
		{"gate off by default", cluster(t, "v1.33.4", nil), "v1", "v1.33.4", false},
		{"gate turned on", cluster(t, "v1.33.4", gateOn), "v1", "v1.33.4", true},
		{"gate on by default", cluster(t, "v1.34.3", nil), "v1", "", true},
		{"gate turned off", cluster(t, "v1.34.3", gateOff), "v1", "v1.34.3", false},
		{"no marker", cluster(t, "v1.36.0", nil), "", "v1.36.0", false},
		{"marker of an unknown version", cluster(t, "v1.34.3", nil), "v2", "v1.34.3", false},
		{"never read", cluster(t, "v1.37.2", nil), "", "v1.37.2", true},
		{"node behind", cluster(t, "v1.37.2", nil), "", "v1.36.3", false},
		{"node of unknown version", cluster(t, "v1.37.2", nil), "", "", false},
		{"cluster behind", cluster(t, "v1.36.3", nil), "", "v1.37.2", false},
		{"unreadable configuration", Cluster{}, "v1", "v1.37.2", false},
	} {
		t.Run(tc.name, func(t *testing.T) {
			without := Node{
				KubeletVersion: tc.kubelet, Annotations: map[string]string{kubeadm.CRISocketMarker: tc.marker},
			}
			with := Node{
				KubeletVersion: tc.kubelet,
				Annotations: map[string]string{
					kubeadm.CRISocketMarker: tc.marker, kubeadm.CRISocketAnnotation: "unix:///run/x.sock",
				},
			}

			for removal, removes := range map[Removal]bool{
				RemoveVerified: tc.stale, RemoveAlways: tc.cluster.known, RemoveNever: false,
			} {
				want, wantAudit := "count CRISocketKept", "count CRISocketKept"
				if removes {
					want, wantAudit = "remove CRISocketRemoved", "warn CRISocketRemoved"
				}
				policy := Policy{Enforce, removal}
				if got := summary(policy.MutateNode(tc.cluster, Node{}, with)); got != want {
					t.Errorf("%s: got %q, want %q", removal, got, want)
				}
				if got := summary(Policy{Audit, removal}.MutateNode(tc.cluster, with, with)); got != wantAudit {
					t.Errorf("%s in audit mode: got %q, want %q", removal, got, wantAudit)
				}
				if got := policy.MutateNode(tc.cluster, with,
					without); (got.Reason == CRISocketRemovedEarly) == tc.stale {
					t.Errorf("%s: removal by hand gave %q", removal, summary(got))
				}
				if got := policy.MutateNode(tc.cluster, without, without); got != (Decision{}) {
					t.Errorf("%s: a node without the annotation gave %q", removal, summary(got))
				}
			}
		})
	}
}

func TestReadsInstanceFile(t *testing.T) {
	for _, tc := range []struct {
		cluster Cluster
		kubelet string
		want    bool
	}{
		{cluster(t, "v1.33.4", gateOn), "v1.33.4", true},
		{cluster(t, "v1.33.4", gateOn), "v1.31.4", false},
		{cluster(t, "v1.33.4", nil), "v1.33.4", false},
		{cluster(t, "v1.34.3", nil), "v1.34.3", true},
		{cluster(t, "v1.34.3", nil), "v1.33.4", false},
		{cluster(t, "v1.34.3", gateOff), "v1.34.3", false},
		{Cluster{}, "v1.37.2", false},
	} {
		if got := tc.cluster.ReadsInstanceFile(tc.kubelet); got != tc.want {
			t.Errorf("%+v: got %t", tc, got)
		}
	}
}

func TestNewClusterRefusesUnknownVersions(t *testing.T) {
	for _, version := range []string{"", "stable-1", "v1.99.0"} {
		if got, err := NewCluster(version, gateOn); err == nil || got.known {
			t.Errorf("%q gave %+v, %v", version, got, err)
		}
	}
}
