//go:build e2e && linux

package release

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/cpjoin/cpjoin/pkg/release"
	"github.com/cpjoin/cpjoin/test/lab"
)

const (
	checksums = "cksum kubeadm kubelet kubectl"
	// installedBinaries changes if a program is replaced or the kubelet is restarted.
	installedBinaries = "stat -c '%i %Y %n' /usr/bin/kubeadm /usr/bin/kubelet /usr/bin/kubectl; pgrep -x kubelet"
)

var binaryPaths = map[string]string{
	"kubeadm": "/usr/bin/kubeadm", "kubelet": "/usr/bin/kubelet", "kubectl": "/usr/bin/kubectl",
}

func (r rig) testBinaries(t *testing.T) {
	installed := r.inspect(t, release.Installation{Binaries: binaryPaths})
	defer r.unchanged(t, installedBinaries)(t)
	local, err := lab.Binaries(t.Context(), next)
	must(t, err)

	t.Run("the node downloads from a mirror, once", func(t *testing.T) {
		url, downloads := r.mirror(t, true)
		dir := r.dir(t, "mirror")
		for range 2 {
			must(t, downloader(t, release.Source{Mirror: url}).Stage(t.Context(), r.host, runtime.GOARCH, installed,
				target, dir))
		}
		r.expectStaged(t, dir)
		if got := downloads.String(); got != "3 by the node, 0 by the workstation" {
			t.Errorf("downloads: %s", got)
		}
	})
	t.Run("from a directory of versions, in which one kubelet is wrong", func(t *testing.T) {
		old, err := lab.Binaries(t.Context(), r.Version())
		must(t, err)
		root, dir := t.TempDir(), r.dir(t, "versions")
		nested := filepath.Join(root, target, "linux", runtime.GOARCH)
		stage := func() error {
			return downloader(t, release.Source{Dir: root}).Stage(t.Context(), r.host, runtime.GOARCH, installed,
				target, dir)
		}
		link(t, local, nested, "kubeadm", "kubectl")
		link(t, old, nested, "kubelet")
		expectError(t, stage(), "the kubelet staged on n1 prints version v"+r.Version()+", not "+target)
		r.Shell(t, 1, "test ! -e "+dir+"/bin/kubelet")

		link(t, local, nested, "kubelet")
		must(t, stage())
		r.expectStaged(t, dir)
	})
	t.Run("a mirror whose kubelet does not match its checksum", func(t *testing.T) {
		files, err := lab.Mirror(t.Context(), next)
		must(t, err)
		url, stop, err := r.Serve(t.Context(), http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			if path.Base(request.URL.Path) == "kubelet.sha256" {
				request.URL.Path = path.Dir(request.URL.Path) + "/kubeadm.sha256"
			}
			files.ServeHTTP(w, request)
		}))
		must(t, err)
		defer stop()
		dir := r.dir(t, "spoiled")
		err = downloader(t, release.Source{Mirror: url}).Stage(t.Context(), r.host, runtime.GOARCH, installed,
			target, dir)
		expectError(t, err, "/kubelet has SHA-256", "its published checksum")
		r.expect(t, "find "+dir+" -name 'kubelet*'", "")
	})
}

func link(t *testing.T, from, to string, programs ...string) {
	must(t, os.MkdirAll(to, 0o755))
	for _, program := range programs {
		must(t, os.RemoveAll(filepath.Join(to, program)))
		must(t, os.Symlink(filepath.Join(from, program), filepath.Join(to, program)))
	}
}

func (r rig) inspect(t *testing.T, want release.Installation) release.Installation {
	t.Helper()
	got, err := release.Inspect(t.Context(), r.host)
	must(t, err)
	if difference := cmp.Diff(want, got); difference != "" {
		t.Fatalf("the installation (-want +got):\n%s", difference)
	}
	return got
}

func downloader(t *testing.T, source release.Source) *release.Downloader {
	c := release.NewDownloader(source)
	t.Cleanup(c.Close)
	return c
}

// emptyDownloader has a mirror with nothing on it, so its programs can only come from packages.
func (r rig) emptyDownloader(t *testing.T) *release.Downloader {
	url, stop, err := r.Serve(t.Context(), http.NotFoundHandler())
	must(t, err)
	t.Cleanup(stop)
	return downloader(t, release.Source{Mirror: url})
}

type downloads struct{ byNode, byWorkstation atomic.Int32 }

func (d *downloads) String() string {
	return fmt.Sprintf("%d by the node, %d by the workstation", d.byNode.Load(), d.byWorkstation.Load())
}

// mirror wants a password, and counts the programs that it serves.
func (r rig) mirror(t *testing.T, servesNode bool) (string, *downloads) {
	files, err := lab.Mirror(t.Context(), next)
	must(t, err)
	var served downloads
	url, stop, err := r.Serve(t.Context(), http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		byNode := strings.HasPrefix(request.RemoteAddr, r.Node(1).Address.String()+":")
		switch _, password, _ := request.BasicAuth(); {
		case password != `p@ss"word` || byNode && !servesNode:
			w.WriteHeader(http.StatusForbidden)
			return
		case strings.HasSuffix(request.URL.Path, ".sha256"):
		case byNode:
			served.byNode.Add(1)
		default:
			served.byWorkstation.Add(1)
		}
		files.ServeHTTP(w, request)
	}))
	must(t, err)
	t.Cleanup(stop)
	return strings.Replace(url, "://", "://user:p%40ss%22word@", 1), &served
}

func (r rig) expectStaged(t *testing.T, dir string) {
	t.Helper()
	r.expectTargetIn(t, dir+"/bin")
	r.expect(t, "stat -c %a "+dir+" "+dir+"/bin/* | xargs; ls -A "+dir+"/incoming", "700 755 755 755")
}

// expectTargetIn compares the programs in a directory of the node with the originals.
func (r rig) expectTargetIn(t *testing.T, dir string) {
	t.Helper()
	want, err := originalChecksums()
	must(t, err)
	r.expect(t, "cd "+dir+"; "+checksums, strings.TrimSpace(string(want)))
}

var originalChecksums = sync.OnceValues(func() (_ []byte, err error) {
	cmd := exec.Command("sh", "-c", checksums)
	if cmd.Dir, err = lab.Binaries(context.Background(), next); err != nil {
		return nil, err
	}
	return cmd.Output()
})
