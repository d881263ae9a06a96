package reboot

import (
	"strings"
	"testing"
)

func TestWhatWouldKeepAMachineFromComingBack(t *testing.T) {
	for line, want := range map[string]string{
		"disabled kubelet":             "kubelet runs, but would not start at boot",
		"runtime-config toml: line 3":  "containerd would not start on its configuration: toml: line 3",
		"swap /swap.img":               "would turn the swap /swap.img on",
		"missing-device UUID=12 /data": "mounts /data from UUID=12",
		"swap-unit dev-zram0.swap":     "would start dev-zram0.swap",
		"script a.service":             "is still running, as a.service",
		"in-memory /var/lib/etcd":      "/var/lib/etcd is in memory",
		"unlisted-mount /var/lib/etcd": "/var/lib/etcd is mounted by hand",
	} {
		findings := parseBoot("id 1\nvolatile-forwarding\n"+line+"\n").judge("n1", true)
		if len(findings) != 2 || findings.Blocking() != 1 || !strings.Contains(findings[0].Problem, want) {
			t.Errorf("%s: got %v", line, findings)
		}
	}
	if findings := parseBoot("swap /swap.img\n").judge("n1", false); len(findings) > 0 {
		t.Errorf("a kubelet that allows swap: %v", findings)
	}
}
