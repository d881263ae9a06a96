package endpoint

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

func atAPIPort(hosts string) []Address {
	var addresses []Address
	for host := range strings.FieldsSeq(hosts) {
		addresses = append(addresses, newAddress(host, "6443"))
	}
	return addresses
}

func TestANameForOneNode(t *testing.T) {
	var nodes []*cluster.Node
	for name, address := range map[string]string{"a": "10.0.0.1", "b": "10.0.0.2"} {
		node := &corev1.Node{Status: corev1.NodeStatus{Addresses: []corev1.NodeAddress{{Address: address}}}}
		node.Name = name
		nodes = append(nodes, cluster.NodeOf(node))
	}
	for _, c := range []struct{ from, to, resolved, want string }{
		{"worker", "api", "10.0.0.1", "a"}, {"b", "api", "10.0.0.1", "a"}, {"a", "10.0.0.1", "10.0.0.1", "a"},
		{"a", "api", "10.0.0.1", ""}, {"worker", "api", "10.0.0.1 10.0.0.2", ""}, {"a", "api", "10.0.0.9", ""},
		{"a", "api", "", ""},
	} {
		if got := soleNode(nodes, c.from, newAddress(c.to, "6443"), atAPIPort(c.resolved)); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestAKubeconfigsNameCountsAsItsAddresses(t *testing.T) {
	r := route{to: newAddress("api", "6443"), servers: atAPIPort("10.0.0.1 10.0.0.2")}
	for resolved, want := range map[string]verdict{
		"10.0.0.2": moves, "10.0.0.1": stays, "10.0.0.2 10.0.0.9": elsewhere, "": elsewhere,
	} {
		if got := r.judgeResolved(kubeadm.KubeletKubeconfig, atAPIPort(resolved), r.servers[0]); got != want {
			t.Errorf("%q: got %v, want %v", resolved, got, want)
		}
	}
}
