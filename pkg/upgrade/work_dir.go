package upgrade

import (
	"context"
	_ "embed"
	"path"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/cpjoin/cpjoin/pkg/await"
	"github.com/cpjoin/cpjoin/pkg/filter"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/release"
)

//go:embed clear.sh
var clearScript string

const (
	homeDir      = "/var/lib/cpjoin"
	clearTimeout = 20 * time.Second
)

// workDir is the same for every run that holds the lock, so a second run reuses what the first has sent.
func workDir(readOnly bool) string {
	if readOnly {
		return homeDir + "/plan-" + rand.String(8)
	}
	return homeDir + "/" + verb
}

// programsDir is the work directory's part for programs, which is apart from it on a node that runs none from there.
func (n *node) programsDir() string { return n.installed.Home() + "/" + path.Base(n.job.workDir) }

// readHome finds what earlier runs have left on the node. One that was killed after its last step has left files,
// and nothing in the journal.
func (n *node) readHome(ctx context.Context) error {
	var dirs []string
	for _, home := range release.Homes {
		dirs = append(dirs, home, preparedDir(home))
	}
	files, err := n.Host.Read(ctx, 1, dirs...)
	if err != nil {
		return err
	}
	n.prepared = map[string]string{}
	for _, home := range release.Homes {
		left := slices.ContainsFunc(files.Below(home), func(entry host.File) bool {
			return !strings.HasPrefix(entry.Path, preparedDir(home))
		}) || files.Has(home) && !files.Has(preparedDir(home))
		n.usesWorkDir = n.usesWorkDir || left && n.chosen && !n.job.options.ReadOnly
		n.readPrepared(files, home)
	}
	return nil
}

// clearWorkDirs does its best. What it misses is reused or cleared by the next run.
func (j *job) clearWorkDirs(ctx context.Context) {
	// The next look reuses what the interrupted run has sent.
	if j.Leftovers.Any() && !j.onlyLooks {
		return
	}
	nodes := filter.Where(j.nodes, (*node).needsClearing)
	_ = await.Each(ctx, j.width(), nodes, func(n *node, ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, clearTimeout)
		defer cancel()
		_ = n.visit(ctx, func(n *node, ctx context.Context) error {
			n.clearWorkDir(ctx)
			return nil
		})
		return nil
	})
}

func (n *node) needsClearing() bool { return n.usesWorkDir || len(n.spent()) > 0 }

func (n *node) clearWorkDir(ctx context.Context) {
	if !n.needsClearing() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, clearTimeout)
	defer cancel()
	spent := n.spent()
	_, err := n.Host.Run(ctx, host.Script{
		Name: "clear-work-dir", Text: clearScript,
		Args: append([]string{strings.Join(release.Homes, " "), n.job.workDir}, spent...),
	})
	if err == nil {
		n.usesWorkDir = false
		for _, version := range spent {
			delete(n.prepared, version)
		}
	}
}
