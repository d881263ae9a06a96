//go:build e2e && matrix && linux

// Package install tests the ways in which users get the plugin.
package install

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/cpjoin/cpjoin/test/harness"
	"github.com/cpjoin/cpjoin/test/lab"
)

const (
	version = "v0.0.0-test"
	module  = "github.com/cpjoin/cpjoin"
	krew    = "sigs.k8s.io/krew/cmd/krew@v0.4.3"
)

func output(t *testing.T, cmd *exec.Cmd, dir string, env ...string) string {
	t.Helper()
	cmd.Dir, cmd.Env = dir, append(cmd.Environ(), env...)
	printed, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, printed)
	}
	return strings.TrimSpace(string(printed))
}

func run(t *testing.T, dir string, env []string, argv ...string) string {
	t.Helper()
	return output(t, exec.CommandContext(t.Context(), argv[0], argv[1:]...), dir, env...)
}

func repository(t *testing.T) string { return run(t, "", nil, "git", "rev-parse", "--show-toplevel") }

// dist builds a release for this machine alone, from a fresh clone of the last commit.
func dist(t *testing.T) string {
	clone := t.TempDir()
	run(t, "", nil, "git", "clone", "--quiet", repository(t), clone)
	run(t, clone, nil, "make", "dist", "VERSION="+version, "PLATFORMS=linux/"+runtime.GOARCH,
		"IMAGE_ARCH="+runtime.GOARCH)
	return filepath.Join(clone, "dist", version)
}

func TestMatrixKrew(t *testing.T) {
	release, home := dist(t), t.TempDir()
	run(t, release, nil, "sha256sum", "--check", "checksums.txt")
	if first, second := run(t, release, nil, "cat", "checksums.txt"),
		run(t, dist(t), nil, "cat", "checksums.txt"); first != second {
		t.Errorf("two builds of one commit differ:\n%s\n%s", first, second)
	}
	harness.ExpectContains(t,
		run(t, release, nil, "helm", "template", "cpjoin-webhook-0.0.0-test.tgz",
			"--set", "image.repository=localhost/w,image.tag=v1"), "kind: Deployment")

	root := filepath.Join(home, ".krew")
	bin := filepath.Join(root, "bin")
	run(t, home, []string{"GOBIN=" + home}, "go", "install", krew)
	run(t, release, []string{"KREW_ROOT=" + root, "KREW_NO_UPGRADE_CHECK=1"}, filepath.Join(home, "krew"), "install",
		"--manifest=krew.yaml", "--archive=kubectl-cpjoin_"+version+"_linux_"+runtime.GOARCH+".tar.gz")
	harness.Must(t, os.Symlink("kubectl-cpjoin", filepath.Join(bin, "kubectl_complete-cpjoin")))

	r := harness.Up(t, lab.Options{Workers: 1})
	kubectl := func(args ...string) string {
		t.Helper()
		return output(t,
			r.Command(t.Context(), "sh", append([]string{"-c", `PATH=$0:$PATH exec kubectl "$@"`, bin}, args...)...),
			home,
			"HOME="+home, "KUBECONFIG="+r.PluginKubeconfig)
	}
	harness.ExpectContains(t, kubectl("cpjoin", "version"), "cpjoin "+version,
		run(t, "", nil, "git", "rev-parse", "HEAD"))
	for command, want := range map[string]string{"node": "\nn2\n:4", "remove": "\nn1\n:4"} {
		if got := kubectl("__complete", "cpjoin", command, ""); !strings.Contains("\n"+got, want) ||
			strings.Contains(got, "n1\nn2") {
			t.Errorf("%s completes with %q, want %q", command, got, want)
		}
	}
	harness.ExpectContains(t, kubectl("cpjoin", "node", "n2", "--yes"), "node/n2 promoted")
	r.ExpectVoters(t, 1, "n1", "n2")
}

func TestMatrixGoInstall(t *testing.T) {
	home := t.TempDir()
	origin := filepath.Join(home, "origin")
	run(t, "", nil, "git", "clone", "--quiet", repository(t), origin)
	run(t, origin, nil, "git", "branch", "--force", "tested")
	// git takes the module's own address to the clone, so nothing asks a server for it.
	run(t, home, []string{
		"GOBIN=" + home, "GOPRIVATE=" + module, "GIT_ALLOW_PROTOCOL=file",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://" + origin + ".insteadOf",
		"GIT_CONFIG_VALUE_0=https://" + module,
	}, "go", "install", module+"/cmd/kubectl-cpjoin@tested")
	harness.ExpectContains(t, run(t, home, nil, "./kubectl-cpjoin", "version"),
		run(t, origin, nil, "git", "rev-parse", "--short=12", "HEAD"))
}
