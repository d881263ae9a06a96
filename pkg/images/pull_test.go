package images

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

func stateWith(nodes map[string]labels.Set) *cluster.State {
	state := &cluster.State{Nodes: map[string]*cluster.Node{}}
	for name, labels := range nodes {
		state.Nodes[name] = cluster.NodeOf(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}})
	}
	return state
}

func named(names ...string) cluster.Selection { return cluster.Selection{Nodes: names} }

func TestTargets(t *testing.T) {
	zone := labels.Set{"zone": "a"}
	state := stateWith(map[string]labels.Set{
		"labelled": {kubeadm.ControlPlaneRole: ""}, "unlabelled": zone, "worker": zone,
	})
	state.Nodes["unlabelled"].Pods[kubeadm.APIServer] = &corev1.Pod{}
	for _, test := range []struct {
		selection Selection
		want      string
	}{
		{Selection{}, "labelled unlabelled worker"},
		{Selection{ControlPlaneOnly: true}, "labelled unlabelled"},
		{Selection{Selection: cluster.Selection{Selector: zone.AsSelector()}, ControlPlaneOnly: true}, "unlabelled"},
		{Selection{Selection: named("worker")}, "worker"},
		{Selection{Selection: named("worker", "x")}, "there is no node named x"},
		{
			Selection{Selection: named("worker"), ControlPlaneOnly: true},
			"no node meets all of --nodes, --selector and --control-plane-only",
		},
	} {
		targets, err := test.selection.Targets(state)
		var names []string
		for _, target := range targets {
			names = append(names, target.node.Name)
		}
		got := strings.Join(names, " ")
		if err != nil {
			got, _, _ = strings.Cut(err.Error(), ";")
		}
		same(t, "targets", got, test.want)
	}
}

func TestSkippingANodeBlocksOnlyIfItWasNamed(t *testing.T) {
	state := stateWith(map[string]labels.Set{"down": nil, "windows": {corev1.LabelOSStable: "windows"}})
	for _, names := range [][]string{nil, {"down", "windows"}} {
		targets, err := Selection{Selection: named(names...)}.Targets(state)
		if err != nil {
			t.Fatal(err)
		}
		results, findings, err := Pull(t.Context(), nil, Images{APIServer: "api", Pause: "pause"}, targets, 1)
		if err != nil || len(findings) != 2 || findings.Blocking() != len(names) {
			t.Errorf("--nodes %v: got %v, %v", names, findings, err)
		}
		same(t, "results", results, []NodeResult{
			{Name: "down", Skipped: "it is not Ready", Present: []string{}, Missing: []string{"pause"}},
			{Name: "windows", Skipped: "it runs Windows", Present: []string{}, Missing: []string{}},
		})
	}
}

func TestWithoutSkippedAddOns(t *testing.T) {
	client := fake.NewSimpleClientset(&corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "coredns"},
	})
	images, err := WithoutSkippedAddOns(t.Context(), client, Images{Proxy: "proxy", DNS: "dns", Pause: "pause"})
	if err != nil {
		t.Fatal(err)
	}
	same(t, "images", images, Images{DNS: "dns", Pause: "pause"})
}
