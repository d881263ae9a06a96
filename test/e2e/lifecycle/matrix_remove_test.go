//go:build e2e && matrix && linux

package lifecycle

import (
	"testing"

	"github.com/cpjoin/cpjoin/test/harness"
	"github.com/cpjoin/cpjoin/test/lab"
)

func TestMatrixTwoDeadOfFive(t *testing.T) {
	r := rig{harness.Up(t, lab.Options{Workers: 4})}
	r.DiagnoseOnFailure(t)
	r.Plugin(t, "node", "n2", "n3", "n4", "n5", "--yes").Exits(0)
	for _, node := range []int{4, 5} {
		harness.Must(t, r.Node(node).PowerOff(t.Context()))
	}
	r.awaitNotReady(t, 4)
	r.awaitNotReady(t, 5)
	r.Kubectl(t, "delete", "node", "n5")
	r.expectRefused(t, []string{"n2"}, "etcd-quorum: only 2 of the 4")

	r.Plugin(t, "remove", "n5", "--yes").Exits(0).Says("it has no Node",
		"drop from its backends: "+r.Node(5).Address.String())
	r.Plugin(t, "remove", "n4", "--yes").Exits(0).Says("Its disk still holds")
	r.ExpectVoters(t, 1, "n1", "n2", "n3")
	r.expectNoTraceInAPI(t, 4)
	r.expectNoTraceInAPI(t, 5)
	r.Kubectl(t, "get", "node", "n4")
	r.Plugin(t, "remove", "n4", "--yes").Exits(0).Says("nothing changed")
	r.Plugin(t, "remove", "n4", "--delete-node", "--yes").Exits(0).Says("node/n4 deleted")
	r.ExpectNoLeftovers(t, 1, 2, 3)
}

func TestMatrixRemoveWithExternalEtcd(t *testing.T) {
	r := rig{harness.Up(t, lab.Options{Version: "1.37.2", IPv6: true, ExternalEtcd: true})}
	r.DiagnoseOnFailure(t)
	_, err := r.Boot(t.Context(), 2)
	harness.Must(t, err)
	run := r.Start(t, "node", "n2", "--new", "--yes", "-o", "json")
	r.joinAsTold(t, 2, run)
	run.Wait().Exits(0)
	r.Plugin(t, "remove", "n1", "--yes").Exits(0).Says("demoted",
		"delete its copies of the control plane's files: "+lab.ExternalEtcdDir)
	r.expectDemoted(t, 1, r.Endpoint())
	r.ExpectNoLeftovers(t, 1, 2)
}

// TestMatrixGiveUpAPromotion goes between one member and two, where a wrong move costs the quorum.
func TestMatrixGiveUpAPromotion(t *testing.T) {
	r := rig{harness.Up(t, lab.Options{Workers: 2})}
	r.DiagnoseOnFailure(t)
	giveUp := func(name, afterStep, meanwhile string, nodes ...int) {
		if !t.Run(name, func(t *testing.T) {
			r.killPromotion(t, afterStep, nodes...)
			r.Shell(t, 2, meanwhile)
			r.giveUpPromotion(t, 1, nodes...)
		}) {
			t.FailNow()
		}
	}
	for _, step := range []string{
		"copy the shared keys", "start etcd as a learner", "promote the learner", "start the API server", "mark it as",
	} {
		giveUp("killed after "+step, step, "true", 2)
	}
	giveUp("its guard has fired", "point the kubelet",
		"guard=/var/lib/cpjoin/guards/join-start; touch $guard/abort; while [ -e $guard ]; do sleep 0.1; done", 2)
	giveUp("of two nodes", "promote the learner", "true", 2, 3)
}
