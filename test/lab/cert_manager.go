//go:build linux

package lab

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
)

const certManagerModule = "github.com/cert-manager/cert-manager"

// certManagerEdits name the release, and fit it to this project's client-go, which Go's build cache then supplies.
var certManagerEdits = []string{
	"-require=" + certManagerModule + "@v1.21.3",
	"-require=sigs.k8s.io/controller-runtime@v0.25.0",
	"-replace=github.com/google/gnostic-models=github.com/google/gnostic-models@v0.7.0",
}

// CertManager is cert-manager without its own admission webhook, and with only the self-signed and CA issuers.
type CertManager struct {
	// CRDs is a directory of manifests, which must be established before the program starts.
	CRDs string
	// Program runs the controllers against the cluster in $KUBECONFIG, until it is killed.
	Program string
}

// BuildCertManager builds it from its Go module, once.
func BuildCertManager(ctx context.Context, log io.Writer) (CertManager, error) {
	source, err := files.ReadFile("files/cert-manager.go.txt")
	if err != nil {
		return CertManager{}, err
	}
	in := func(dir string) CertManager {
		return CertManager{CRDs: filepath.Join(dir, "crds"), Program: filepath.Join(dir, "cert-manager")}
	}
	name := "cert-manager-" + fingerprint(append([]string{string(source)}, certManagerEdits...)...)
	dir, err := cached(ctx, name, func(dir string) error {
		newLogger(log).printf("building cert-manager")
		return in(dir).build(ctx, source)
	})
	return in(dir), err
}

func (c CertManager) build(ctx context.Context, source []byte) error {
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
	if _, err := module.goTool(ctx, append([]string{"mod", "edit"}, certManagerEdits...)...); err != nil {
		return err
	}
	// What only this program needs is not optimized: it has little to do, and so compiles sooner.
	build := []string{"build", "-ldflags", "-s -w", "-o", c.Program}
	for _, own := range []string{
		certManagerModule, "sigs.k8s.io/controller-runtime", "sigs.k8s.io/gateway-api", "github.com/google/cel-go",
	} {
		build = append(build, "-gcflags="+own+"/...=-N -l -dwarf=false")
	}
	if _, err := module.goTool(ctx, append(build, ".")...); err != nil {
		return err
	}
	root, err := module.goTool(ctx, "list", "-m", "-f", "{{.Dir}}", certManagerModule)
	if err != nil {
		return err
	}
	return os.CopyFS(c.CRDs, os.DirFS(filepath.Join(strings.TrimSpace(root), "deploy/crds")))
}
