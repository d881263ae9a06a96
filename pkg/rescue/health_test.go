//go:build linux

package rescue

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

func TestAComponentWithNoHealthURLIsNotTakenForHealthy(t *testing.T) {
	withoutURL := func(name string) *corev1.Pod {
		pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{
			{Name: name, Command: []string{name, "--secure-port=0"}},
		}}}
		pod.Name = name
		return pod
	}
	f := withoutQuorum()
	if err := f.probe(t.Context(), withoutURL("runs-nowhere")); err == nil || errors.Is(err, errUnasked) {
		t.Errorf("with no process, got %v", err)
	}

	// This process stands for one that runs.
	own, err := os.ReadFile("/proc/self/comm")
	must(t, err)
	name := strings.TrimSpace(string(own))
	f.manifests = staticpod.Manifests{name: withoutURL(name)}
	f.lookAtComponents(t.Context(), host.Local("", false))
	var d decision
	if due := d.judgeProcesses(f, false); due || !strings.Contains(fmt.Sprint(d.findings), name+" may not be") {
		t.Errorf("got %v, and a restart is due: %t", d.findings, due)
	}
}
