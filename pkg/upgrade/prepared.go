package upgrade

import (
	"context"
	_ "embed"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/filter"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

//go:embed prepared.sh
var preparedScript string

const preparedFormat = "1"

// preparedDir holds what `upgrade prepare` leaves in one of a node's homes. prepared.sh describes the format.
func preparedDir(home string) string { return home + "/prepared" }

// readPrepared passes over a newer format, since the binaries can always be fetched again.
func (n *node) readPrepared(files host.Files, home string) {
	dir := preparedDir(home)
	if format := strings.TrimSpace(string(files[dir+"/format"].Data)); format != "" && format != preparedFormat {
		report := check.Binaries.Warn
		if n.job.onlyDelivers {
			report = check.Binaries.Block
		}
		n.job.Report(report(n.Name,
			fmt.Sprintf("%s has format %.20q, which only a newer cpjoin can read", dir, format),
			"use that cpjoin, or delete the directory"))
		return
	}
	for _, entry := range files.Below(dir) {
		if version := path.Base(entry.Path); entry.Kind == host.Directory && versionWord.MatchString(version) {
			n.prepared[version] = home
		}
	}
}

// usePrepared trusts nothing: staging follows, which checks each file and fetches one that is wrong.
func (n *node) usePrepared(ctx context.Context, version string) error {
	home, found := n.prepared[version]
	if !found {
		return nil
	}
	return n.runPreparedScript(ctx, "use", home, version)
}

func (n *node) keepPrepared(ctx context.Context) error {
	if len(n.staged) == 0 {
		return nil
	}
	return n.runPreparedScript(ctx, "keep", n.installed.Home(), n.staged...)
}

func (n *node) runPreparedScript(ctx context.Context, verb, home string, versions ...string) error {
	_, err := n.Host.Run(ctx, host.Script{
		Name: verb + "-prepared", Text: preparedScript,
		Args: append([]string{verb, preparedDir(home), n.programsDir()}, versions...),
	})
	return err
}

// spent lists the prepared versions that the node has reached or passed.
func (n *node) spent() []string {
	if n.job.options.ReadOnly || n.job.options.KeepVersions ||
		n.result.Status != statusUpgraded && n.result.Status != statusUnchanged {
		return nil
	}
	return filter.Where(slices.Sorted(maps.Keys(n.prepared)), func(version string) bool {
		return !kubeadm.Older(n.job.target, version)
	})
}
