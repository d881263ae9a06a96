package kubeadm

import (
	"net/netip"
	"os/exec"
	"strings"
	"testing"
)

func TestJoinLineSurvivesAShell(t *testing.T) {
	const socket = `/run/it's $(odd) \n.sock`
	join := WorkerJoin{
		APIVersion: V1beta4, Endpoint: "[fd00::1]:6443", Token: "a.b", Pins: []string{"sha256:1"}, Name: "n4",
		CRISocket: socket,
	}
	expect := func(wants ...string) {
		t.Helper()
		line, err := join.Line()
		if err != nil {
			t.Fatal(err)
		}
		got, err := exec.CommandContext(t.Context(), "sh",
			"-c", `kubeadm() { printf '<%s>' "$@"; cat; }; `+line).Output()
		for _, want := range wants {
			if err != nil || !strings.Contains(string(got), want) {
				t.Errorf("kubeadm got %s (%v), without %s", got, err, want)
			}
		}
	}
	expect(
		"<join><[fd00::1]:6443><--token><a.b><--discovery-token-ca-cert-hash><sha256:1><--node-name><n4><--cri-socket><" + socket + ">")
	join.Address = netip.MustParseAddr("fd00::4")
	expect("<join><--config></dev/stdin>{", `"criSocket":"/run/it's $(odd) \\n.sock"`,
		`"kubeletExtraArgs":[{"name":"node-ip","value":"fd00::4"}]`)
	join.APIVersion = V1beta3
	expect(`"kubeletExtraArgs":{"node-ip":"fd00::4"}`)
}
