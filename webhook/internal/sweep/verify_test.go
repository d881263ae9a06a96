package sweep

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestOnlyAMatchingSocketIsProof(t *testing.T) {
	ended := func(code int32, message string) []corev1.ContainerStatus {
		return []corev1.ContainerStatus{
			{
				State: corev1.ContainerState{
					Terminated: &corev1.ContainerStateTerminated{ExitCode: code, Message: message},
				},
			},
		}
	}
	waiting := []corev1.ContainerStatus{
		{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ErrImagePull"}}},
	}
	for _, tc := range []struct {
		statuses        []corev1.ContainerStatus
		annotated, says string
	}{
		{ended(0, "unix:///run/a.sock"), "unix:///run/a.sock", ""},
		{ended(0, "unix:///run/a.sock"), "/run/a.sock", ""},
		{ended(0, "unix:///run/b.sock"), "unix:///run/a.sock", "/run/b.sock"},
		{ended(0, ""), "", "names the socket"},
		{ended(1, "unix:///run/a.sock"), "unix:///run/a.sock", "failed"},
		{waiting, "unix:///run/a.sock", "ErrImagePull"},
		{nil, "unix:///run/a.sock", "did not start"},
	} {
		got := disproof(&corev1.Pod{Status: corev1.PodStatus{ContainerStatuses: tc.statuses}}, tc.annotated)
		if (got == "") != (tc.says == "") || !strings.Contains(got, tc.says) {
			t.Errorf("got %q, want %q", got, tc.says)
		}
	}
}

func TestReportInstanceFile(t *testing.T) {
	for content, want := range map[string]string{
		"containerRuntimeEndpoint: \"unix:///run/a.sock\"\n": "unix:///run/a.sock",
		"containerRuntimeEndpoint: \"\"\n":                   "",
		"":                                                   "",
		"[":                                                  "",
	} {
		dir := t.TempDir()
		file, result := filepath.Join(dir, "file"), filepath.Join(dir, "result")
		if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		err := ReportInstanceFile(file, result)
		if got, _ := os.ReadFile(result); string(got) != want || (err == nil) != (want != "") {
			t.Errorf("%q gave %q, %v", content, got, err)
		}
	}
}
