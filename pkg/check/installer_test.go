package check

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

func TestAnInstallerBlocksOnlyAChangeOfLayout(t *testing.T) {
	managed := &cluster.State{KubesprayBalancer: "nginx-proxy-w1"}
	if got := ManagedElsewhere(managed); len(got) != 1 || got[0].Severity != Warning ||
		!strings.Contains(got[0].Problem, "Kubespray") {
		t.Errorf("an upgrade gets %v", got)
	}
	got := LayoutManagedElsewhere(managed)
	if len(got) != 1 || got.Blocking() != 1 || !strings.Contains(got[0].Cure, "remove-node.yml") {
		t.Errorf("a removal gets %v", got)
	}
	if waivers, err := ParseWaivers([]string{"installer"}); err != nil || waivers.Apply(got).Blocking() != 0 {
		t.Errorf("it cannot be waived: %v", err)
	}
	if got := LayoutManagedElsewhere(&cluster.State{}); len(got) != 0 {
		t.Errorf("a stock cluster gets %v", got)
	}
}

func TestNoCureBreaksAnInstallersCluster(t *testing.T) {
	usual := slices.Concat(EndpointProblems(&cluster.State{}),
		HandEdits.Block("cp", "it has edits", "pass --discard-edits"),
		Ports.Block("w1", "port 6443, which "+kubeadm.APIServer+" needs, is in use",
			"stop what listens there, or pass --bind-port"))
	harmful := func(f Finding) bool {
		return regexp.MustCompile("--bind-port|endpoint set|--discard-edits").MatchString(f.Cure)
	}
	if got := (Waivers{}).Apply(append(ManagedElsewhere(&cluster.State{KubesprayBalancer: "nginx-proxy-w1"}),
		usual...)); slices.ContainsFunc(got, harmful) {
		t.Errorf("with an installer: %v", got)
	}
	if got := (Waivers{}).Apply(usual); !harmful(got[0]) || !harmful(got[1]) || !harmful(got[2]) {
		t.Errorf("without one: %v", got)
	}
}
