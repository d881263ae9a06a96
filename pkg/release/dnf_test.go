//go:build linux

package release

import (
	"strings"
	"testing"
)

// dnf5 answers in the words of dnf 5.4, and has two repositories, of which one sets gpgcheck.
const dnf5 = `case $* in
*--version) echo dnf5 version 5.4.6.0 ;;
*--dump-main-config) echo 'reposdir = ROOT/etc/yum.repos.d,ROOT/usr/share/dnf5/repos.d' ;;
*repoquery*) echo 'Repositories loaded.'; cat ROOT/offered ;;
*--dump-repo-config=*)
  case $* in *lax*) printf 'gpgcheck = 0\npkg_gpgcheck = 0\nrepo_gpgcheck = 1\n' ;; esac
  case $* in *strict*) printf 'gpgcheck = 1\npkg_gpgcheck = 1\nrepo_gpgcheck = 0\n' ;; esac ;;
*) exit 2 ;;
esac`

// withDnf5 runs a command after the scripts' functions.
func withDnf5(t *testing.T, files map[string]string, command string) string {
	t.Helper()
	functions, _, _ := strings.Cut(packagesScript, "\ncase $verb in")
	files["bin/dnf"] = dnf5
	return runAmong(t, files, dnfScript+functions+"\nrepositories=all enabled=\n"+command,
		"download", ".", "1.34.3", "kubeadm", "kubelet", "")
}

func TestDnf5NamesItsOwnRepositoryFiles(t *testing.T) {
	got := withDnf5(t, map[string]string{"etc/yum.repos.d/k.repo": "", "usr/share/dnf5/repos.d/os.repo": ""},
		`repository_files | sed 's,.*/,,'`)
	if got != "k.repo\nos.repo" {
		t.Errorf("got %q", got)
	}
}

func TestDnf5WantsASignatureWhereItsRepositoryDoes(t *testing.T) {
	for _, test := range []struct{ checked, offered, want string }{
		{"digests signatures OK", "from strict", "taken"},
		{"digests OK", "from strict", "refused"},
		{"digests OK", "from lax", "taken"},
		{"digests OK", "from lax\nfrom strict", "refused"},
		{"digests OK", "", "refused"},
	} {
		got := withDnf5(t, map[string]string{
			"packages/archives/kubelet-1.34.3-1.x86_64.rpm": "", "offered": test.offered,
			"bin/rpm": `echo "$2: ` + test.checked + `"`,
		}, "if check_signatures; then echo taken; else echo refused; fi")
		if got != test.want {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}
