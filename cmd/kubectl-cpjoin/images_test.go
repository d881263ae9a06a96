package main

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/cli-runtime/pkg/genericiooptions"
)

const imagesConfig = "apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\nimageRepository: r\n"

// runImages has neither a kubeconfig nor a kubeadm.
func runImages(t *testing.T, args, config string) (status int, stdout, stderr string) {
	t.Setenv("PATH", t.TempDir())
	streams, in, out, errOut := genericiooptions.NewTestIOStreams()
	in.WriteString(config)
	status = run(
		append([]string{"images", "--kubeconfig", filepath.Join(t.TempDir(), "missing")}, strings.Fields(args)...),
		streams)
	return status, out.String(), errOut.String()
}

func TestImagesRefusesBadInputBeforeItConnects(t *testing.T) {
	for args, want := range map[string]string{
		"lsit":                       "unknown command",
		"list 1.33.4 1.34.3":         "at most one VERSION",
		"list stable":                "not a fixed Kubernetes version",
		"list 1.20.0":                "1.30",
		"list 1.20 --binaries .":     "1.30",
		"list 1.34 --binaries .":     "no folder v1.34.PATCH",
		"list --config missing.yaml": "--config: open missing.yaml",
		"list --config -":            "give a VERSION",
		"list -o wide":               "json or yaml",
		"pull --timeout 0":           "positive duration",
		"pull --parallel 0":          "at least 1",
		"pull -l a=(":                "label selector",
		"pull --nodes A_B":           "not a node name",
		"pull --selector=":           "--selector is empty",
		"pull --nodes=":              "at least one node",
		"pull --binaries missing":    "must name a directory",
		"pull":                       "reading the kubeconfig",
	} {
		if status, stdout, stderr := runImages(t, args, imagesConfig); status != 1 || stdout != "" ||
			!strings.Contains(stderr, want) {
			t.Errorf("images %s: status %d, stdout %q, stderr %q; want %q", args, status, stdout, stderr, want)
		}
	}
}

func TestImagesListNeedsNoClusterForAFile(t *testing.T) {
	const want = "r/kube-apiserver:v1.33.4\nr/kube-controller-manager:v1.33.4\nr/kube-scheduler:v1.33.4\n" +
		"r/kube-proxy:v1.33.4\n" +
		"r/coredns:v1.12.0\nr/pause:3.10\nr/etcd:3.5.21-0\n"
	config := imagesConfig + "kubernetesVersion: v1.33.4\n"
	if status, stdout, stderr := runImages(t, "list --config -", config); status != 0 || stdout != want ||
		!strings.Contains(stderr, "cpjoin's table") {
		t.Errorf("status %d, stdout %q, stderr %q", status, stdout, stderr)
	}

	status, stdout, stderr := runImages(t, "list 1.34.1 --config - -o json", config)
	var result struct {
		Kind, Outcome string
		Findings      []struct{ Check string }
		Details       struct {
			Images struct{ APIServer, Etcd string }
		}
	}
	if err := json.Unmarshal([]byte(stdout), &result); err != nil || status != 0 || result.Kind != "ImageList" ||
		result.Outcome != "succeeded" ||
		result.Details.Images.APIServer != "r/kube-apiserver:v1.34.1" || len(result.Findings) != 0 ||
		result.Details.Images.Etcd != "r/etcd:3.6.4-0" {
		t.Errorf("status %d, stdout %s, stderr %q", status, stdout, stderr)
	}

	if status, stdout, stderr := runImages(t, "list 1.33.1 --config -", config); status != 1 || stdout != "" ||
		!strings.Contains(stderr, "image-tags") {
		t.Errorf("a release that the table lacks: status %d, stdout %q, stderr %q", status, stdout, stderr)
	}
}
