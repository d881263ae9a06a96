//go:build e2e && matrix && linux

package trial_test

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/drain"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

func (r rig) observations(t *testing.T) {
	room, err := cluster.InspectCapacity(t.Context(), r.on.Host, "/var/lib/etcd", "/var/lib/not/yet")
	must(t, err)
	expect(t, judged(check.DiskTooFull("n1", room, map[string]int64{"/var/lib/etcd": 1, "/var/lib/not/yet": 1})))
	expect(t, judged(check.DiskTooFull("n1", room, map[string]int64{"/var/lib/not/yet": 1 << 50})),
		"MiB for /var/lib/not/yet")

	r.Kubectl(t, "get", "endpoints")
	server := netip.MustParseAddrPort(r.rendered[kubeadm.APIServer].Annotations[kubeadm.APIEndpointAnnotation])
	called, err := cluster.ReadDeprecatedAPIs(t.Context(), r.on.Host, "kubectl", server)
	if err != nil || !slices.Contains(called, cluster.DeprecatedAPI{Version: "v1", Resource: "endpoints"}) {
		t.Errorf("deprecated APIs: %v, %v", called, err)
	}

	state, err := cluster.Observe(t.Context(), r.Client())
	must(t, err)
	files, err := r.on.Host.Read(t.Context(), 3, kubeadm.KubernetesDir)
	must(t, err)
	expect(t, judged(check.CertificateExpiry("n1", files, state.Config, false, time.Now())))
	// Seven certificates and four kubeconfigs last a year. Of those, super-admin.conf only warns.
	if findings := check.CertificateExpiry("n1", files, state.Config, true, time.Now().AddDate(2, 0, 0)); len(
		findings) != 11 || findings.Blocking() != 10 {
		t.Errorf("in two years: %+v", findings)
	}
}

func (r rig) drains(t *testing.T) {
	r.Apply(t, `
apiVersion: v1
kind: Pod
metadata: {name: lone, labels: {app: lone}}
spec: {nodeName: n1, terminationGracePeriodSeconds: 1, containers: [{name: c, image: "`+r.PauseImage()+
		`"}], volumes: [{name: v, emptyDir: {}}]}
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: keep}, spec: {minAvailable: 1, selector: {matchLabels: {app: lone}}}}`)
	r.Kubectl(t, "wait", "pdb/keep", "--for=jsonpath={.status.currentHealthy}=1", "--timeout=4m")
	expect(t, func() (check.Findings, error) {
		return drain.Obstacles(t.Context(), r.Client(), []string{"n1"}, drain.Options{})
	}, "--force-drain", "--delete-emptydir-data", "PodDisruptionBudget default/keep allows no eviction even when")

	options := drain.Options{Force: true, DeleteEmptyDirData: true, Timeout: 5 * time.Second}
	err := drain.Drain(t.Context(), r.Client(), "n1", options)
	t.Log(err)
	if err == nil ||
		!strings.Contains(err.Error(), "pod default/lone cannot be evicted under PodDisruptionBudget default/keep") {
		t.Error("the budget did not stop the drain, or was not named")
	}

	r.Kubectl(t, "delete", "pdb/keep")
	options.Timeout = 4 * time.Minute
	must(t, drain.Drain(t.Context(), r.Client(), "n1", options))
	pods := r.Kubectl(t, "get", "pods", "-A", "-o", "name")
	if strings.Contains(pods, "pod/lone") || !strings.Contains(pods, "cpjoin-helper") ||
		!strings.Contains(pods, "kube-proxy") {
		t.Errorf("after the drain:\n%s", pods)
	}
}

func judged(findings check.Findings) func() (check.Findings, error) {
	return func() (check.Findings, error) { return findings, nil }
}
