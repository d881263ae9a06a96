//go:build linux

package release

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// runAmong runs a script in a directory of these files, with those under bin ahead of the machine's binaries.
func runAmong(t *testing.T, files map[string]string, script string, args ...string) string {
	t.Helper()
	root := t.TempDir()
	for name, text := range files {
		if strings.HasPrefix(name, "bin/") {
			text = "#!/bin/sh\n" + text
		}
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(strings.ReplaceAll(text, "ROOT", root)+"\n"), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	cmd := exec.Command("sh",
		append([]string{"-c", strings.ReplaceAll(script, "/etc/", root+"/etc/"), "test"}, args...)...)
	cmd.Dir, cmd.Env = root, []string{
		"LC_ALL=C", "PATH=" + root + "/bin:" + os.Getenv("PATH"), "APT_CONFIG=" + root + "/apt.conf",
	}
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Errorf("%v: %s", err, output)
	}
	return strings.TrimSpace(string(output))
}

func needApt(t *testing.T) {
	if _, err := exec.LookPath("apt-cache"); err != nil {
		t.Skip("this machine has no apt")
	}
}

func TestAnRPMThatIsNotHeldIsFound(t *testing.T) {
	const repository = "[kubernetes]\nbaseurl=https://pkgs.k8s.io/core:/stable:/v1.33/rpm/\n"
	for _, test := range []struct {
		file, text string
		held       bool
	}{
		{"zypp/repos.d/k.repo", repository + "enabled=1\n[other]\nenabled=0", false},
		{"zypp/repos.d/k.repo", repository + "enabled=0\n[other]\nenabled=1", true},
		{"zypp/locks", "type: package\nmatch_type: glob\nsolvable_name: kube*", true},
		{"zypp/locks", "solvable_name: kubeadm", false},
		{"yum.repos.d/k.repo", repository + "exclude=kubeadm kubelet kubectl", true},
		{"yum.repos.d/k.repo", repository + "#exclude=kubelet", false},
		{"dnf/dnf.conf", "excludepkgs = kernel*,kubelet-1*", true},
		{"dnf/plugins/versionlock.list", "kubelet-0:1.33.4-150500.1.1.*", true},
		{"yum/pluginconf.d/versionlock.list", "0:kubelet-1.33.4-0.*", true},
		{"dnf/versionlock.toml", "[[packages]]\nname = \"kubelet\"", true},
	} {
		got := runAmong(t,
			map[string]string{
				"bin/dpkg-query": "exit 1", "bin/rpm": "echo kubelet 1.33.4", "bin/zypper": "",
				"etc/" + test.file: test.text,
			},
			unheldScript, "/usr/bin/kubelet", "1.34.3")
		if want := map[bool]string{false: "zypper kubelet 1.33.4"}[test.held]; got != want {
			t.Errorf("with %q in %s: got %q, want %q", test.text, test.file, got, want)
		}
	}
}

func TestADebThatIsNotHeldIsFound(t *testing.T) {
	needApt(t)
	for _, test := range []struct{ selection, offered, want string }{
		{"install", "kubelet | 1.33.5-1.1 | url", "apt kubelet 1.33.4-1.1"},
		{"hold", "kubelet | 1.33.5-1.1 | url", ""},
		{"install", "kubelet | 1.34.3-1.1 | url", ""},
		{"install", "", ""},
	} {
		got := runAmong(t, map[string]string{
			"bin/dpkg-query": `case $* in -S*) echo "kubelet: $2" ;; *Want*) echo ` + test.selection +
				` ;; *) echo 1.33.4-1.1 ;; esac`,
			"bin/apt-cache": "echo '" + test.offered + "'",
		}, unheldScript, "/usr/bin/kubelet", "1.34.3")
		if got != test.want {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}

func TestOnlyAnOlderMinorsPackageDowngrades(t *testing.T) {
	if got := parseUnheld("zypper kubelet 1.33.4\n", "v1.34.3", false); got == nil ||
		!strings.Contains(got.Cure, "zypper addlock kubelet") {
		t.Errorf("got %+v", got)
	}
	for _, output := range []string{"", "apt kubelet 1:1.34.1-1.1\n"} {
		if got := parseUnheld(output, "v1.34.3", true); got != nil {
			t.Errorf("%q: got %+v", output, got)
		}
	}
}

func TestAPinThatWouldDowngradeIsFound(t *testing.T) {
	needApt(t)
	offer := func(version string) string {
		return "Package: kubelet\nArchitecture: all\nFilename: k.deb\nSize: 1\nVersion: " + version + "-1.1\n\n"
	}
	for _, test := range []struct{ pin, offered, want string }{
		{"1.33.*\nPin-Priority: 1001", offer("1.33.4"), "1.33.4-1.1"},
		{"1.33.*\nPin-Priority: 999", offer("1.33.4"), ""},
		{"1.34.*\nPin-Priority: 1001", offer("1.33.4"), ""},
		// The old minor's repository is switched away.
		{"1.33.*\nPin-Priority: 1001", "", ""},
	} {
		got := runAmong(t, map[string]string{
			"apt.conf":                              `Dir::Etc "ROOT/etc/apt";`,
			"etc/apt/apt.conf.d/empty":              "",
			"etc/apt/preferences.d/k":               "Package: kube*\nPin: version " + test.pin,
			"packages/all/101.list":                 "deb [trusted=yes] file:/repository ./",
			"packages/lists/_repository_._Packages": test.offered + offer("1.34.3"),
		}, "set -- pinned \"$PWD\" 1.34.3 kubeadm kubelet kubectl\n"+aptScript+packagesScript)
		if got != test.want {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}

func TestEachDnfIsToldWhereToDownloadInItsOwnWay(t *testing.T) {
	for version, want := range map[string]string{
		"4.14.0": "--destdir=./archives", "dnf5 version 5.2.13": "--setopt=destdir=./archives",
	} {
		got := runAmong(t,
			map[string]string{
				"bin/dnf": `for last; do :; done; [ "$last" != --version ] || exec echo ` + version + `; echo "$last"`,
			},
			dnfScript+`work=.; logged() { "$@"; }; prepare; download_to archives install kubelet`)
		if got != want {
			t.Errorf("%s: got %q, want %q", version, got, want)
		}
	}
}
