//go:build linux

package images

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"
)

// fakeKubeadm names images of a repository "asked", which no table would.
func fakeKubeadm(t *testing.T, dir, version string) string {
	t.Helper()
	script := "#!/bin/sh\n[ $1 != version ] || { echo " + version + "; exit; }\n" +
		"for name in kube-apiserver kube-controller-manager kube-scheduler pause etcd; do echo asked/$name:1; done\n"
	binary := filepath.Join(dir, "kubeadm")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(binary, []byte(script), 0o700); err != nil {
		t.Fatal(err)
	}
	return binary
}

func TestOnlyTheVersionsOwnKubeadmIsAsked(t *testing.T) {
	right, wrong, tree := t.TempDir(), t.TempDir(), t.TempDir()
	fakeKubeadm(t, wrong, "v1.34.2")
	flat, nested := fakeKubeadm(t, right, "v1.34.3"),
		fakeKubeadm(t, filepath.Join(tree, "v1.34.3/linux", runtime.GOARCH), "v1.34.3")
	settings := settingsOf(t, header+"etcd: {external: {endpoints: [x]}}")
	for _, test := range []struct{ path, binaries, asked string }{
		{right, "", flat}, {wrong, "", ""}, {wrong, right, flat}, {right, tree, nested},
	} {
		t.Setenv("PATH", test.path)
		listing, _, err := ListOffline(t.Context(), settings, test.binaries)
		if err != nil || listing.TagsFrom.Path != test.asked ||
			(listing.Images.Pause == "asked/pause:1") != (test.asked != "") || listing.Images.Etcd != "" {
			t.Errorf("%+v: got %+v, %v", test, listing, err)
		}
	}
	if _, _, err := ListOffline(t.Context(), settings, wrong); err == nil ||
		!strings.Contains(err.Error(), "is v1.34.2") {
		t.Errorf("--binaries of another version gave %v", err)
	}
}

func TestScratchOfALiveRunIsKept(t *testing.T) {
	root := t.TempDir()
	for name, age := range map[string]time.Duration{
		"images.ours": 0, "images.live": time.Minute, "images.dead": 2 * time.Hour, "other": 2 * time.Hour,
	} {
		dir, changed := filepath.Join(root, name), time.Now().Add(-age)
		if err := os.Mkdir(dir, 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.Chtimes(dir, changed, changed); err != nil {
			t.Fatal(err)
		}
	}
	if output, err := exec.Command("sh", "-c", removeScratchScript, "test", root+"/images.ours").
		CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	left, _ := filepath.Glob(root + "/*")
	same(t, "left", left, []string{root + "/images.live", root + "/other"})
}
