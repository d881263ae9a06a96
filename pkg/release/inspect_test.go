package release

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

func TestParseInstallation(t *testing.T) {
	const paths = "path kubeadm /usr/bin/kubeadm\npath kubelet /usr/bin/kubelet\n"
	two := map[string]string{"kubeadm": "/usr/bin/kubeadm", "kubelet": "/usr/bin/kubelet"}
	three := map[string]string{
		"kubeadm": "/usr/bin/kubeadm", "kubelet": "/usr/bin/kubelet", "kubectl": "/usr/bin/kubectl",
	}
	twoPackages := map[string]string{"kubeadm": "kubeadm", "kubelet": "kubelet"}
	for name, test := range map[string]struct {
		output string
		want   Installation
	}{
		"nothing is installed": {"", Installation{Binaries: map[string]string{}}},
		"plain binaries, in any directory": {
			"path kubelet /opt/程序 bin/kubelet\nreadonly kubelet\npath kubeadm /usr/bin/kubeadm\nreadonly kubeadm\n",
			Installation{
				Binaries: map[string]string{"kubeadm": "/usr/bin/kubeadm", "kubelet": "/opt/程序 bin/kubelet"},
				ReadOnly: []string{"kubeadm", "kubelet"},
			},
		},
		"the lowest version counts, as a number": {
			paths + "path kubectl /usr/bin/kubectl\npackage kubeadm apt kubeadm  1.33.10-1.1\n" +
				"package kubelet apt kubelet  1:1.33.9-1.1\npackage kubectl apt kubectl  1.34.0-1.1\n",
			Installation{
				Binaries: three, Manager: "apt", PackageVersion: "v1.33.9",
				Packages: map[string]string{"kubeadm": "kubeadm", "kubelet": "kubelet", "kubectl": "kubectl"},
			},
		},
		"an unfinished installation has its old version": {
			paths + "package kubeadm apt kubeadm 1.33.4-1.1 1.34.3-1.1\npackage kubelet apt kubelet  1.34.3-1.1\n",
			Installation{Binaries: two, Manager: "apt", Packages: twoPackages, PackageVersion: "v1.33.4"},
		},
		"a release candidate is older than its release": {
			paths + "package kubeadm apt kubeadm  1.35.0-1.1\npackage kubelet apt kubelet  1.35.0~rc.1-1.1\n",
			Installation{Binaries: two, Manager: "apt", Packages: twoPackages, PackageVersion: "v1.35.0-rc.1"},
		},
		"packages with other names, and a plain kubectl": {
			paths + "path kubectl /usr/bin/kubectl\npackage kubeadm dnf kubernetes-kubeadm 1.33.4\n" +
				"package kubelet dnf kubernetes 1.33.4\n",
			Installation{
				Binaries: three, Manager: "dnf", PackageVersion: "v1.33.4",
				Packages: map[string]string{"kubeadm": "kubernetes-kubeadm", "kubelet": "kubernetes"},
			},
		},
		"another product's kubectl": {
			paths +
				"path kubectl /usr/lib/cloud/kubectl\nreadonly kubectl\npackage kubectl apt kubectl  1:540.0.0-0\n" +
				"package kubeadm apt kubeadm  1.33.4-1.1\npackage kubelet apt kubelet  1.33.4-1.1\n",
			Installation{Binaries: two, Manager: "apt", Packages: twoPackages, PackageVersion: "v1.33.4"},
		},
		"only the kubelet is packaged": {
			paths + "package kubelet apt kubelet  1.33.4-1.1\n", Installation{Binaries: two},
		},
		"two managers": {
			paths + "package kubeadm dnf kubeadm 1.33.4\npackage kubelet apt kubelet  1.33.4-1.1\n",
			Installation{Binaries: two},
		},
	} {
		t.Run(name, func(t *testing.T) {
			if difference := cmp.Diff(test.want, parseInstallation(test.output),
				cmpopts.EquateEmpty()); difference != "" {
				t.Errorf("-want +got:\n%s", difference)
			}
		})
	}
}

func TestOnlyBinariesOverridesPackages(t *testing.T) {
	for _, test := range []struct {
		source  Source
		manager string
		want    bool
	}{
		{Source{}, "apt", true},
		{Source{Mirror: "https://mirror.invalid"}, "dnf", true},
		{Source{Dir: "binaries"}, "apt", false},
		{Source{}, "", false},
	} {
		if got := NewDownloader(test.source).UsesPackages(Installation{Manager: test.manager}); got != test.want {
			t.Errorf("%+v: got %t", test, got)
		}
	}
}
