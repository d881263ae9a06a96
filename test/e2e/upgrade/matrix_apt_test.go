//go:build e2e && matrix && linux

package upgrade

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cpjoin/cpjoin/test/lab"
)

// TestMatrixApt upgrades a control-plane node and a worker that apt manages. The last worker has plain binaries.
func TestMatrixApt(t *testing.T) {
	const packagedWorker, plainWorker = 2, 3
	packaged := []int{1, packagedWorker}
	r := up(t, lab.Options{Workers: 2, Images: []string{nextVersion}})
	repository, err := r.ServeApt(t.Context(), r.Version(), nextVersion)
	must(t, err)
	t.Cleanup(repository.Stop)
	for _, node := range packaged {
		must(t, r.Node(node).UseApt(t.Context(), repository))
		r.Shell(t, node, "apt-mark unhold kubectl; echo '# mine' >>/etc/default/kubelet")
	}

	t.Run("looking and preparing install nothing", func(t *testing.T) {
		const aptFiles = "find /etc/apt /var/lib/dpkg/status -type f -exec sha256sum {} +"
		before, aptBefore := r.everything(t), r.collect(t, aptFiles)
		r.upgrade(t, 0, "plan", noEtcdPatch)
		before.expectSame(t, r.everything(t))
		r.upgrade(t, 0, "prepare", noEtcdPatch, "--nodes=n1", "--yes").expectOutcome(t, "succeeded")
		r.Shell(t, 1, "ls /var/lib/cpjoin/prepared/*/packages/archives/kubelet_*.deb")
		aptBefore.expectSame(t, r.collect(t, aptFiles))
	})
	packagedStarts, plainStarts, expectWritesKept := r.kubeletStarts(t, packagedWorker),
		r.kubeletStarts(t, plainWorker), r.write(t)

	r.apply(t, 0, noEtcdPatch).expect(t, "succeeded n1=upgraded n2=upgraded n3=upgraded")

	r.expectFinished(t)
	t.Run("no write is lost", expectWritesKept)
	// Left to itself, the lab's kubelet package restarts the kubelet.
	if got, want := packagedStarts(), plainStarts(); got != want || want == 0 {
		t.Errorf("the kubelet started %d times on the worker with packages, and %d times on the one without", got, want)
	}
	for _, node := range packaged {
		t.Run(r.Node(node).Name+"'s packages", func(t *testing.T) { r.expectPackages(t, node, repository) })
	}
	t.Run("a second run needs no repository", func(t *testing.T) {
		repository.Stop()
		before := r.everything(t)
		r.apply(t, 0, noEtcdPatch).expectOutcome(t, "unchanged")
		before.expectSame(t, r.everything(t))
	})
}

// kubeletStarts returns a count of the starts from now on.
func (r rig) kubeletStarts(t *testing.T, node int) func() int {
	const log = "/run/kubelet-starts"
	r.Write(t, node, "/run/systemd/system/kubelet.service.d/count.conf",
		"[Service]\nExecStartPre=/bin/sh -c 'echo start >>"+log+"'\n")
	r.Shell(t, node, "touch "+log+"; systemctl daemon-reload")
	return func() int { return strings.Count(r.Shell(t, node, "cat "+log), "start") }
}

func (r rig) expectPackages(t *testing.T, node int, repository *lab.AptRepository) {
	t.Helper()
	for script, want := range map[string]string{
		`dpkg-query -W -f '${Package} ${Version} ${Status}\n' 'kube*'`: fmt.Sprintf(`kubeadm %s hold ok installed
kubectl %[1]s install ok installed
kubelet %[1]s hold ok installed
kubernetes-cni %[1]s install ok installed`, nextVersion+lab.PackageRevision),
		"cat " + lab.AptSources:                                            repository.Source(nextVersion),
		"tail -n 1 /etc/default/kubelet":                                   "# mine",
		"dpkg --audit; systemctl show -p NeedDaemonReload --value kubelet": "no",
	} {
		if got := r.Shell(t, node, script); got != want {
			t.Errorf("%s printed:\n%s\nwant:\n%s", script, got, want)
		}
	}
}
