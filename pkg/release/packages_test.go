//go:build linux

package release

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cpjoin/cpjoin/pkg/host"
)

// switchTo134 runs only the switch of repositories, on the files in a directory.
func switchTo134(t *testing.T, dir string) {
	t.Helper()
	functions, _, _ := strings.Cut(packagesScript, "\ncase $verb in")
	_, err := new(localMachine).Run(t.Context(), host.Script{
		Text: functions + "\n" + `repository_files() { printf '%s\n' "$dir"/*; }; switch_repositories`,
		Args: []string{"install", dir, "1.34.3", "kubeadm", "kubelet", ""},
	})
	must(t, err)
}

func TestSwitchRepositories(t *testing.T) {
	official := func(minor string) string { return "https://pkgs.k8s.io/core:/stable:/v1." + minor + "/" }
	deb := func(minor string) string { return "deb [signed-by=/k.gpg] " + official(minor) + "deb/ /\n" }
	// @ is 33 before, and 34 after.
	for name, text := range map[string]string{
		"apt":          deb("@"),
		"apt's deb822": "Types: deb\nURIs: " + official("@") + "deb/\nSuites: /\n",
		"dnf, with its key": "[kubernetes]\nbaseurl=" + official("@") + "rpm/\ngpgkey=" + official("@") +
			"rpm/repodata/repomd.xml.key\n",
		"a mirror without colons":  "deb https://mirror.invalid/kubernetes-new/core/stable/v1.@/deb/ /\n",
		"encoded colons":           "deb https://mirror.invalid/core%3A/stable%3a/v1.@/deb/ /\n",
		"comments stay":            "# 仓库\n#" + deb("34") + " # " + deb("33") + deb("@"),
		"no last newline":          strings.TrimSpace(deb("@")),
		"only the newest older":    deb("9") + deb("32") + deb("@") + deb("35"),
		"the target's is listed":   deb("33") + deb("34"),
		"CRI-O's is not ours":      "deb https://pkgs.k8s.io/addons:/cri-o:/stable:/v1.33/deb/ /\n" + deb("@"),
		"an unrecognised one":      "deb https://mirror.invalid/kubernetes/v1.33/ stable main\n",
		"a pre-release repository": "deb https://pkgs.k8s.io/core:/prerelease:/v1.33/deb/ /\n",
	} {
		t.Run(name, func(t *testing.T) {
			dir := tree(t, map[string]string{"my kubernetes.list": strings.ReplaceAll(text, "@", "33")})
			switchTo134(t, dir)
			if got, err := os.ReadFile(filepath.Join(dir,
				"my kubernetes.list")); string(got) != strings.ReplaceAll(text, "@", "34") {
				t.Errorf("got (%v):\n%s", err, got)
			}
		})
	}
}

func TestSwitchKeepsALinkAndAMode(t *testing.T) {
	elsewhere, dir := tree(t,
		map[string]string{"real": "deb https://me:password@mirror.invalid/core:/stable:/v1.35/deb/ /\n"}), t.TempDir()
	file := filepath.Join(elsewhere, "real")
	must(t, os.Chmod(file, 0o640))
	must(t, os.Symlink(file, filepath.Join(dir, "kubernetes.list")))

	switchTo134(t, dir)

	text, err := os.ReadFile(file)
	must(t, err)
	info, err := os.Stat(file)
	must(t, err)
	if entries, _ := os.ReadDir(elsewhere); !strings.Contains(string(text), "/v1.34/") || info.Mode() != 0o640 ||
		len(entries) != 1 {
		t.Errorf("the file has mode %s, among %v, and holds %s", info.Mode(), entries, text)
	}
}

func TestPackageScriptArguments(t *testing.T) {
	to := download{node: "n1", version: "v1.35.0-rc.1", dir: "/staged"}
	script, err := to.packageScript("download",
		Installation{Manager: "dnf", Packages: map[string]string{"kubeadm": "a", "kubelet": "b"}}, 0)
	if want := []string{"download", "/staged", "1.35.0~rc.1", "a", "b", ""}; err != nil ||
		!slices.Equal(script.Args, want) {
		t.Errorf("got %q, %v", script.Args, err)
	}
	_, err = to.packageScript("download", Installation{Manager: "zypper"}, 0)
	expectError(t, err, "zypper", "--binaries")
}
