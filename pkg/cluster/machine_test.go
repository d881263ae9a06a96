package cluster

import (
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

func TestMachineResolvesTheEndpointsName(t *testing.T) {
	dir := t.TempDir()
	const getent = "#!/bin/sh\n[ \"$2\" = api ] && printf '10.0.0.1 STREAM api\\n10.0.0.1 DGRAM\\nfd00::1 STREAM\\n'\n"
	if err := os.WriteFile(filepath.Join(dir, "getent"), []byte(getent), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	for name, want := range map[string][]netip.Addr{
		"api": {netip.MustParseAddr("10.0.0.1"), netip.MustParseAddr("fd00::1")}, "other": nil, "": nil,
	} {
		output, err := exec.CommandContext(t.Context(), "sh", "-c", machineScript, "machine", name).Output()
		if got := parseMachine(string(output), time.Now(), time.Now()).EndpointAddresses; err != nil ||
			!slices.Equal(got, want) {
			t.Errorf("%q resolves to %v (%v)", name, got, err)
		}
	}
}
