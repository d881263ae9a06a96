//go:build e2e && matrix && linux

package machine

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/test/harness"
)

// trap stands in for mv, by which every write ends. It lets the chosen rename reach the disk, as the file system may at
// any moment, but none of the data that has not been synced. Then it calls for the power cut, and holds its siblings.
const trap = `#!/bin/sh
for target; do :; done
[ -p /run/cut ] || exec /usr/bin/mv "$@"
case $target in
  %s) /usr/bin/mv "$@"; sync "${target%%/*}/"; echo >/run/cut; sleep 600 ;;
  /usr/bin/kube*) sleep 600 ;;
esac
exec /usr/bin/mv "$@"
`

// cutPowerAt runs a command until the machine renames a file to that pattern. The plugin dies with the power, so the
// machine comes back alone.
func (r *rig) cutPowerAt(t *testing.T, pattern string, command []string) {
	node := r.Node(machine)
	harness.Must(t, node.WriteFile(t.Context(), "/usr/local/bin/mv", fmt.Appendf(nil, trap, pattern), 0o755))
	r.Shell(t, machine, "sync; mkfifo /run/cut")
	run := r.Start(t, command...)
	call := make(chan error, 1)
	go func() {
		_, err := node.Run(t.Context(), "cat", "/run/cut")
		call <- err
	}()
	select {
	case err := <-call:
		harness.Must(t, err)
	case <-run.Ended():
		run.Wait()
		t.Fatalf("the command ended before it wrote %s", pattern)
	}
	harness.Must(t, node.PowerOff(t.Context()))
	run.Signal(syscall.SIGKILL).Wait()
	r.powerOn(t)
}

func (r *rig) powerOn(t *testing.T) {
	harness.Must(t, r.Node(machine).PowerOn(t.Context()))
	r.Shell(t, machine, "rm -f /usr/local/bin/mv")
	harness.Eventually(t, func() error {
		return r.Command(t.Context(), "kubectl", "get", "--raw", "/api/v1/nodes/n2/proxy/healthz").Run()
	})
}

func (r *rig) powerCuts(t *testing.T) {
	for _, write := range []struct{ kind, pattern string }{
		{"a guard", "/var/lib/cpjoin/guards/*/timeout"}, {"a file", kubeadm.KubeletConfig},
	} {
		harness.Step(t, write.kind, func(t *testing.T) {
			read := func() string { return r.Shell(t, machine, "cat "+kubeadm.KubeletConfig) }
			old, command := read(), r.configCommand(t)
			r.cutPowerAt(t, write.pattern, command)
			afterCut := read()
			r.Plugin(t, command...).Exits(0)
			r.ExpectMaxPods(t, machine, r.maxPods)
			if afterCut != old && afterCut != read() {
				t.Errorf("after the cut, the kubelet's configuration was neither the old nor the new:\n%s", afterCut)
			}
			r.expectTidy(t)
		})
	}
	harness.Step(t, "a guard's removal", func(t *testing.T) {
		// The file system then commits nothing by itself before the cut.
		r.Shell(t, machine, "mount -o remount,commit=600 /")
		r.configure(t)
		harness.Must(t, r.Node(machine).PowerOff(t.Context()))
		r.powerOn(t)
		r.ExpectMaxPods(t, machine, r.maxPods)
		const guards = "ls -d /var/lib/cpjoin/guards/* /etc/systemd/system/cpjoin-* /etc/systemd/system/*/cpjoin-*"
		if left := r.Shell(t, machine, guards+" 2>/dev/null || true"); left != "" {
			t.Errorf("the cut has brought back:\n%s", left)
		}
		r.configure(t)
		r.expectTidy(t)
	})
	harness.Step(t, "a swap of binaries", func(t *testing.T) {
		old := r.releases[0]
		command := r.upgradeCommand(t)
		r.cutPowerAt(t, "/usr/bin/kubelet", command)
		harness.Eventually(t, func() error {
			versions, err := r.Node(machine).Run(t.Context(), "sh", "-ec", `test ! -e /var/lib/cpjoin/guards/upgrade/state
				kubeadm version -o short; kubelet --version; /proc/$(pgrep -o -x kubelet)/exe --version`)
			if err != nil || strings.Count(versions, "v"+old) != 3 {
				return fmt.Errorf("the machine is not back on %s: %q, %w", old, versions, err)
			}
			return nil
		})
		r.Plugin(t, command...).Exits(0)
		r.ExpectRunning(t, machine, r.releases[0], "kubelet")
		r.expectTidy(t)
	})
}
