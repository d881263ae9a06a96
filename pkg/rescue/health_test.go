//go:build linux

package rescue

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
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

func TestAStartMayTakeAsLongAsTheProbeOrTheDatabaseNeeds(t *testing.T) {
	dir := t.TempDir()
	pod := &corev1.Pod{Spec: corev1.PodSpec{
		Containers: []corev1.Container{{
			Name: kubeadm.Etcd, Command: []string{"etcd", "--data-dir=" + dir},
			StartupProbe: &corev1.Probe{FailureThreshold: 24},
			VolumeMounts: []corev1.VolumeMount{{Name: "data", MountPath: dir}},
		}},
		Volumes: []corev1.Volume{
			{Name: "data", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: dir}}},
		},
	}}
	pod.Name = kubeadm.Etcd
	f := &facts{manifests: staticpod.Manifests{kubeadm.Etcd: pod}}
	expect := func(want time.Duration) {
		t.Helper()
		if got := f.startPatience(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	expect(10 * time.Minute)
	f.manifests.AllowStartup(15 * time.Minute)
	expect(15 * time.Minute)

	database := databaseIn(filepath.Join(dir, "member"))
	must(t, os.MkdirAll(filepath.Dir(database), 0o700))
	must(t, os.WriteFile(database, nil, 0o600))
	must(t, os.Truncate(database, 4<<30))
	expect(34 * time.Minute)
}
