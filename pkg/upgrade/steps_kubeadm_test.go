package upgrade

import (
	"strings"
	"testing"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/configfile"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

func TestKubeadmWritesNoObjectOfTheCluster(t *testing.T) {
	for _, c := range []struct {
		minor           uint
		leads, restarts bool
		want            string
	}{
		{34, true, false, "apply addon bootstrap-token control-plane kubeconfig preflight upload-config"},
		{34, true, true, "apply addon bootstrap-token kubeconfig preflight upload-config"},
		{32, false, true, "node addon kubeconfig preflight"},
		{31, true, false, "node control-plane kubeconfig preflight"},
		{31, true, true, "apply "},
		{30, true, false, "node control-plane preflight"},
	} {
		controlPlane := &cluster.Node{Files: host.Files{kubeadm.ManifestPath(kubeadm.APIServer): {}}}
		run := kubeadmRun{
			node: &node{Node: controlPlane, job: &job{}}, to: &versionStep{release: kubeadm.Release{Minor: c.minor}},
		}
		run.leads, run.restarts = c.leads, c.restarts
		config := run.configuration("/patches")
		options := map[string]commandOptions{"apply": config.Apply, "node": config.Node}[run.command()]
		got := run.command() + " " + strings.Join(options.SkipPhases, " ")
		if got != c.want || options.renews() || options.upgradesEtcd() != c.restarts {
			t.Errorf("%+v: got %q, from %+v", c, got, options)
		}
		if flag := "--skip-phases=" + strings.Join(strings.Fields(c.want)[1:], ","); !run.applies() &&
			run.arguments()[2] != flag {
			t.Errorf("%+v: the arguments are %q", c, run.arguments())
		}
	}
}

func TestOnlyTheStoredVersionChanges(t *testing.T) {
	const stored = "# ours\napiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\n" +
		"kubernetesVersion: v1.33.4\n"
	if got, err := configfile.SetString(stored, "v1.34.3", "kubernetesVersion"); err != nil ||
		got != strings.Replace(stored, "33.4", "34.3", 1) {
		t.Errorf("got %v:\n%s", err, got)
	}
}
