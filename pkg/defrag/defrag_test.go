package defrag

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/etcd"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

func TestRoomThatCannotBeCheckedIsAFinding(t *testing.T) {
	stacked := func(flag string) *cluster.Node {
		pod, err := staticpod.ParsePod(fmt.Appendf(nil, `{apiVersion: v1, kind: Pod, metadata: {name: etcd}, spec: {
containers: [{name: etcd, command: [etcd, %q], volumeMounts: [{name: disk, mountPath: /disk}]}],
volumes: [{name: disk, hostPath: {path: /disk}}]}}`, flag))
		if err != nil {
			t.Fatal(err)
		}
		node := &cluster.Node{}
		node.Manifests = staticpod.Manifests{kubeadm.Etcd: pod}
		return node
	}
	for name, test := range map[string]struct {
		node     *cluster.Node
		blocking int
	}{
		"an external member":       {nil, 0},
		"a configuration file":     {stacked("--config-file=/disk/etcd.yaml"), 1},
		"data outside its volumes": {stacked("--data-dir=/other"), 1},
		"only its log's directory": {stacked("--wal-dir=/disk"), 1},
	} {
		findings, err := checkRoom(t.Context(), &member{Member: etcd.Member{Name: "m"}, node: test.node})
		if err != nil || findings.Blocking() != test.blocking || !strings.Contains(fmt.Sprint(findings), "room") {
			t.Errorf("%s: got %v, %v", name, findings, err)
		}
	}
}
