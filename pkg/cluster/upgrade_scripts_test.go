//go:build linux

package cluster

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
)

func runScript(script string, args ...string) (string, error) {
	output, err := exec.Command("sh", append([]string{"-c", script, "test"}, args...)...).Output()
	return string(output), err
}

func TestCapacityOfDirectoriesToCome(t *testing.T) {
	dir := t.TempDir()
	dirs := []string{dir, dir + "/not yet/$(made)", "/proc"}
	output, err := runScript(capacityScript, dirs...)
	if err != nil {
		t.Fatal(err)
	}
	capacity, err := parseCapacity(output, dirs)
	here, below, proc := capacity.Dirs[dirs[0]], capacity.Dirs[dirs[1]], capacity.Dirs[dirs[2]]
	if err != nil || below.Free <= 0 || here.FileSystem != below.FileSystem || here.FileSystem == proc.FileSystem ||
		proc.MountPoint != "/proc" {
		t.Errorf("got %+v, %v", capacity, err)
	}
}

func TestDeprecatedAPIs(t *testing.T) {
	kubectl := filepath.Join(t.TempDir(), "kubectl")
	// In this stand-in, --server carries the metrics.
	if err := os.WriteFile(kubectl, []byte("#!/bin/sh\necho \"${2#--server=}\"\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	output, err := runScript(deprecatedAPIsScript, kubectl, "", `# TYPE apiserver_requested_deprecated_apis gauge
apiserver_requested_deprecated_apis{group="",removed_release="",resource="endpoints",subresource="",version="v1"} 1
apiserver_requested_deprecated_apis{group="g",removed_release="1.32",resource="r",subresource="",version="v1beta3"} 1
apiserver_requested_deprecated_apis{group="g",removed_release="1.32",resource="r",subresource="status",version="v1beta3"} 1
apiserver_request_total{group="",resource="pods",version="v1"} 7`)
	want := []DeprecatedAPI{{"", "v1", "endpoints", ""}, {"g", "v1beta3", "r", "1.32"}}
	if got := parseDeprecatedAPIs(output); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
	if output, err := runScript(deprecatedAPIsScript, kubectl, "", "other 1"); err != nil || output != "" {
		t.Errorf("without samples: %q, %v", output, err)
	}
	if _, err := runScript(deprecatedAPIsScript, "false", "", ""); err == nil {
		t.Error("kubectl's failure passed for an empty answer")
	}
}

func TestParseCapacity(t *testing.T) {
	capacity, err := parseCapacity("v1\n2 /dev/a /my disk\n", []string{"/x"})
	if err != nil || !capacity.CgroupV1 ||
		capacity.Dirs["/x"] != (DiskSpace{FileSystem: "/dev/a", MountPoint: "/my disk", Free: 2048}) {
		t.Errorf("got %+v, %v", capacity, err)
	}
	for _, output := range []string{"v2\n", "v2\n- /dev/a /\n"} {
		if capacity, err := parseCapacity(output, []string{"/x"}); err == nil {
			t.Errorf("%q gave %+v", output, capacity)
		}
	}
}
