//go:build linux

package lab

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

const etcdMain = `package main

import (
	"os"

	"go.etcd.io/etcd/server/v3/etcdmain"
)

func main() { etcdmain.Main(os.Args) }
`

var stagingModule = regexp.MustCompile(`(?m)^\s*(\S+) => \./staging/`)

// scratchModule is the directory of a throwaway Go module, from which other modules' programs are built.
type scratchModule string

func newScratchModule(ctx context.Context) (scratchModule, error) {
	dir, err := os.MkdirTemp("", "cpjoin-lab-build-")
	if err != nil {
		return "", err
	}
	module := scratchModule(dir)
	if _, err := module.goTool(ctx, "mod", "init", "scratch"); err != nil {
		module.remove()
		return "", err
	}
	return module, nil
}

func (m scratchModule) remove() { _ = os.RemoveAll(string(m)) }

func (m scratchModule) goTool(ctx context.Context, args ...string) (string, error) {
	cmd := command(ctx, append([]string{"go"}, args...)...)
	cmd.Dir = string(m)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOWORK=off", "GOFLAGS=-mod=mod -buildvcs=false")
	return output(cmd)
}

// etcdBinary returns the path of etcd at that version.
func etcdBinary(ctx context.Context, version string, log *logger) (string, error) {
	dir, err := cached(ctx, "etcd-"+version, func(dir string) error {
		log.printf("building etcd %s", version)
		module, err := newScratchModule(ctx)
		if err != nil {
			return err
		}
		defer module.remove()
		if err := writeFile(filepath.Join(string(module), "main.go"), []byte(etcdMain), 0o644); err != nil {
			return err
		}
		if _, err := module.goTool(ctx, "get", "go.etcd.io/etcd/server/v3@v"+version); err != nil {
			return err
		}
		// The linker drops debug information, so none is made. The standard library is left as Go's build cache has it.
		_, err = module.goTool(ctx, "build", "-gcflags=all=-dwarf=false", "-gcflags=std=", "-ldflags", "-s -w",
			"-o", filepath.Join(dir, "etcd"), ".")
		return err
	})
	return filepath.Join(dir, "etcd"), err
}

// buildKubernetes builds from the Go module, whose staging modules must each be named at the same release.
func buildKubernetes(ctx context.Context, version, dir string) error {
	module, err := newScratchModule(ctx)
	if err != nil {
		return err
	}
	defer module.remove()
	release := "k8s.io/kubernetes@v" + version
	goMod, err := module.goModOf(ctx, release)
	if err != nil {
		return err
	}
	edit := []string{"mod", "edit", "-require", release}
	for _, match := range stagingModule.FindAllStringSubmatch(goMod, -1) {
		edit = append(edit, "-replace", fmt.Sprintf("%[1]s=%[1]s@v0%s", match[1], strings.TrimPrefix(version, "1")))
	}
	if _, err := module.goTool(ctx, edit...); err != nil {
		return err
	}
	ldflags := "-s -w"
	for _, pkg := range []string{"k8s.io/component-base/version", "k8s.io/client-go/pkg/version"} {
		ldflags += fmt.Sprintf(" -X %[1]s.gitVersion=v%s -X %[1]s.gitMajor=1 -X %[1]s.gitMinor=%[3]d", pkg,
			version, minor(version))
	}
	build := []string{"build", "-gcflags=all=-dwarf=false", "-gcflags=std=", "-ldflags", ldflags, "-o", dir + "/"}
	for _, program := range kubernetesPrograms {
		build = append(build, "k8s.io/kubernetes/cmd/"+program)
	}
	_, err = module.goTool(ctx, build...)
	return err
}

func (m scratchModule) goModOf(ctx context.Context, release string) (string, error) {
	listing, err := m.goTool(ctx, "list", "-m", "-json", release)
	if err != nil {
		return "", err
	}
	var listed struct{ GoMod string }
	if err := json.Unmarshal([]byte(listing), &listed); err != nil {
		return "", fmt.Errorf("go list -m %s: %w", release, err)
	}
	goMod, err := os.ReadFile(listed.GoMod)
	return string(goMod), err
}
