//go:build e2e && matrix && linux

package faults

import (
	"testing"

	"github.com/cpjoin/cpjoin/test/lab"
)

// workstationFaults leave every member running, so they go where a wrong move costs the quorum:
// between one member and two.
var workstationFaults = []fault{killed, interrupted, cutOff}

func TestFaultsAtEveryStep(t *testing.T) {
	asked := 0
	for _, s := range []scenario{
		{
			name: "one-to-two", options: lab.Options{Workers: 1}, cyclic: true,
			commands: []*command{promotion(2), removal(2)}, faults: workstationFaults,
			chosen: []chosen{
				{"node", "^note the promotion", diskFull("/var/lib/cpjoin")},
				{"node", "^issue its etcd certificates", diskFull("/var/lib/etcd")},
				{"node", "^issue its etcd certificates", peerPortBlocked},
				{"node", "^start etcd as a learner", silenced},
				{"node", "^start etcd as a learner", rivalled},
				{"node", "^mark it", cutOffInFull},
				{"remove", "^remove etcd member", silenced},
				{"remove", "^stop the API server", rivalled},
			},
		},
		{
			name: "two-to-three", options: lab.Options{ControlPlanes: 2, Workers: 1}, cyclic: true,
			commands: []*command{promotion(3), removal(3)}, faults: []fault{powerCycled},
			chosen: []chosen{
				{"node", "^promote the learner", peerPortBlocked},
				{"node", "^start the API server", leaderLost},
				{"remove", "^point the kubelet", leaderLost},
			},
		},
		{
			name: "migrate",
			// As in the clusters that are old enough to need migrating.
			options: lab.Options{
				ControlPlanes: 3, ClusterConfiguration: "featureGates: {ControlPlaneKubeletLocalMode: false}",
			},
			commands: []*command{socketMigration(3), annotationRepair(3)}, faults: everyFault,
			chosen: []chosen{{"migrate-config", "^write the CRI socket", silenced}},
		},
		{name: "certs", options: lab.Options{ControlPlanes: 3}, commands: []*command{renewal(3)}, faults: everyFault},
		{
			name: "endpoint", options: lab.Options{ControlPlanes: 3, Workers: 1}, commands: []*command{endpointMove(4)},
			faults: everyFault,
		},
		{
			name: "upgrade-worker", options: lab.Options{Version: oldVersion, Workers: 1, Images: []string{newVersion}},
			setUp:    func(t *testing.T, s *site) { s.Plugin(t, s.upgradeArgs("--control-plane-only")...).Exits(0) },
			commands: []*command{workerUpgrade(2)}, faults: everyFault,
			chosen: []chosen{{"upgrade worker", "^cordon", diskFull("/var/lib/cpjoin")}},
		},
		{
			name:    "upgrade-control-plane",
			options: lab.Options{Version: oldVersion, ControlPlanes: 3, Images: []string{newVersion}},
			commands: []*command{
				controlPlaneUpgrade(1), controlPlaneUpgrade(2), controlPlaneUpgrade(3), objectsUpgrade(),
			},
			faults: everyFault,
			chosen: []chosen{
				{"upgrade control plane", "^cordon", leaderLost},
				{"upgrade control plane", "^wait for the node", silenced},
			},
		},
	} {
		t.Run(s.name, func(t *testing.T) { asked += s.run(t) })
	}
	if asked == 0 && !t.Failed() {
		t.Error("FAULTS_PART and FAULTS_CASES match no case; docs/faults.md lists the parts")
	}
}
