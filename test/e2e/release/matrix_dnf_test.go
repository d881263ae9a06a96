//go:build e2e && matrix && linux

package release

import (
	_ "embed"
	"runtime"
	"strings"
	"testing"

	"github.com/cpjoin/cpjoin/pkg/release"
	"github.com/cpjoin/cpjoin/test/lab"
)

//go:embed testdata/use-dnf.sh
var useDnf string

// TestMatrixDnf runs Debian's build of dnf 4 and rpm, since the lab has no other distribution.
func TestMatrixDnf(t *testing.T) {
	onCluster(t, func(r rig) { r.testDnf(t, "/etc/dnf/plugins/versionlock.list") }, func(cluster *lab.Cluster) {
		must(t, cluster.Node(1).AddPrograms(t.Context(), "dnf", "dnf-plugins-core", "rpm", "createrepo-c",
			"gpg", "gpg-agent"))
	})
}

func TestMatrixDnf5(t *testing.T) {
	onCluster(t, func(r rig) { r.testDnf(t, "/etc/dnf/versionlock.toml") }, func(cluster *lab.Cluster) {
		must(t, cluster.Node(1).AddNewPrograms(t.Context(), "dnf5", "rpm", "createrepo-c", "gpg", "gpg-agent"))
	})
}

func (r rig) testDnf(t *testing.T, versionLocks string) {
	const (
		repository = "/etc/yum.repos.d/kubernetes.repo"
		versions   = `rpm -qa --qf '%{NAME}-%{VERSION}\n' 'kube*' | sort | xargs`
	)
	programs, dir := r.dir(t, "programs"), r.dir(t, "dnf")
	must(t, r.localDownloader(t).Stage(t.Context(), r.host, runtime.GOARCH, release.Installation{}, target, programs))
	_, err := r.Node(1).Run(t.Context(), "sh", "-c", useDnf, "sh", r.Version(), next, programs+"/bin")
	must(t, err)
	// Each of the three ways to hold a package: an exclude, a version lock, and a repository that is disabled.
	r.Shell(t, 1,
		"dnf versionlock add kubelet; sed -i s/enabled=1/enabled=0/ "+repository+
			"; echo '# mine' >>/etc/sysconfig/kubelet")

	installed, packages := r.inspect(t, packagedAt("dnf", "v"+r.Version())), r.emptyDownloader(t)
	stage := func(version string) error {
		return packages.Stage(t.Context(), r.host, runtime.GOARCH, installed, version, dir)
	}
	repositoryBefore := r.Shell(t, 1, "cat "+repository)
	expectNodeUntouched := r.unchanged(t, installedBinaries+"; "+versions+"; cat "+repository)
	expectKept := r.unchanged(t, "pgrep -x kubelet; cat /etc/sysconfig/kubelet; grep kubelet "+versionLocks)

	t.Run("a release that the repository lacks", func(t *testing.T) {
		expectError(t, stage("v1.34.99"), "kubeadm-1.34.99", "--binaries")
	})
	t.Run("a package that is not signed", func(t *testing.T) {
		r.Shell(t, 1, `cp -a /srv/rpm/core: /srv/signed; cd /srv/rpm/core:/stable:/v1.34/rpm
			rpmsign -D '__gpg /usr/bin/gpg' --delsign */kubernetes-cni-*.rpm; createrepo_c --quiet .`)
		defer r.Shell(t, 1, "rm -r /srv/rpm/core:; mv /srv/signed /srv/rpm/core:")
		expectError(t, stage(target), "not signed")
	})
	t.Run("staging installs nothing", func(t *testing.T) {
		must(t, stage(target))
		r.expectStaged(t, dir)
		expectNodeUntouched(t)
	})
	t.Run("installing needs no repository, and restarts nothing", func(t *testing.T) {
		r.Shell(t, 1, "mv /srv/rpm /srv/away")
		defer r.Shell(t, 1, "mv /srv/away /srv/rpm")
		must(t, packages.InstallPackages(t.Context(), r.host, installed, target, dir))
		r.expect(t, versions, "kubeadm-1.34.3 kubectl-1.34.3 kubelet-1.34.3 kubernetes-cni-1.34.3")
		r.expect(t, "cat "+repository, strings.ReplaceAll(repositoryBefore, "/v1.33/", "/v1.34/"))
		r.expectTargetIn(t, "/usr/bin")
		r.inspect(t, packagedAt("dnf", target))
		expectKept(t)
	})
	t.Run("the installed release can be staged again", func(t *testing.T) {
		r.Shell(t, 1, "rm -r "+dir)
		must(t, stage(target))
		r.expectStaged(t, dir)
	})
	t.Run("left to itself, the package does restart the kubelet", func(t *testing.T) {
		r.expectRestartBy(t, "rpm -q --qf '%{POSTIN}' kubelet | sh -s 2")
	})
}
