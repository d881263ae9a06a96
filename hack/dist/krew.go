package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

type platform struct{ system, arch string }

func (p platform) program() string {
	if p.system == "windows" {
		return "kubectl-cpjoin.exe"
	}
	return "kubectl-cpjoin"
}

type archive struct {
	platform
	name, sha256 string
}

type krewManifest struct {
	metav1.TypeMeta
	Metadata struct {
		Name string `json:"name"`
	} `json:"metadata"`
	Spec krewSpec `json:"spec"`
}

type krewSpec struct {
	Version          string         `json:"version"`
	Homepage         string         `json:"homepage"`
	ShortDescription string         `json:"shortDescription"`
	Description      string         `json:"description"`
	Caveats          string         `json:"caveats"`
	Platforms        []krewPlatform `json:"platforms"`
}

type krewPlatform struct {
	Selector metav1.LabelSelector `json:"selector"`
	URI      string               `json:"uri"`
	SHA256   string               `json:"sha256"`
	Bin      string               `json:"bin"`
}

// writeManifest fills in the repository's krew.yaml.
func (o options) writeManifest(archives []archive) error {
	template, err := os.ReadFile(filepath.Join(o.root, "krew.yaml"))
	if err != nil {
		return err
	}
	var manifest krewManifest
	if err := yaml.UnmarshalStrict(template, &manifest); err != nil {
		return fmt.Errorf("reading krew.yaml: %w", err)
	}
	manifest.Spec.Version = o.version
	for _, a := range archives {
		manifest.Spec.Platforms = append(manifest.Spec.Platforms, krewPlatform{
			Selector: metav1.LabelSelector{MatchLabels: map[string]string{"os": a.system, "arch": a.arch}},
			URI:      strings.TrimSuffix(o.url, "/") + "/" + a.name, SHA256: a.sha256, Bin: a.program(),
		})
	}
	text, err := yaml.Marshal(manifest)
	if err != nil {
		return err
	}
	return o.write("krew.yaml", text)
}
