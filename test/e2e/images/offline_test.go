//go:build e2e && linux

package images_test

import (
	"os"
	"testing"

	"github.com/cpjoin/cpjoin/pkg/images"
	"github.com/cpjoin/cpjoin/test/lab"
)

func TestTableAgreesWithKubeadm(t *testing.T) { compareWithKubeadm(t, lab.DefaultVersion, next) }

func compareWithKubeadm(t *testing.T, versions ...string) {
	if err := lab.Available(); err != nil {
		if os.Getenv("CI") == "true" {
			t.Fatal(err)
		}
		t.Skipf("SKIPPED, so nothing was compared with kubeadm: %v", err)
	}
	for _, version := range versions {
		t.Run(version, func(t *testing.T) {
			binaries, err := lab.Binaries(t.Context(), version)
			must(t, err)
			t.Setenv("PATH", t.TempDir())
			for _, fields := range []string{
				"",
				"imageRepository: example.com:5000/k",
				"dns: {imageRepository: registry.k8s.io}\nimageRepository: example.com",
				"dns: {imageRepository: example.com/d, imageTag: v1.11.9}\netcd: {local: {imageRepository: " +
					"example.com/e, imageTag: 3.5.99-1}}",
				"dns: {disabled: true}\nproxy: {disabled: true}\netcd: {external: {endpoints: [x]}}",
			} {
				settings, _, err := images.ReadSettings("test", []byte(
					"apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\nkubernetesVersion: "+version+
						"\n"+fields))
				must(t, err)
				asked, _, err := images.ListOffline(t.Context(), settings, binaries)
				must(t, err)
				known, _, err := images.ListOffline(t.Context(), settings, "")
				must(t, err)
				if asked.Images != known.Images || asked.TagsFrom.Source == known.TagsFrom.Source {
					t.Errorf("%s\nkubeadm: %+v\ntable:   %+v", fields, asked, known)
				}
			}
		})
	}
}
