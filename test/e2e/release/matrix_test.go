//go:build e2e && matrix && linux

package release

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"runtime"
	"sync"
	"testing"

	"github.com/cpjoin/cpjoin/pkg/release"
	"github.com/cpjoin/cpjoin/test/lab"
)

func TestMatrixRelease(t *testing.T) {
	onCluster(t, func(r rig) {
		t.Run("jobs", r.testJobs)
		t.Run("the workstation relays, in little memory, what the node cannot download", r.testRelay)
		t.Run("from a flat directory, and again what is damaged", r.testFlatDirectory)
		t.Run("an upload outlasts a restart of the kubelet", r.testCutUpload)
		t.Run("a disk that will not do", r.testBadDisks)
		t.Run("an unrecognised apt repository", r.testUnrecognisedRepository)
	})
}

// tripwire calls a function when a reader first passes the middle.
type tripwire struct {
	*bytes.Reader
	trip func()
}

func (w tripwire) ReadAt(buffer []byte, offset int64) (int, error) {
	if offset > w.Size()/2 {
		w.trip()
	}
	return w.Reader.ReadAt(buffer, offset)
}

func (r rig) testCutUpload(t *testing.T) {
	dir, data := r.dir(t, "cut"), bytes.Repeat([]byte("0123456789\x00"), 4<<20)
	r.Shell(t, 1, "mkdir -p "+dir)
	restarted := make(chan error, 1)
	content := tripwire{bytes.NewReader(data), sync.OnceFunc(func() {
		_, err := r.Node(1).Run(t.Context(), "systemctl", "restart", "kubelet")
		restarted <- err
	})}

	must(t, r.host.Upload(t.Context(), dir+"/file", content, int64(len(data))))

	must(t, <-restarted)
	r.expect(t, "cd "+dir+"; sha256sum *", fmt.Sprintf("%x  file", sha256.Sum256(data)))
}

func (r rig) testBadDisks(t *testing.T) {
	url, _ := r.mirror(t, true)
	mirror := downloader(t, release.Source{Mirror: url})
	for _, test := range []struct {
		name, options, complaint string
		from                     *release.Downloader
	}{
		{"full, for a download", "size=20m", "the disk of n1 is full", mirror},
		{"full, for an upload", "size=20m", "the disk of n1 is full", r.localDownloader(t)},
	} {
		t.Run(test.name, func(t *testing.T) {
			dir := r.dir(t, "disk")
			r.Shell(t, 1, "mkdir -p "+dir+"; mount -t tmpfs -o "+test.options+" disk "+dir)
			defer r.Shell(t, 1, "umount --lazy "+dir)
			expectError(t, test.from.Stage(t.Context(), r.host, runtime.GOARCH, release.Installation{}, target, dir),
				test.complaint)
			r.expect(t, "ls "+dir+"/bin", "")
		})
	}
	t.Run("noexec", func(t *testing.T) {
		usual, other := release.Homes[0], release.Homes[1]
		r.Shell(t, 1, "mkdir -p "+usual+"; mount -t tmpfs -o noexec disk "+usual)
		defer r.Shell(t, 1, "umount --lazy "+usual+"; rmdir --ignore-fail-on-non-empty "+usual+"; rm -rf "+other)
		installed, err := release.Inspect(t.Context(), r.host)
		must(t, err)
		dir := installed.Home() + "/upgrade/" + target

		must(t, mirror.Stage(t.Context(), r.host, runtime.GOARCH, release.Installation{}, target, dir))

		r.expectStaged(t, dir)
		r.expect(t, "stat -c %U:%a "+other, "root:700")
	})
}

// testUnrecognisedRepository has a directory on the node for a repository, in deb822 form, and no kubectl installed.
func (r rig) testUnrecognisedRepository(t *testing.T) {
	const sources = "/etc/apt/sources.list.d/company.sources"
	repository, err := r.ServeApt(t.Context(), r.Version(), next)
	must(t, err)
	defer repository.Stop()
	must(t, r.Node(1).UseApt(t.Context(), repository))
	r.Shell(t, 1, `mkdir -p /srv/company; cd /srv/company; from=`+repository.URL+`/core:/stable:/v1.34/deb
		curl -fsSO $from/Packages
		for file in $(sed -n 's/^Filename: //p' Packages); do curl -fsS --create-dirs -o $file $from/$file; done
		rm `+lab.AptSources+`; dpkg --force-hold --purge kubectl`)
	r.Write(t, 1, sources, "Types: deb\nURIs: file:/srv/company\nSuites: ./\nTrusted: yes\n")
	defer r.unchanged(t, "pgrep -x kubelet; grep -r '' /etc/apt/sources.list.d")(t)
	installed, err := release.Inspect(t.Context(), r.host)
	must(t, err)
	packages, dir := r.emptyDownloader(t), r.dir(t, "company")

	must(t, packages.Stage(t.Context(), r.host, runtime.GOARCH, installed, target, dir))
	must(t, packages.InstallPackages(t.Context(), r.host, installed, target, dir))

	r.expectStaged(t, dir)
	r.expect(t, packageStates+" | grep ' installed$'", `kubeadm 1.34.3-1.1 hold ok installed
kubelet 1.34.3-1.1 hold ok installed
kubernetes-cni 1.34.3-1.1 install ok installed`)
}
