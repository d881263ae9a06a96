package check

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/etcd"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

func stateWith(endpoint, published string) *cluster.State {
	apiServer := &corev1.Pod{}
	apiServer.Annotations = map[string]string{kubeadm.APIEndpointAnnotation: "10.0.0.1:6443"}
	return &cluster.State{
		ClusterInfoServer: published, Config: kubeadm.ClusterConfiguration{ControlPlaneEndpoint: endpoint},
		Nodes: map[string]*cluster.Node{
			"a": {Object: &corev1.Node{}, Pods: map[string]*corev1.Pod{kubeadm.APIServer: apiServer}},
		},
	}
}

func extraArg(name, value string) kubeadm.ClusterConfiguration {
	args := kubeadm.Args{{Name: name, Value: value}}
	return kubeadm.ClusterConfiguration{
		Scheduler: kubeadm.Component{ExtraArgs: args},
		Etcd:      kubeadm.EtcdConfig{Local: kubeadm.LocalEtcd{ExtraArgs: args}},
	}
}

func ahead(low, high time.Duration) cluster.Machine {
	return cluster.Machine{ClockAheadMin: low * time.Second, ClockAheadMax: high * time.Second}
}

// The end-to-end tests provoke the checks on a real cluster.
// These are the cases that a lab cannot be, and the near misses.
func TestEdges(t *testing.T) {
	address := netip.MustParseAddr
	machine := cluster.Machine{
		Addresses: map[netip.Addr]string{address("10.0.0.2"): "eth0", address("fd00::2"): "eth0"}, ForwardsIPv4: true,
	}
	peer, learner := address("10.0.0.1"), etcd.Status{
		Members: []etcd.Member{{Learner: true, PeerURLs: []string{"ours"}, Problem: "down"}},
	}
	member := func(name, url string) etcd.Member { return etcd.Member{Name: name, PeerURLs: []string{url}} }
	existing := []etcd.Member{member("a", "https://10.0.0.1:2380")}
	for _, test := range []struct {
		findings Findings
		want     string
	}{
		{
			Unsupported(&cluster.State{ServerVersion: "v1.33.1-eks-595af52", ConfigProblem: "none"}),
			"not-kubeadm blocking this cluster is Amazon EKS",
		},
		{
			Unsupported(&cluster.State{ServerVersion: "v1.33.1+k3s1", ConfigProblem: "none"}),
			"not-kubeadm blocking this cluster is k3s",
		},
		{
			Unsupported(&cluster.State{
				ServerVersion: "v1.29.0", Config: kubeadm.ClusterConfiguration{KubernetesVersion: "v1.29.0"},
			}), "unsupported-version",
		},
		{EndpointProblems(stateWith("API.example.com", "https://api.example.com:6443")), ""},
		{EndpointProblems(stateWith("api.example.com:443", "https://api.example.com")), ""},
		{EndpointProblems(stateWith("[fd00:0::1]:6443", "https://[fd00::1]:6443")), ""},
		{
			EndpointProblems(stateWith("api.example.com:8443", "https://api.example.com:6443")),
			"endpoint-mismatch blocking",
		},
		{EndpointProblems(stateWith("10.0.0.1:6443", "https://10.0.0.1:6443")), "endpoint-is-node warning"},
		{NodeSpecificArgs(extraArg("bind-address", "0.0.0.0")), ""},
		{NodeSpecificArgs(extraArg("bind-address", "::")), ""},
		{NodeSpecificArgs(extraArg("listen-metrics-urls", "http://127.0.0.1:2381,http://[::]:2382")), ""},
		{
			NodeSpecificArgs(extraArg("listen-metrics-urls", "http://127.0.0.1:2381,http://10.0.0.1:2381")),
			"extra-args-address blocking",
		},
		{
			VersionMismatch(cluster.Machine{KubeadmVersion: "v1.33.1", KubeletVersion: "v1.33.1"}, "v1.33.0",
				"v1.33.4"), "kubeadm-version warning",
		},
		{VersionMismatch(cluster.Machine{}, "v1.33.4", "v1.33.4"), "kubeadm-version blocking kubeadm is not installed"},
		{VersionMismatch(cluster.Machine{KubeadmVersion: "v1.33.4"}, "v1.32.3", "v1.33.4"), "kubelet-version blocking"},
		{ForwardingOff(machine, peer, kubeadm.Networking{PodSubnet: "10.1.0.0/16"}), ""},
		{
			ForwardingOff(machine, peer, kubeadm.Networking{PodSubnet: "10.1.0.0/16, fd01::/56"}),
			"ip-forwarding blocking IPv6",
		},
		{ClocksDiffer(ahead(100, 130), ahead(99, 100)), ""},
		{ClocksDiffer(ahead(-20, -19), ahead(0, 1)), "clock-skew blocking its clock is 19s behind"},
		{UnusableAddress(machine, address("10.0.0.2"), peer, nil), ""},
		{UnusableAddress(machine, netip.Addr{}, peer, nil), "advertise-address blocking it has no route"},
		{UnusableAddress(machine, address("10.0.0.3"), peer, nil), "advertise-address blocking 10.0.0.3 is on none"},
		{
			UnusableAddress(machine, address("127.0.0.1"), peer, nil),
			"advertise-address blocking 127.0.0.1 is not an address",
		},
		{
			UnusableAddress(machine, address("fd00::2"), peer, nil),
			"advertise-address blocking fd00::2 is not of the same",
		},
		{DataDirNotEmpty("a", "/data", []host.File{{Path: "/data/lost+found"}}), ""},
		{EtcdProblems(learner, nil, []string{"ours"}), ""},
		{EtcdProblems(learner, nil, nil), "etcd-learner blocking"},
		{EtcdProblems(etcd.Status{Alarms: []string{"CORRUPT on a"}}, nil, nil), "etcd-alarm blocking"},
		{MemberConflict(machine, member("b", "https://10.0.0.2:2380"), "", existing), ""},
		{MemberConflict(machine, member("b", "https://b.example.com:2380"), "", existing), ""},
		{
			MemberConflict(machine, member("b", "https://10.0.0.1:2380"), "", existing),
			"etcd-identity blocking its etcd would be b",
		},
		{
			MemberConflict(machine, member("a", "https://10.0.0.2:2380"), "", existing),
			"etcd-identity blocking its etcd would be a",
		},
		{
			MemberConflict(machine, member("b", "https://10.0.0.9:2380"), "", existing),
			"etcd-identity blocking its etcd would advertise",
		},
		{
			MemberConflict(machine, member("b", "https://10.0.0.2:2380"), "https://10.0.0.2:1", existing),
			"etcd-identity blocking its etcd would advertise",
		},
		{EvenMemberCount(3), ""},
		{EvenMemberCount(4), "etcd-even-members warning"},
		{OtherStaticPodPath("a", cluster.KubeletSettings{StaticPodPath: "/etc/kubernetes/manifests/"}), ""},
		{OtherStaticPodPath("a", cluster.KubeletSettings{}), "static-pod-path blocking"},
		{
			MissingTools(cluster.Machine{MissingTools: []string{"bash"}}),
			"node-tools blocking these binaries are missing: bash",
		},
		{
			MissingTools(cluster.Machine{ReadOnlyDirs: []string{"/etc/kubernetes"}}),
			"node-tools blocking these directories",
		},
		{
			MissingTools(cluster.Machine{ReadOnlyDirs: []string{"/etc/kubernetes"}, ConfinedTo: "dockerd_t"}),
			"node-tools blocking SELinux confines the privileged helper pod to dockerd_t",
		},
	} {
		var got []string
		for _, finding := range test.findings {
			got = append(got, string(finding.Check)+" "+string(finding.Severity)+" "+finding.Problem)
		}
		if test.want == "" && len(got) > 0 ||
			test.want != "" && (len(got) != 1 || !strings.HasPrefix(got[0], test.want)) {
			t.Errorf("got %q, want %q", got, test.want)
		}
	}
}

func TestWaivers(t *testing.T) {
	waivers, err := ParseWaivers([]string{"cpus", "memory:a"})
	if err != nil {
		t.Fatal(err)
	}
	findings := waivers.Apply(slices.Concat(CPUs.Block("b", "", ""), Memory.Block("a", "", ""),
		Memory.Block("b", "", ""), Memory.Block("b", "", "")))
	if len(findings) != 3 || findings.Blocking() != 1 || findings[0].Check != Memory || findings[0].Node != "b" {
		t.Errorf("got %+v", findings)
	}
	for _, name := range []string{
		"all", "etcd-health", "etcd-learner:a", "etcd-alarm", "etcd-peer-port", "etcd-data-dir",
		"etcd-member-without-node",
	} {
		if _, err := ParseWaivers([]string{name}); err == nil {
			t.Errorf("%s was waived", name)
		}
	}
}
