// Command dist builds what a release holds, except the image.
// Run it from the repository's root, or through `make dist`.
package main

import (
	"context"
	"crypto/sha256"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/cpjoin/cpjoin/hack/internal/pack"
)

const checksumsName = "checksums.txt"

type options struct {
	version, platforms, url, output string
	// root is the repository's.
	root string
}

// compiler returns the plugin for a platform.
type compiler func(ctx context.Context, version string, target platform) ([]byte, error)

func main() {
	o := options{root: "."}
	flag.StringVar(&o.version, "version", "", "the release, such as v0.1.0")
	flag.StringVar(&o.platforms, "platforms", "", "OS/ARCH values with commas between")
	flag.StringVar(&o.url, "url", "", "where the archives will be published, for krew.yaml")
	flag.StringVar(&o.output, "output", "dist", "the directory to write to; every file in it gets a checksum")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := o.run(ctx, compile)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func (o options) run(ctx context.Context, compile compiler) error {
	if _, err := version.ParseSemantic(o.version); err != nil || !strings.HasPrefix(o.version, "v") {
		return fmt.Errorf("krew takes only versions such as v0.1.0, not %q", o.version)
	}
	if err := os.MkdirAll(o.output, 0o755); err != nil {
		return err
	}
	var archives []archive
	for name := range strings.SplitSeq(o.platforms, ",") {
		system, arch, found := strings.Cut(name, "/")
		if !found {
			return fmt.Errorf("a platform is OS/ARCH, such as linux/amd64, not %q", name)
		}
		written, err := o.writeArchive(ctx, compile, platform{system, arch})
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		archives = append(archives, written)
	}
	if err := o.writeManifest(archives); err != nil {
		return err
	}
	if err := o.writeChart(); err != nil {
		return err
	}
	return o.writeChecksums()
}

func (o options) write(name string, data []byte) error {
	return os.WriteFile(filepath.Join(o.output, name), data, 0o644)
}

func (o options) writeArchive(ctx context.Context, compile compiler, target platform) (archive, error) {
	program, err := compile(ctx, o.version, target)
	if err != nil {
		return archive{}, err
	}
	license, err := os.ReadFile(filepath.Join(o.root, "LICENSE"))
	if err != nil {
		return archive{}, err
	}
	extension, encode := "tar.gz", pack.TarGzip
	if target.system == "windows" {
		extension, encode = "zip", pack.Zip
	}
	data, err := encode([]pack.File{
		{Name: "LICENSE", Mode: 0o644, Data: license}, {Name: target.program(), Mode: 0o755, Data: program},
	})
	if err != nil {
		return archive{}, err
	}
	name := fmt.Sprintf("kubectl-cpjoin_%s_%s_%s.%s", o.version, target.system, target.arch, extension)
	return archive{platform: target, name: name, sha256: fmt.Sprintf("%x", sha256.Sum256(data))}, o.write(name, data)
}

func (o options) writeChecksums() error {
	files, err := pack.Tree(os.DirFS(o.output), "")
	if err != nil {
		return err
	}
	var list []byte
	for _, file := range files {
		if file.Name != checksumsName {
			list = fmt.Appendf(list, "%x  %s\n", sha256.Sum256(file.Data), file.Name)
		}
	}
	return o.write(checksumsName, list)
}

func compile(ctx context.Context, version string, target platform) ([]byte, error) {
	dir, err := os.MkdirTemp("", "cpjoin-dist-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, target.program())
	build := exec.CommandContext(ctx, "go", "build", "-trimpath", "-buildvcs=auto",
		"-ldflags=-s -w -X main.buildVersion="+version, "-o", path, "./cmd/kubectl-cpjoin")
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+target.system, "GOARCH="+target.arch)
	build.Stdout, build.Stderr = os.Stderr, os.Stderr
	if err := build.Run(); err != nil {
		return nil, err
	}
	return os.ReadFile(path)
}
