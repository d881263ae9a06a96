//go:build e2e && matrix && linux

package release

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/cpjoin/cpjoin/pkg/release"
	"github.com/cpjoin/cpjoin/test/lab"
)

func (r rig) testRelay(t *testing.T) {
	url, downloads := r.mirror(t, false)
	relay, dirs := downloader(t, release.Source{Mirror: url}), []string{r.dir(t, "a"), r.dir(t, "b")}
	var group errgroup.Group
	for _, dir := range dirs {
		group.Go(func() error {
			return relay.Stage(t.Context(), r.host, runtime.GOARCH, release.Installation{}, target, dir)
		})
	}
	must(t, group.Wait())
	for _, dir := range dirs {
		r.expectStaged(t, dir)
	}
	if got := downloads.String(); got != "0 by the node, 3 by the workstation" {
		t.Errorf("downloads: %s", got)
	}
	expectLittleMemory(t)
}

func (r rig) testFlatDirectory(t *testing.T) {
	dir, from := r.dir(t, "directory"), r.localDownloader(t)
	must(t, from.Stage(t.Context(), r.host, runtime.GOARCH, release.Installation{}, target, dir))
	r.expectStaged(t, dir)
	r.Shell(t, 1, "echo >>"+dir+"/bin/kubectl")
	defer r.unchanged(t, "stat -c %i/%Y "+dir+"/bin/kubelet")(t)
	must(t, from.Stage(t.Context(), r.host, runtime.GOARCH, release.Installation{}, target, dir))
	r.expectStaged(t, dir)
}

func (rig) localDownloader(t *testing.T) *release.Downloader {
	dir, err := lab.Binaries(t.Context(), next)
	must(t, err)
	return downloader(t, release.Source{Dir: dir})
}

// expectLittleMemory allows less than the size of one release's programs.
func expectLittleMemory(t *testing.T) {
	t.Helper()
	const limit = 100 << 10
	status, err := os.ReadFile("/proc/self/status")
	must(t, err)
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kilobytes int
	_, err = fmt.Sscan(peak, &kilobytes)
	must(t, err)
	t.Logf("the workstation's peak memory: %d MiB", kilobytes>>10)
	if kilobytes > limit {
		t.Errorf("that is over %d MiB", limit>>10)
	}
}
