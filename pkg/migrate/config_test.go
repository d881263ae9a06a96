package migrate

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/redact"
	"github.com/cpjoin/cpjoin/pkg/survey"
)

const oldCluster = "apiVersion: kubeadm.k8s.io/v1beta3\nkind: ClusterConfiguration\n"

func TestPlanConfig(t *testing.T) {
	data := map[string]string{
		kubeadm.ClusterConfigKey: oldCluster + "apiServer:\n  timeoutForControlPlane: 9m\n",
		clusterStatusKey:         "old",
		"Other":                  "kept",
	}
	change, findings := planConfig(data, true, turnOnGate)
	if text := change.after[kubeadm.ClusterConfigKey]; !strings.Contains(text, kubeadm.V1beta4) ||
		!change.gates[kubeadm.GateNodeLocalCRISocket] ||
		len(change.after) != 2 || change.after["Other"] != "kept" {
		t.Errorf("got %v", change.after)
	}
	if findings.Blocking() > 0 || !strings.Contains(fmt.Sprint(findings), "timeoutForControlPlane 9m is dropped") {
		t.Errorf("findings = %v", findings)
	}
	if again, findings := planConfig(change.after, true, leaveGate); len(again.actions)+len(findings) > 0 {
		t.Errorf("a second run would %v, and finds %v", again.actions, findings)
	}
	if cluster.ConfigBackup(change.before).Name == cluster.ConfigBackup(change.after).Name {
		t.Error("a later backup would take the name of the first")
	}
	held, _ := planConfig(data, false, leaveGate)
	if diff := cmp.Diff(map[string]string{kubeadm.ClusterConfigKey: data[kubeadm.ClusterConfigKey], "Other": "kept"},
		held.after); diff != "" {
		t.Errorf("without conversion (-want +got):\n%s", diff)
	}
	if _, findings := planConfig(map[string]string{kubeadm.ClusterConfigKey: oldCluster + "kind: Twice\n"}, true,
		leaveGate); findings.Blocking() != 1 {
		t.Errorf("a duplicate key gives %v", findings)
	}
}

func TestTheGateIsDroppedOnceNoNodeNeedsIt(t *testing.T) {
	const stored = "apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\nkubernetesVersion: v1.34.3 # ours\n"
	data := map[string]string{kubeadm.ClusterConfigKey: stored + "featureGates:\n  NodeLocalCRISocket: true\n"}
	config, err := kubeadm.ParseClusterConfiguration(data[kubeadm.ClusterConfigKey])
	if err != nil {
		t.Fatal(err)
	}
	for kubelet, want := range map[string]string{"v1.34.0": stored, "v1.33.4": data[kubeadm.ClusterConfigKey]} {
		worker := &cluster.Node{
			Object: &corev1.Node{Status: corev1.NodeStatus{NodeInfo: corev1.NodeSystemInfo{KubeletVersion: kubelet}}},
		}
		j := &job{
			Survey: &survey.Survey{
				State: &cluster.State{Config: config, Nodes: map[string]*cluster.Node{"n2": worker}},
			},
		}
		if change, findings := planConfig(data, true, j.gateEdit()); change.after[kubeadm.ClusterConfigKey] != want ||
			len(findings) > 0 {
			t.Errorf("with a worker on %s: %v, %v", kubelet, change.after, findings)
		}
	}
}

func TestObjectionsToV1beta4(t *testing.T) {
	for name, c := range map[string]struct {
		cluster, seen, want string
		marked              bool
	}{
		"seen":            {cluster: "v1.33.4", seen: "v1.31.0"},
		"old cluster":     {cluster: "v1.30.3", seen: "v1.31.0", want: "Kubernetes v1.30.3 cannot"},
		"old node":        {cluster: "v1.31.4", seen: "v1.29.1", want: "n2 (v1.29.1)"},
		"unseen":          {cluster: "v1.33.4", want: "not seen the kubeadm on n2"},
		"unseen, marked":  {cluster: "v1.33.4", marked: true},
		"marked, but old": {cluster: "v1.33.4", seen: "v1.30.3", marked: true, want: "n2 (v1.30.3)"},
	} {
		observed := &cluster.Node{Object: &corev1.Node{}}
		observed.Name = "n2"
		if c.marked {
			observed.Object.Annotations = map[string]string{kubeadm.CRISocketMarker: kubeadm.CRISocketMarkerV1}
		}
		j := &job{
			Survey: &survey.Survey{
				State: &cluster.State{
					Config: kubeadm.ClusterConfiguration{KubernetesVersion: c.cluster},
					Nodes:  map[string]*cluster.Node{"n2": observed},
				},
			},
		}
		if c.seen != "" {
			observed.Machine, j.nodes = cluster.Machine{Name: "n2", KubeadmVersion: c.seen}, []*node{{Node: observed}}
		}
		if got := j.objectionsToV1beta4(); !strings.Contains(fmt.Sprint(got), c.want) || c.want == "" && len(got) > 0 {
			t.Errorf("%s: got %v, want %q", name, got, c.want)
		}
	}
}

func TestDiffsHideSecrets(t *testing.T) {
	config, _ := planConfig(map[string]string{kubeadm.ClusterConfigKey: oldCluster + `apiServer:
  extraArgs:
    oidc-client-secret: 'hush''1'
    oidc-issuer-url: https://me:hush2@example.com
    token-auth-file: /etc/shown
    vault-token: |
      hush3
      hush4
scheduler: {extraArgs: {password: hush5, v: "2"}}
`}, true, leaveGate)
	for _, e := range []edit{
		{"config", config.before[kubeadm.ClusterConfigKey], config.after[kubeadm.ClusterConfigKey]},
		{"manifest", "", "command:\n- --auth-token=hush6\nenv:\n- value: hush7\n  name: shown\n"},
		{"kubelet", "", "staticPodURLHeader:\n  Authorization: [hush8]\nmaxPods: shown\n"},
		{"flags", "", envFile("--registry-password hush9 --v=shown")},
	} {
		if diff := redact.Diff(e.name, e.before, e.after); strings.Contains(diff, "hush") ||
			!strings.Contains(diff, "shown") {
			t.Errorf("got\n%s", diff)
		}
	}
}
