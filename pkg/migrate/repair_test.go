package migrate

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

func TestRepairManifest(t *testing.T) {
	manifest := func(annotation, flags string) string {
		text := "# edited by hand\nkind: Pod\nmetadata:\n  name: kube-apiserver\n"
		if annotation != "" {
			text += "  annotations:\n    " + kubeadm.APIEndpointAnnotation + `: "` + annotation + "\"\n"
		}
		return text + "spec:\n  containers:\n  - command: [kube-apiserver, " + flags + "]\n"
	}
	const own, right = "--advertise-address=10.0.0.1", "10.0.0.1:6443"
	machine := cluster.Machine{
		Addresses: map[netip.Addr]string{
			netip.MustParseAddr("10.0.0.1"): "eth0", netip.MustParseAddr("10.0.1.1"): "eth1",
		},
	}
	for name, c := range map[string]struct{ annotation, flags, extraArg, doubt string }{
		"right":               {annotation: right, flags: own},
		"missing":             {flags: own},
		"malformed":           {annotation: "https://" + right, flags: own},
		"another machine":     {annotation: "10.0.0.9:6443", flags: own},
		"another port":        {annotation: "10.0.0.1:443", flags: own},
		"port from extraArgs": {annotation: "10.0.0.1:443", flags: own, extraArg: "secure-port", doubt: "secure-port"},
		"another own address": {annotation: "10.0.1.1:6443", flags: own, doubt: "this node's too"},
		"a virtual address": {
			annotation: right, flags: "--advertise-address=10.0.0.100", extraArg: "advertise-address",
			doubt: "not this node's",
		},
		"no address": {flags: "--v=2", doubt: "cannot be derived"},
	} {
		config := kubeadm.ClusterConfiguration{
			APIServer: kubeadm.Component{ExtraArgs: kubeadm.Args{{Name: c.extraArg}}},
		}
		change, err := repairManifest(kubeadm.APIServer, manifest(c.annotation, c.flags), config, machine)
		if c.doubt != "" {
			if err == nil || !strings.Contains(err.Error(), c.doubt) || change.changes() {
				t.Errorf("%s: got error %v and\n%s", name, err, change.after)
			}
		} else if err != nil || change.after != manifest(right, c.flags) {
			t.Errorf("%s: got error %v and\n%s", name, err, change.after)
		}
	}
}
