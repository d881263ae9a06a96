package join

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

func TestKeptKubeletEditsStayWithTheirNode(t *testing.T) {
	c := joining(t, "a")
	c.job.peers[0].patches = staticpod.Patches{
		staticpod.KeptKubeletEdits: []byte("maxPods: 150"), "etcd.yaml": []byte("{}"),
	}
	c.Files = host.Files{kubeadm.KubeletConfig: host.NewFile(kubeadm.KubeletConfig, []byte("maxPods: 50"), 0)}
	for _, file := range (staticpod.Patches{
		staticpod.KeptKubeletEdits: []byte("maxPods: 50"), "kube-scheduler.yaml": []byte("{}"),
	}).Files() {
		c.Files[file.Path] = file
	}
	if _, err := c.choosePatches(); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff([]string{"etcd.yaml"}, c.patches.Names()); diff != "" {
		t.Errorf("the inherited patches:\n%s", diff)
	}
	if diff := cmp.Diff([]string{staticpod.PatchesDir + "/kube-scheduler.yaml"}, c.stalePatches()); diff != "" {
		t.Errorf("the deleted patches:\n%s", diff)
	}
}
