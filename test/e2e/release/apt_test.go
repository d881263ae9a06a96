//go:build e2e && linux

package release

import (
	"runtime"
	"testing"

	"github.com/cpjoin/cpjoin/pkg/release"
	"github.com/cpjoin/cpjoin/test/lab"
)

const (
	packageStates = `dpkg-query -W -f '${Package} ${Version} ${Status}\n' 'kube*'`
	aptFiles      = "find /etc/apt /var/lib/apt /var/cache/apt /var/lib/dpkg/status -type f -exec cksum {} + | sort"
	keyring       = "/etc/apt/keyrings/kubernetes-apt-keyring.gpg"
)

func packagedAt(manager, version string) release.Installation {
	return release.Installation{
		Binaries: binaryPaths, Manager: manager, PackageVersion: version,
		Packages: map[string]string{"kubeadm": "kubeadm", "kubelet": "kubelet", "kubectl": "kubectl"},
	}
}

func (r rig) testApt(t *testing.T) {
	repository, err := r.ServeApt(t.Context(), r.Version(), next)
	must(t, err)
	defer repository.Stop()
	must(t, r.Node(1).UseApt(t.Context(), repository))
	r.Shell(t, 1, "apt-mark unhold kubectl; echo '# mine' >>/etc/default/kubelet")
	installed, dir := r.inspect(t, packagedAt("apt", "v"+r.Version())), r.dir(t, "apt")
	packages := r.emptyDownloader(t)
	stage := func(version string) error {
		return packages.Stage(t.Context(), r.host, runtime.GOARCH, installed, version, dir)
	}
	install := func() error { return packages.InstallPackages(t.Context(), r.host, installed, target, dir) }
	expectNodeUntouched := r.unchanged(t, installedBinaries+"; "+aptFiles)
	expectKept := r.unchanged(t, "pgrep -x kubelet; cat /etc/default/kubelet")

	t.Run("a release that the repository lacks", func(t *testing.T) {
		expectError(t, stage("v1.34.99"), "No repository has kubeadm 1.34.99", "--binaries")
	})
	t.Run("a repository that the node does not trust", func(t *testing.T) {
		r.Shell(t, 1, "mv "+keyring+" /run/keyring; cp /usr/share/keyrings/debian-archive-keyring.gpg "+keyring)
		defer r.Shell(t, 1, "mv /run/keyring "+keyring)
		expectError(t, stage(target), "NO_PUBKEY")
		expectError(t, install(), "not whole")
	})
	t.Run("staging installs nothing", func(t *testing.T) {
		must(t, stage(target))
		r.expectStaged(t, dir)
		expectNodeUntouched(t)
	})
	repository.Stop()
	t.Run("what is staged needs no repository", func(t *testing.T) {
		r.Shell(t, 1, "echo >>"+dir+"/bin/kubectl")
		must(t, stage(target))
		r.expectStaged(t, dir)
	})
	t.Run("a failed installation keeps the holds", func(t *testing.T) {
		// dpkg unpacks the packages, and then refuses to configure them.
		const hook = "/etc/apt/apt.conf.d/99fail"
		r.Write(t, 1, hook, `DPkg::Options { "--pre-invoke=test $DPKG_HOOK_ACTION != configure"; };`+"\n")
		defer r.Shell(t, 1, "rm "+hook)
		expectError(t, install(), "cannot install the packages of "+next)
		r.expect(t, "apt-mark showhold | xargs", "kubeadm kubelet")
		r.expect(t, "dpkg-query -W -f '${db:Status-Status}' kubelet", "unpacked")
		r.inspect(t, packagedAt("apt", "v"+r.Version()))
	})
	t.Run("installing finishes it, and restarts nothing", func(t *testing.T) {
		must(t, stage(target))
		must(t, install())
		r.expect(t, packageStates, `kubeadm 1.34.3-1.1 hold ok installed
kubectl 1.34.3-1.1 install ok installed
kubelet 1.34.3-1.1 hold ok installed
kubernetes-cni 1.34.3-1.1 install ok installed`)
		r.expect(t, "cat "+lab.AptSources, repository.Source(next))
		r.expect(t,
			"systemctl show -p NeedDaemonReload --value kubelet; dpkg --audit; apt-mark showauto kubernetes-cni",
			"no\nkubernetes-cni")
		r.expectTargetIn(t, "/usr/bin")
		r.inspect(t, packagedAt("apt", target))
		expectKept(t)
	})
	t.Run("installing again does nothing", func(t *testing.T) {
		defer r.unchanged(t, installedBinaries+"; "+aptFiles)(t)
		r.Shell(t, 1, "rm -r "+dir)
		must(t, install())
	})
	t.Run("left to itself, the package does restart the kubelet", func(t *testing.T) {
		r.expectRestartBy(t, "/var/lib/dpkg/info/kubelet.postinst configure "+r.Version())
	})
}

func (r rig) expectRestartBy(t *testing.T, script string) {
	t.Helper()
	const started = "systemctl show -p InvocationID --value kubelet"
	before := r.Shell(t, 1, started)
	r.Shell(t, 1, script)
	if r.Shell(t, 1, started) == before {
		t.Error("the kubelet was not restarted, so it proves nothing that installing did not restart it")
	}
}
