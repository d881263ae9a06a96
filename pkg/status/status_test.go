package status

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/etcd"
	"github.com/cpjoin/cpjoin/pkg/haproxy"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func servedUntil(end time.Time) apiAnswer {
	return apiAnswer{certificate: &x509.Certificate{NotAfter: end}}
}

func threeWellNodes() *survey {
	s := &survey{
		state: &cluster.State{
			ServerVersion: "v1.33.4", Nodes: map[string]*cluster.Node{}, Config: kubeadm.ClusterConfiguration{
				KubernetesVersion: "v1.33.4", ControlPlaneEndpoint: "api.example:6443",
			},
		},
	}
	for i := 1; i <= 3; i++ {
		name, address := fmt.Sprintf("n%d", i), fmt.Sprintf("192.0.2.%d", i)
		n := &cluster.Node{Name: name, Pods: map[string]*corev1.Pod{}, Object: &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Status: corev1.NodeStatus{
				Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
			},
		}}
		for _, component := range s.components() {
			n.Pods[component] = &corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{
					kubeadm.APIEndpointAnnotation: address + ":6443",
					kubeadm.EtcdURLAnnotation:     "https://" + address + ":2379",
				}},
				Spec: corev1.PodSpec{
					Containers: []corev1.Container{
						{Name: component, Command: []string{component, "--advertise-address=" + address}},
					},
				},
				Status: corev1.PodStatus{
					Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
				},
			}
		}
		s.state.Nodes[name] = n
		s.nodes = append(s.nodes, &node{
			Node: n, api: servedUntil(now.AddDate(1, 0, 0)), kubelet: kubeletAnswer{answered: true},
		})
	}
	return s
}

func TestFindingsAndTolerance(t *testing.T) {
	silent := apiAnswer{silent: true, err: errNoAnswer}
	for name, test := range map[string]struct {
		change   func(s *survey, n3 *node)
		findings string
		survives int
	}{
		"well": {func(*survey, *node) {}, "", 1},
		"no route to any node": {func(s *survey, _ *node) {
			for _, n := range s.nodes {
				n.api, n.kubelet = silent, kubeletAnswer{}
			}
		}, "", 1},
		"no kubelet answers either": {func(s *survey, _ *node) {
			for _, n := range s.nodes {
				n.api, n.kubelet = silent, kubeletAnswer{silent: true, err: errNoAnswer}
			}
		}, "warning node-silent, warning node-silent, warning node-silent", 1},
		"a firewall before one": {func(_ *survey, n *node) { n.api = silent }, "warning node-silent", 1},
		"just powered off": {
			func(_ *survey, n *node) { n.api, n.kubelet = silent, kubeletAnswer{silent: true, err: errNoAnswer} },
			"blocking node-silent", 0,
		},
		"NotReady": {
			func(_ *survey, n *node) { n.Object.Status.Conditions = nil }, "blocking node-not-ready", 0,
		},
		"fails readyz": {func(_ *survey, n *node) { n.api.unready = true }, "blocking component-not-ready", 1},
		"pod not ready": {
			func(_ *survey, n *node) { n.Pods[kubeadm.Etcd].Status.Conditions = nil },
			"blocking component-not-ready", 0,
		},
		"pod just started": {func(_ *survey, n *node) {
			running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(now)}}
			n.Pods[kubeadm.Etcd].Status = corev1.PodStatus{
				ContainerStatuses: []corev1.ContainerStatus{{State: running}},
			}
		}, "warning component-not-ready", 0},
		"no mirror pods": {func(_ *survey, n *node) { n.Pods = nil }, "blocking mirror-pod-missing", 0},
		"no etcd annotation": {
			func(_ *survey, n *node) { n.Pods[kubeadm.Etcd].Annotations = nil }, "blocking annotation-missing", 1,
		},
		"empty annotation": {
			func(_ *survey, n *node) { n.Pods[kubeadm.APIServer].Annotations[kubeadm.APIEndpointAnnotation] = "" },
			"blocking annotation-wrong", 1,
		},
		"port from extraArgs": {func(s *survey, n *node) {
			s.state.Config.APIServer.ExtraArgs = kubeadm.Args{{Name: "secure-port", Value: "7443"}}
			container := &n.Pods[kubeadm.APIServer].Spec.Containers[0]
			container.Command = append(container.Command, "--secure-port=7443")
		}, "warning annotation-wrong", 1},
		"expires soon": {
			func(_ *survey, n *node) { n.api = servedUntil(now.AddDate(0, 1, 0)) }, "warning certificate-expiry", 1,
		},
		"expired": {
			func(_ *survey, n *node) { n.api = servedUntil(now.Add(-time.Second)) }, "blocking certificate-expiry", 1,
		},
		"no endpoint": {
			func(s *survey, _ *node) { s.state.Config.ControlPlaneEndpoint = "" }, "warning endpoint-missing", 0,
		},
		"endpoint is n3": {
			func(s *survey, _ *node) { s.state.Config.ControlPlaneEndpoint = "192.0.2.3:6443" },
			"warning endpoint-is-node", 0,
		},
		"a name for n1": {
			func(s *survey, _ *node) { s.lookup.addresses = addresses("192.0.2.1") }, "warning endpoint-is-node", 0,
		},
		"a name for all": {
			func(s *survey, _ *node) { s.lookup.addresses = addresses("192.0.2.1", "192.0.2.2", "192.0.2.3") }, "", 1,
		},
		"a name for a balancer": {
			func(s *survey, _ *node) { s.lookup.addresses = addresses("192.0.2.100") }, "", 1,
		},
		"a name that is unknown here": {func(s *survey, _ *node) { s.lookup.failed = true }, "", 0},
		"its etcd fails readyz": {
			func(_ *survey, n *node) { n.api.unready, n.api.etcdFails = true, true }, "blocking component-not-ready", 0,
		},
		"in a window": {func(_ *survey, n *node) {
			n.api.unready, n.kubelet = true, kubeletAnswer{silent: true, err: errNoAnswer}
		}, "blocking component-not-ready, warning node-silent", 0},
		"etcd misses a member with no Node": {func(_ *survey, n *node) {
			const line = `{"level":"warn","msg":"prober detected unhealthy status","round-tripper-name":"X","remote-peer-id":"9f","rtt":"0s"}`
			n.missedMembers = missedMembers([]byte(line + "\n" + line + "\n"))
		}, "warning etcd-member-without-node", 0},
		"etcd misses a node that is down": {func(s *survey, n *node) {
			n.Object.Status.Conditions, s.nodes[0].missedMembers = nil, []string{"9f"}
		}, "blocking node-not-ready", 0},
		"a newer release": {
			func(s *survey, _ *node) { s.state.ServerVersion = "v1.99.0" }, "warning unsupported-version", 1,
		},
		"an abandoned run": {
			func(s *survey, _ *node) { s.activity.lock = &operation.LockStatus{Abandoned: true} },
			"warning interrupted-operation", 1,
		},
		"a dead member with no Node": {func(s *survey, _ *node) {
			s.etcd = &etcd.Status{
				Members: []etcd.Member{
					{ID: 1, Name: "n1"}, {ID: 2, Name: "n2"}, {ID: 3, Name: "n3"},
					{ID: 4, Name: "gone", Problem: "no answer"},
				},
			}
		}, "blocking etcd-health, blocking etcd-member-without-node", 0},
	} {
		s := threeWellNodes()
		test.change(s, s.nodes[2])
		report := s.report(Options{}, now)
		var findings []string
		for _, finding := range report.Findings {
			findings = append(findings, fmt.Sprintf("%s %s", finding.Severity, finding.Check))
		}
		if got := strings.Join(findings, ", "); got != test.findings || report.Tolerance.Failures != test.survives {
			t.Errorf("%s: found %q and survives %+v, want %q and %d", name, got, report.Tolerance,
				test.findings, test.survives)
		}
	}
}

func TestAskAPIServerBelievesOnlyTheClustersAuthority(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.Header.Get("Authorization") != "" {
			t.Error("the request carries credentials")
		}
		w.WriteHeader(http.StatusInternalServerError)
	}))
	defer server.Close()
	ask := func(authority []byte) apiAnswer {
		config := &rest.Config{BearerToken: "secret", TLSClientConfig: rest.TLSClientConfig{CAData: authority}}
		return askAPIServer(t.Context(), config, server.Listener.Addr().String(), func() {})
	}
	if answer := ask(pem.EncodeToMemory(
		&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})); !answer.answered() || !answer.unready {
		t.Errorf("with its own authority: %+v", answer)
	}
	other, _, err := cert.GenerateSelfSignedCertKey("other", nil, nil)
	if answer := ask(other); err != nil || answer.answered() || answer.silent || answer.err == nil {
		t.Errorf("with another authority (%v): %+v", err, answer)
	}
}

func addresses(texts ...string) []netip.Addr {
	var parsed []netip.Addr
	for _, text := range texts {
		parsed = append(parsed, netip.MustParseAddr(text))
	}
	return parsed
}

func TestTheNodesViewOfTheEndpointCounts(t *testing.T) {
	s := threeWellNodes()
	s.lookup.addresses = addresses("192.0.2.100")
	s.nodes[1].inside = &inside{}
	s.nodes[1].Machine = cluster.Machine{Name: "n2", EndpointAddresses: addresses("192.0.2.1")}
	if got := s.tolerance(); got.Failures != 0 || !strings.Contains(got.Limit, "n1's own address") {
		t.Errorf("survives %+v", got)
	}
}

func TestStalePodsAreNotALostQuorum(t *testing.T) {
	s := threeWellNodes()
	for _, n := range s.nodes {
		n.Pods[kubeadm.Etcd].Status.Conditions = nil
	}
	if got := s.tolerance(); got.Failures != 0 || !strings.HasPrefix(got.Limit, "etcd has a quorum") {
		t.Errorf("survives %+v", got)
	}
}

func TestDeepSeesAnAnnotationThatOnlyTheMirrorPodHas(t *testing.T) {
	s, path := threeWellNodes(), kubeadm.ManifestPath(kubeadm.APIServer)
	manifest := "spec: {containers: [{name: kube-apiserver, command: [kube-apiserver, --advertise-address=192.0.2.3]}]}"
	s.nodes[2].inside, s.nodes[2].Files = &inside{}, host.Files{path: host.NewFile(path, []byte(manifest), 0o600)}
	for _, finding := range s.insideFindings(s.nodes[2]) {
		if finding.Check == check.AnnotationMissing && strings.Contains(finding.Problem, path) {
			return
		}
	}
	t.Error("no finding names the manifest")
}

func TestAnHAProxyWithOneBackendSurvivesNothing(t *testing.T) {
	s := threeWellNodes()
	config := host.File{
		Data: []byte("backend api\n  server first 192.0.2.1:6443\nbackend web\n  server first 192.0.2.1:80\n"),
	}
	s.nodes[1].inside = &inside{balancers: []*haproxy.Pod{{Configs: []host.File{config}}}}
	if got := s.tolerance(); got.Failures != 0 || got.Limit != "haproxy on n2 lists 1 of 3 API servers" {
		t.Errorf("survives %+v", got)
	}
}
