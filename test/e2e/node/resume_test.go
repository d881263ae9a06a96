//go:build e2e && linux

package node

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/cpjoin/cpjoin/test/harness"
)

func promoteTwo(t *testing.T, snapshots string) []string {
	return []string{
		"node", "n2", "n3", "--yes", "--snapshot-dir", snapshots, "--patches", harness.Dir(t, map[string]string{
			"kube-scheduler+json.yaml":  addFlag("--v=1"),
			"kubeletconfiguration.yaml": "\ufeffhealthzBindAddress: 127.0.0.2\r\nhealthzPort: 10999\r\nmaxPods: 77\r\n",
		}),
	}
}

// testKilled shows that no timer takes away a member that the cluster has come to depend on.
func (r rig) testKilled(t *testing.T) {
	n3Before := r.fileState(t, 3)
	command := promoteTwo(t, t.TempDir())
	stopProbe := r.Probe(t.Context())
	r.Start(t, command...).SignalAfter("n2: promote the learner", syscall.SIGKILL).Wait()
	r.ExpectVoters(t, 1, "n1", "n2")
	r.expectBlocked(t, map[string]string{"interrupted-operation:n2": "has not finished"}, "n4")

	// Killed again with more timers running, and then left alone until they have all fired.
	r.Start(t, command...).SignalAfter("n2: point the kubelet", syscall.SIGKILL).Wait()
	if probe := stopProbe(); probe.Failed > 0 {
		t.Errorf("%d of %d API requests failed: %v", probe.Failed, probe.Total, probe.Errors)
	}
	harness.Eventually(t, func() error {
		const armed = "grep -ls armed /var/lib/cpjoin/guards/*/state || true"
		if left := r.Shell(t, 2, armed) + r.Shell(t, 3, armed); left != "" {
			return errors.New("still armed: " + left)
		}
		return nil
	})
	if manifests := r.Shell(t, 2, "ls /etc/kubernetes/manifests"); manifests != "etcd.yaml" {
		t.Errorf("n2 has the manifests %q, want only its voting member's", manifests)
	}
	r.Shell(t, 2,
		"test -s /etc/kubernetes/pki/etcd/peer.key; grep -qF 'https://"+r.Endpoint()+"' /etc/kubernetes/kubelet.conf")
	if after := r.fileState(t, 3); after != n3Before {
		t.Errorf("n3, which was only prepared, did not put itself back:\n%s", after)
	}
	r.ExpectVoters(t, 1, "n1", "n2")
	_, err := r.Etcd(t, 1).Put(briefly(t), "written-with-two-members", "yes")
	harness.Must(t, err)
}

func (r rig) testResumed(t *testing.T) {
	r.Apply(t, `{apiVersion: v1, kind: Service, metadata: {name: web},
		spec: {type: LoadBalancer, externalTrafficPolicy: Local, selector: {app: web}, ports: [{port: 80}]}}`)
	snapshots := t.TempDir()
	run := r.Plugin(t, promoteTwo(t, snapshots)...).Exits(0).Says(
		"Finish the interrupted promotion of n2", "node/n2 promoted", "node/n3 promoted", "holds the cluster's Secrets",
		"pod default/web-n2: keeps running", "service default/web: its pods here get no more traffic",
		"hand edit from n1: kube-apiserver: --encryption-provider-config=", "file from n1: /etc/encryption/config.yaml",
		"static pod from n1: /etc/kubernetes/manifests/haproxy.yaml", "patch from --patches: kubeletconfiguration.yaml")
	if strings.Contains(run.Stdout+run.Stderr, encryptionKey) {
		t.Error("the output holds the encryption key")
	}
	if saved, err := filepath.Glob(snapshots + "/*.db"); err != nil || len(saved) != 1 {
		t.Errorf("the snapshot directory holds %v (%v), want one file", saved, err)
	}
	r.ExpectVoters(t, 1, "n1", "n2", "n3")
	for _, node := range []int{2, 3} {
		r.expectControlPlane(t, node, 6443, true)
		r.expectKubeletTalksTo(t, node, r.address(node, 6443))
		r.expectLikePeer(t, node, 6443)
		r.Shell(t, node, "curl -sf 127.0.0.2:10999/healthz")
		expectContains(t, "the node",
			r.Kubectl(t, "get", "node", fmt.Sprintf("n%d", node), "-o", "jsonpath={.metadata.labels} {.spec.taints}"),
			excludeKey, `{"effect":"NoSchedule","key":"`+roleKey+`"}`)
	}
	r.ExpectNoLeftovers(t, 1, 2, 3)
}

// testFourth inherits one remembered patch and replaces the other. Its first run is killed as the learner catches up.
func (r rig) testFourth(t *testing.T) {
	patches := harness.Dir(t, map[string]string{"kubeletconfiguration.yaml": "{healthzPort: 0, maxPods: 77}"})
	command := []string{
		"node", "node/n4", "--yes", "--no-taint", "--no-snapshot", "--bind-port", "7443", "--patches", patches,
	}
	r.Start(t, command...).SignalAfter("start etcd as a learner", syscall.SIGKILL).Wait()
	r.Plugin(t, command...).Exits(0).
		Says("patch from n2: kube-scheduler+json.yaml", "etcd will have 4 members")
	r.ExpectVoters(t, 1, "n1", "n2", "n3", "n4")
	r.expectControlPlane(t, 4, 7443, true)
	r.expectKubeletTalksTo(t, 4, r.address(4, 7443))
	r.expectLikePeer(t, 4, 7443)
	if taints := r.Kubectl(t, "get", "node", "n4", "-o", "jsonpath={.spec.taints}"); taints != "" {
		t.Errorf("with --no-taint, n4 has the taints %s", taints)
	}
	r.ExpectNoLeftovers(t, 1, 2, 3, 4)
	r.awaitControlPlaneReady(t)
}
