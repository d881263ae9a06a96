//go:build e2e && linux

package lifecycle

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/status"
	"github.com/cpjoin/cpjoin/test/harness"
)

func (r rig) testStatus(t *testing.T) {
	if !t.Run("healthy", r.testStatusOfHealthy) {
		return
	}
	t.Run("restricted", r.testStatusRestricted)
	t.Run("annotations", r.testStatusOfAnnotations)
	t.Run("operation", r.testStatusOfOperation)
	t.Run("powered off", r.testStatusOfPoweredOff)
	r.ExpectNoLeftovers(t, 4)
}

// wellInside is wellAndSeen for --deep.
func (r rig) wellInside(s statusResult) error {
	leaders := 0
	for _, node := range s.Nodes {
		if node.Etcd == nil || node.Etcd.Role != "voter" || !node.Etcd.Healthy || node.Etcd.DatabaseBytes == 0 ||
			node.KubeadmVersion != "v"+r.Version() ||
			!strings.HasPrefix(node.NearestExpiry.Certificate, kubeadm.KubernetesDir) {
			return fmt.Errorf("%s is not described in full", node.Name)
		}
		if node.Etcd.Leader {
			leaders++
		}
	}
	if leaders != 1 || s.Tolerance.Failures != 1 || s.Tolerance.Estimated {
		return fmt.Errorf("%d leaders, and it survives %+v", leaders, s.Tolerance)
	}
	return wellAndSeen(s)
}

func (r rig) testStatusOfHealthy(t *testing.T) {
	report, version := r.awaitStatus(t, wellAndSeen, "--yes", "--dry-run"), "v"+r.Version()
	for i, seen := range report.Nodes {
		server := r.Shell(t, i+1, "sed -n 's|.*server: https://||p' /etc/kubernetes/kubelet.conf")
		served := r.Shell(t, i+1, "cat /etc/kubernetes/pki/apiserver.crt")
		if seen.Condition != status.Ready || seen.KubeletVersion != version ||
			seen.APIEndpoint != r.apiEndpointOf(i+1) || seen.KubeletServer != server ||
			len(seen.Components) != 4 || seen.Components[kubeadm.Scheduler].Version != version ||
			!seen.NearestExpiry.NotAfter.Equal(endOfCertificate(t, served)) {
			t.Errorf("status says %+v; its kubelet.conf names %s", seen, server)
		}
	}
	if report.Tolerance.Failures != 1 || !report.Tolerance.Estimated {
		t.Errorf("it survives %+v", report.Tolerance)
	}

	run, requests := r.Requests(t, "status")
	run.Says("KUBELET POINTS AT", r.apiEndpointOf(2), "Operation:  none", "pass --deep")
	if len(requests) == 0 ||
		slices.ContainsFunc(requests, func(request string) bool { return !strings.HasPrefix(request, "GET ") }) {
		t.Errorf("status must only read, but made the requests %q", requests)
	}
}

func (r rig) testStatusRestricted(t *testing.T) {
	lacks := func(exitCode int, reasons ...string) func(statusResult) error {
		return func(s statusResult) error {
			var denied []string
			for _, unseen := range s.Unseen {
				if reason, found := strings.CutPrefix(unseen.Why, "you may not "); found {
					denied = append(denied, reason)
				}
			}
			if !slices.Equal(denied, reasons) {
				return fmt.Errorf("denied %q, want %q", denied, reasons)
			}
			return s.finds(exitCode)
		}
	}
	const (
		config, info  = "get ConfigMap kube-system/kubeadm-config", "get ConfigMap kube-public/cluster-info"
		lock, journal = "get Lease kube-system/cpjoin", "get ConfigMap kube-system/cpjoin-journal"
	)

	reader := r.account(t, "status-reader", readerRule)
	if seen := r.awaitStatus(t, lacks(0, "get nodes/proxy"), reader...); seen.Operation.State != status.Idle ||
		seen.Tolerance.Failures != 1 {
		t.Errorf("a reader sees %+v and %+v", seen.Operation, seen.Tolerance)
	}
	r.awaitStatus(t, func(s statusResult) error { return s.finds(2, "warning permissions:", "warning permissions:") },
		append(reader, "--deep")...)
	r.awaitStatus(t, lacks(0, config, info, "get and list nodes", lock, journal, "get nodes/proxy"),
		r.account(t, "status-pods", `{apiGroups: [""], resources: [pods], verbs: [list]}`)...)
	r.awaitStatus(t, lacks(2, config, info, "list pods in kube-system", lock, journal, "get nodes/proxy"),
		r.account(t, "status-nodes", `{apiGroups: [""], resources: [nodes], verbs: [list]}`)...)
}

func (r rig) testStatusOfAnnotations(t *testing.T) {
	lists := r.watchEndpoints(t)
	lists.await(1, 2, 3)
	restoreMissing := r.annotateAPIServer(t, 2, "-")
	lists.await(1, 3)
	restoreWrong := r.annotateAPIServer(t, 3, "="+r.apiEndpointOf(4))
	lists.await(1, 4)
	r.awaitStatus(t, func(s statusResult) error {
		return s.finds(1, "blocking annotation-missing:n2", "blocking annotation-wrong:n3")
	})
	r.awaitStatus(t, func(s statusResult) error {
		return s.finds(0, "waived annotation-missing:n2", "waived annotation-wrong:n3")
	}, "--ignore-checks", "annotation-missing,annotation-wrong:n3")
	run := r.Plugin(t, "endpoints").Exits(0).Says("n2 is left out", "but the flags give "+r.apiEndpointOf(3))
	if want := r.apiEndpointOf(1) + "\n" + r.apiEndpointOf(4) + "\n"; run.Stdout != want {
		t.Errorf("endpoints printed %q, want %q", run.Stdout, want)
	}
	restoreMissing()
	restoreWrong()
	lists.await(1, 2, 3)
}

func (r rig) testStatusOfOperation(t *testing.T) {
	const firstStep = "note the promotion in the journal"
	promote := []string{"node", "n4", "--yes", "--no-snapshot"}
	helpers := func() string {
		return r.Kubectl(t, "-n", "kube-system", "get", "pods", "-l", "cpjoin.github.io/run", "-o", "name")
	}
	frozen := r.Start(t, promote...).SignalAfter(firstStep, syscall.SIGSTOP)
	before := helpers()
	running := r.awaitStatus(t, r.wellInside, "--deep").Operation
	if running.State != status.Running || !strings.Contains(running.Lock.Command, "node n4") {
		t.Errorf("a run holds the lock, but status says %+v", running)
	}
	if after := helpers(); after != before || before == "" {
		t.Errorf("the helper pods were %q, and after --deep they are %q", before, after)
	}

	frozen.Signal(syscall.SIGKILL).Wait()
	interrupted := r.awaitStatus(t, func(s statusResult) error {
		return s.finds(1, "blocking interrupted-operation:n4")
	})
	if interrupted.Operation.State != status.Interrupted {
		t.Errorf("the run was killed, but status says %+v", interrupted.Operation)
	}
	r.Plugin(t, "status").Exits(1).Says("Operation:  interrupted",
		"run `kubectl cpjoin node n4 --no-snapshot --yes`")

	r.Start(t, promote...).SignalAfter(firstStep, syscall.SIGINT).Wait().Exits(1)
	if undone := r.awaitStatus(t, wellAndSeen).Operation; undone.State != status.Idle {
		t.Errorf("the run was undone, but status says %+v", undone)
	}
}

func (r rig) testStatusOfPoweredOff(t *testing.T) {
	before := r.containersOn(t, "n3")
	harness.Must(t, r.Node(3).PowerOff(t.Context()))
	// Nobody is there to mirror it again.
	r.deletePodAtOnce(t, "kube-scheduler-n3")
	down := r.awaitStatus(t, func(s statusResult) error {
		const member, mirror = "blocking etcd-health:n3", "blocking mirror-pod-missing:n3"
		// Kubernetes notices after most of a minute.
		if s.Nodes[2].Condition == status.NotReady {
			return s.finds(1, member, mirror, "blocking node-not-ready:n3")
		}
		return s.finds(1, member, mirror, "blocking node-silent:n3")
	}, "--deep")
	if n3 := down.Nodes[2]; down.Tolerance.Failures != 0 || n3.Etcd.Healthy ||
		n3.Components[kubeadm.Scheduler].Condition != status.Missing ||
		n3.Components[kubeadm.APIServer].Condition != status.Unknown {
		t.Errorf("with n3 off, status says %+v and %+v", n3, down.Tolerance)
	}
	harness.Must(t, r.Node(3).PowerOn(t.Context()))
	r.awaitNewContainers(t, "n3", before)
	r.awaitStatus(t, wellAndSeen)
}
