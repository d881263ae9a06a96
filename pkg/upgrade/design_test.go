package upgrade

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/hook"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

func TestWhenAWorkerIsDrained(t *testing.T) {
	const target = "v1.34.3"
	for _, test := range []struct {
		name, kubelet string
		options       Options
		drainedBefore bool
		want          bool
	}{
		{"a new minor", "v1.33.4", Options{}, false, true},
		{"with --no-drain", "v1.33.4", Options{NoDrain: true}, false, false},
		{"a new patch", "v1.34.1", Options{Hooks: hook.Commands{AfterNode: "reboot"}}, false, false},
		{"resumed, with a hook still to run", target, Options{Hooks: hook.Commands{AfterNode: "reboot"}}, true, true},
		{"resumed, with no hook", target, Options{}, true, false},
		{"a new patch, with a script", "v1.34.1", Options{Script: &hook.Script{}}, false, true},
	} {
		v := &versionStep{version: target}
		n := &node{
			job:     &job{options: test.options, versionSteps: []*versionStep{v}, nodes: make([]*node, 2)},
			Node:    &cluster.Node{Object: &corev1.Node{}},
			drained: test.drainedBefore, patchesAt: map[*versionStep]staticpod.Patches{},
		}
		u := &nodeUpgrade{node: n, to: v, after: host.Files{}, fromKubelet: test.kubelet}
		if err := u.adopt(rendering{}); err != nil || u.drains != test.want {
			t.Errorf("%s: drains is %t (%v)", test.name, u.drains, err)
		}
	}
}
