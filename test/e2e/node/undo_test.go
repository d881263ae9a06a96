//go:build e2e && linux

package node

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/cpjoin/cpjoin/test/harness"
)

func addFlag(flag string) string {
	return fmt.Sprintf("[{op: add, path: /spec/containers/0/command/-, value: %q}]", flag)
}

func (r rig) testUndo(t *testing.T) {
	before := r.workerState(t, 2)
	failing := func(name, patch string, says ...string) func(*testing.T) *harness.Run {
		return func(t *testing.T) *harness.Run {
			return r.Plugin(t, "node", "n2", "--yes",
				"--patches", harness.Dir(t, map[string]string{name: patch})).Says(says...)
		}
	}
	for name, run := range map[string]func(*testing.T) *harness.Run{
		"etcd fails": failing("etcd+json.yaml", addFlag("--no-such-flag"), "last log lines of etcd-n2",
			"not defined: -no-such-flag"),
		"API server fails after the promotion": failing("kube-apiserver+json.yaml", addFlag("--no-such-flag"),
			"last log lines of kube-apiserver-n2", "unknown flag: --no-such-flag"),
		"kubelet fails": func(t *testing.T) *harness.Run {
			args := []string{
				"node", "n2", "--yes",
				"--patches", harness.Dir(t, map[string]string{"kubeletconfiguration.yaml": "maxPods: -1"}),
			}
			r.Plugin(t, args...).Exits(1).Says("blocking [kubelet-start:n2]", "maxPods", "nothing was changed")
			return r.Plugin(t, append(args, "--ignore-checks=kubelet-start")...).Says("the node rolled back",
				"maxPods")
		},
		"SIGINT once the kubelet is local": func(t *testing.T) *harness.Run {
			return r.Start(t, "node", "n2", "--yes").SignalAfter("point the kubelet", syscall.SIGINT).
				Wait().Says("interrupt")
		},
		"SIGTERM while another admin waits": func(t *testing.T) *harness.Run {
			first := r.Start(t, "node", "n2", "--yes").SignalAfter("copy the shared keys", syscall.SIGSTOP)
			r.Plugin(t, "node", "n3", "--yes").Exits(1).Says("root@", "holds the lock, for `kubectl cpjoin node n2 --yes`")
			return first.Signal(syscall.SIGTERM).Signal(syscall.SIGCONT).Wait()
		},
	} {
		ok := t.Run(name, func(t *testing.T) {
			run(t).Exits(1).Says("it is a worker as before")
			r.ExpectVoters(t, 1, "n1")
			r.expectWorker(t, 2, before)
			r.expectKubeletTalksTo(t, 2, r.Endpoint())
		})
		if !ok {
			return
		}
	}
}
