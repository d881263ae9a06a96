package main

import (
	"archive/zip"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

func TestManifestAndChecksumsMatchTheArchives(t *testing.T) {
	o := options{
		version: "v1.2.3", platforms: "linux/arm64,windows/amd64", url: "https://example.com/v1.2.3/",
		output: t.TempDir(), root: "../..",
	}
	if err := o.run(t.Context(), func(_ context.Context, version string, target platform) ([]byte, error) {
		return fmt.Append(nil, version, target), nil
	}); err != nil {
		t.Fatal(err)
	}
	read := func(name string) []byte {
		data, err := os.ReadFile(filepath.Join(o.output, name))
		if err != nil {
			t.Fatal(err)
		}
		return data
	}
	var manifest krewManifest
	if err := yaml.UnmarshalStrict(read("krew.yaml"), &manifest); err != nil || len(manifest.Spec.Platforms) != 2 {
		t.Fatalf("%v: %+v", err, manifest)
	}
	names := []string{"krew.yaml", "cpjoin-webhook-1.2.3.tgz"}
	for _, p := range manifest.Spec.Platforms {
		name := path.Base(p.URI)
		names = append(names, name)
		if p.URI != o.url+name || p.SHA256 != fmt.Sprintf("%x", sha256.Sum256(read(name))) {
			t.Errorf("krew.yaml is wrong about %s: %+v", name, p)
		}
	}
	for _, name := range names {
		if line := fmt.Sprintf("%x  %s\n",
			sha256.Sum256(read(name)), name); !strings.Contains(string(read(checksumsName)), line) {
			t.Errorf("the checksums lack %q", line)
		}
	}
	windows, err := zip.OpenReader(filepath.Join(o.output, "kubectl-cpjoin_v1.2.3_windows_amd64.zip"))
	if err != nil {
		t.Fatal(err)
	}
	defer windows.Close()
	if bin := manifest.Spec.Platforms[1].Bin; bin != "kubectl-cpjoin.exe" || windows.File[1].Name != bin {
		t.Errorf("krew.yaml names %s, and the archive holds %s", bin, windows.File[1].Name)
	}
}

func TestVersionMustSuitKrew(t *testing.T) {
	for _, version := range []string{"", "1.2.3", "v1.2", "latest"} {
		if err := (options{version: version}).run(t.Context(), nil); err == nil ||
			!strings.Contains(err.Error(), "such as v0.1.0") {
			t.Errorf("%q: %v", version, err)
		}
	}
}
