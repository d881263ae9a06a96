//go:build linux

package lab

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
)

// coreDNSVersion is the one program behind every CoreDNS tag, since each version would take minutes to build.
const coreDNSVersion = "1.14.6"

// BuildCoreDNS builds what Options.CoreDNS needs, ahead of time.
func BuildCoreDNS(ctx context.Context, log io.Writer) error {
	_, err := coreDNSBinary(ctx, newLogger(log))
	return err
}

func coreDNSBinary(ctx context.Context, log *logger) (string, error) {
	source, err := files.ReadFile("files/coredns.go.txt")
	if err != nil {
		return "", err
	}
	dir, err := cached(ctx, "coredns-"+coreDNSVersion+"-"+fingerprint(string(source)), func(dir string) error {
		log.printf("building CoreDNS %s", coreDNSVersion)
		module, err := newScratchModule(ctx)
		if err != nil {
			return err
		}
		defer module.remove()
		if err := module.adoptRequirements(ctx); err != nil {
			return err
		}
		if err := writeFile(filepath.Join(string(module), "main.go"), source, 0o644); err != nil {
			return err
		}
		if _, err := module.goTool(ctx, "mod", "edit",
			"-require", "github.com/coredns/coredns@v"+coreDNSVersion); err != nil {
			return err
		}
		_, err = module.goTool(ctx, "build", "-ldflags", "-s -w", "-o", filepath.Join(dir, "coredns"), ".")
		return err
	})
	return filepath.Join(dir, "coredns"), err
}

// adoptRequirements takes over this project's go.mod, if the working directory is inside the project.
// client-go, which is most of the work, then comes from Go's build cache.
func (m scratchModule) adoptRequirements(ctx context.Context) error {
	path, err := output(command(ctx, "go", "env", "GOMOD"))
	if err != nil {
		return err
	}
	goMod, _ := os.ReadFile(strings.TrimSpace(path)) // outside a module there is none
	if !strings.HasPrefix(string(goMod), "module github.com/cpjoin/cpjoin\n") {
		return nil
	}
	return writeFile(filepath.Join(string(m), "go.mod"), goMod, 0o644)
}

func coreDNSArchive(ctx context.Context, reference string, log *logger) (string, error) {
	program, err := coreDNSBinary(ctx, log)
	if err != nil {
		return "", err
	}
	return programArchive(ctx, reference, "/coredns", program)
}

// giveResolver names a server in the resolv.conf under root, as CoreDNS does not start without one to forward to.
// Nothing listens there, so lookups still fail, and none comes back to CoreDNS for its loop plugin to find.
func (c *Cluster) giveResolver(root string) error {
	return writeFile(filepath.Join(root, "etc/resolv.conf"), []byte("nameserver "+c.Workstation().String()+"\n"), 0o644)
}
