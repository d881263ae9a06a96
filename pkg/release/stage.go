package release

import (
	"context"
	_ "embed"
	"fmt"
	"io"
	"path"
	"regexp"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cpjoin/cpjoin/pkg/host"
)

//go:embed scripts/stage.sh
var stageScript string

// downloadTimeout bounds a download on a node.
// It is long, since the tools on the node notice a download that has stopped moving.
const downloadTimeout = 30 * time.Minute

var architecturePattern = regexp.MustCompile(`^[a-z0-9]+$`)

// Stage leaves a release's kubeadm, kubelet and kubectl in dir/bin on a node, with their checksums and versions
// verified there, and changes nothing outside dir. It reuses what an earlier call left whole.
func (c *Downloader) Stage(
	ctx context.Context, on *host.Host, architecture string, installed Installation, version, dir string,
) error {
	to, err := newDownload(on, version, dir)
	if err != nil {
		return err
	}
	return c.stage(ctx, to, architecture, installed)
}

func (c *Downloader) stage(ctx context.Context, to download, architecture string, installed Installation) (err error) {
	switch {
	case c.UsesPackages(installed):
		err = to.stagePackages(ctx, installed)
	case !architecturePattern.MatchString(architecture):
		err = fmt.Errorf("%s reports %q as its architecture, and no release is built for that", to.node, architecture)
	default:
		err = c.stageBinaries(ctx, to, architecture)
	}
	return to.explainFullDisk(err)
}

func (c *Downloader) stageBinaries(ctx context.Context, to download, architecture string) error {
	artifacts := make([]artifact, len(binaries))
	group, locating := errgroup.WithContext(ctx)
	for i, binary := range binaries {
		group.Go(func() (err error) {
			artifacts[i], err = c.locate(locating, build{binary, to.version, architecture})
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	checksums, url := map[string]string{}, ""
	for i, binary := range binaries {
		checksums[binary] = artifacts[i].checksum
	}
	if c.source.Dir == "" {
		url = artifacts[0].site.below(build{"", to.version, architecture}.sitePath()).root.String()
	}
	lacking, err := to.verify(ctx, checksums, url)
	if err != nil || len(lacking) == 0 {
		return err
	}
	if c.sending != nil {
		select {
		case c.sending <- struct{}{}:
			defer func() { <-c.sending }()
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	group, ctx = errgroup.WithContext(ctx)
	for _, binary := range lacking {
		group.Go(func() error { return c.send(ctx, to, build{binary, to.version, architecture}, checksums[binary]) })
	}
	return group.Wait()
}

func (c *Downloader) send(ctx context.Context, to download, b build, checksum string) error {
	file, err := c.open(ctx, b)
	if err != nil {
		return err
	}
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return to.supply(ctx, map[string]string{b.binary: checksum}, func() error {
		return to.host.Upload(ctx, path.Join(to.dir, "incoming", b.binary), file, info.Size())
	})
}

// machine is the part of host.Host that a download needs.
type machine interface {
	Run(ctx context.Context, script host.Script) ([]byte, error)
	RunDetached(ctx context.Context, name string, script host.Script) ([]byte, error)
	Upload(ctx context.Context, path string, content io.ReaderAt, size int64) error
}

// download is one release on its way to a directory of one node.
type download struct {
	host               machine
	node, version, dir string
}

func newDownload(on *host.Host, version, dir string) (download, error) {
	if !versionPattern.MatchString(version) {
		return download{}, fmt.Errorf("%q is not a Kubernetes release: name one in full, as in v1.34.3", version)
	}
	dir = path.Clean(dir)
	if !path.IsAbs(dir) || dir == "/" {
		return download{}, fmt.Errorf("cannot stage in %q: the directory must be absolute, and for this alone", dir)
	}
	return download{on, on.Node, version, dir}, nil
}

// supply calls bring, which puts binaries in dir/incoming, and verifies them.
// A cut stream can lose one, so it tries twice.
func (d download) supply(ctx context.Context, checksums map[string]string, bring func() error) (err error) {
	var lacking []string
	for range 2 {
		if err := bring(); err != nil {
			return err
		}
		lacking, err = d.verify(ctx, checksums, "")
		if err != nil || len(lacking) == 0 {
			return err
		}
	}
	return fmt.Errorf("%s twice failed its SHA-256 check on %s: make sure that nothing is changing the original, "+
		"and check the node's disk",
		strings.Join(lacking, " and "), d.node)
}

// verify runs stage.sh, and returns the binaries of which the node has no whole copy.
func (d download) verify(ctx context.Context, checksums map[string]string, url string) (lacking []string, err error) {
	script := host.Script{
		Name: "stage-binaries", Text: stageScript, Args: []string{d.dir, d.version}, Stdin: []byte(url + "\n"),
		Timeout: downloadTimeout,
	}
	for binary, checksum := range checksums {
		script.Args = append(script.Args, binary+"="+checksum)
	}
	output, err := d.host.Run(ctx, script)
	if err != nil {
		return nil, err
	}
	verdicts := map[string]string{}
	for line := range strings.Lines(string(output)) {
		binary, verdict, _ := strings.Cut(strings.TrimSpace(line), " ")
		verdicts[binary] = verdict
	}
	for _, binary := range binaries {
		switch verdict, detail, _ := strings.Cut(verdicts[binary], " "); {
		case checksums[binary] == "", verdict == "ready":
		case verdict == "version":
			return nil, fmt.Errorf("the %s staged on %s prints version %s, not %s: give a source that has %[4]s, "+
				"or upgrade to the version that this one has",
				binary, d.node, detail, d.version)
		case verdict == "unrunnable":
			return nil, fmt.Errorf("the %s staged on %s does not run (%s): %s",
				binary, d.node, detail, d.cureFor(detail))
		default:
			lacking = append(lacking, binary)
		}
	}
	return lacking, nil
}

func (d download) cureFor(complaint string) string {
	switch {
	case strings.Contains(complaint, "Permission denied"), strings.Contains(complaint, "not permitted"):
		return "if " + d.dir + " is on a file system mounted noexec, remount that with exec, or make /opt " +
			"executable, and writable by root alone; otherwise allow it in the node's security policy"
	case strings.Contains(complaint, "format error"), strings.Contains(complaint, "cannot execute binary"):
		return "the source must have a Linux build for the node's architecture"
	}
	return "use the official build for the node's architecture"
}

func (d download) explainFullDisk(err error) error {
	if err == nil {
		return nil
	}
	for _, sign := range []string{"No space left", "quota exceeded", "enough free space"} {
		if strings.Contains(err.Error(), sign) {
			return fmt.Errorf("the disk of %s is full: free at least 500 MB for %s: %w", d.node, d.dir, err)
		}
	}
	return err
}
