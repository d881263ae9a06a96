package join

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

func readyNode(name string, taints ...corev1.Taint) corev1.Node {
	return corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.NodeSpec{Taints: taints},
		Status: corev1.NodeStatus{
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}
}

// besideStockPeer is the node c, a peer with kubeadm's labels and taint, and the others.
func besideStockPeer(t *testing.T, others ...corev1.Node) *candidate {
	c, stock := joining(t, "a"), readyNode("a", controlPlaneTaint)
	stock.Labels = map[string]string{corev1.LabelNodeExcludeBalancers: ""}
	c.job.peers[0].Object, c.Object = &stock, new(readyNode("c"))
	c.job.nodes, c.job.candidates = []*cluster.Node{c.job.peers[0].Node, c.Node}, []*candidate{c}
	for i := range others {
		c.job.nodes = append(c.job.nodes, cluster.NodeOf(&others[i]))
	}
	return c
}

func TestTheLastSchedulableNodeIsNotTainted(t *testing.T) {
	for name, test := range map[string]struct {
		other          corev1.Node
		asked, tainted bool
	}{
		"another worker":        {other: readyNode("d"), tainted: true},
		"one that is not Ready": {other: corev1.Node{}},
		"one that is set aside": {
			other: readyNode("d", corev1.Taint{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}),
		},
		"one that is avoided": {
			other: readyNode("d", corev1.Taint{Key: "old", Effect: corev1.TaintEffectPreferNoSchedule}), tainted: true,
		},
		"none, but it was asked": {asked: true, tainted: true},
	} {
		c := besideStockPeer(t, test.other)
		c.job.options.Taint = test.asked
		c.chooseLabelsAndTaint()
		c.withholdTaint()
		if tainted := c.record.Added.Taint != nil; tainted != test.tainted || tainted == (len(c.result.Withheld) > 0) {
			t.Errorf("%s: tainted %t, withheld %v", name, tainted, c.result.Withheld)
		}
	}
}

func TestTheLastBalancedNodeIsNotExcluded(t *testing.T) {
	web := []corev1.Service{{Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer}}}
	for name, test := range map[string]struct {
		other           corev1.Node
		services        []corev1.Service
		asked, excluded bool
	}{
		"the last":       {services: web},
		"another worker": {other: readyNode("d"), services: web, excluded: true},
		"no service":     {excluded: true},
		"asked":          {services: web, asked: true, excluded: true},
	} {
		c := besideStockPeer(t, test.other)
		c.job.options.ExcludeFromBalancers = test.asked
		c.chooseLabelsAndTaint()
		_, err := c.withholdExclusion(t.Context(), test.services)
		if excluded := slices.Contains(c.record.Added.Labels, corev1.LabelNodeExcludeBalancers); err != nil ||
			excluded != test.excluded {
			t.Errorf("%s: excluded %t (%v)", name, excluded, err)
		}
	}
}

func TestStaticPodsPreemptNothing(t *testing.T) {
	static := []*corev1.Pod{
		parse(t, "etcd", "containers: [{resources: {requests: {cpu: 250m}, limits: {memory: 100Mi}}}]"),
	}
	for spec, problem := range map[string]string{
		"containers: [{resources: {requests: {cpu: " +
			"750m, memory: 924Mi}}}]": "",
		"containers: [{resources: {requests: " +
			"{cpu: 751m}}}]": "needs 250m of cpu, but its pods leave 249m",
		"containers: [{}], initContainers: [{resources: {requests: " +
			"{memory: 1000Mi}}}]": "needs 100Mi of memory",
		"containers: [{resources: {requests: {cpu: " +
			"400m}}}], overhead: {cpu: 400m}": "leave 200m",
		"containers: [{resources: {requests: {cpu: 400m}}}], initContainers: [{resources: {requests: " +
			"{cpu: 400m}}}]": "",
		"containers: [{resources: {requests: {cpu: 400m}}}], initContainers: [{restartPolicy: Always, resources: " +
			"{requests: {cpu: 400m}}}]": "leave 200m",
	} {
		c, allocatable := joining(t), corev1.ResourceList{
			"cpu": resource.MustParse("1"), "memory": resource.MustParse("1Gi"), "pods": resource.MustParse("3"),
		}
		c.job.Report(check.Preemption("c", allocatable, []corev1.Pod{*parse(t, "web", spec)}, static))
		c.expectProblem(t, problem)
	}
	c := joining(t)
	c.job.Report(check.Preemption("c", corev1.ResourceList{"pods": resource.MustParse("3")},
		make([]corev1.Pod, 2), static))
	c.expectProblem(t, "needs 2 pod slots")
}

func TestNoCureStopsTheKubeletsProxy(t *testing.T) {
	for server, cure := range map[string]string{
		"127.0.0.1:6443": "leave that proxy running",
		"localhost:6443": "leave that proxy running",
		"lb.local:6443":  "leave that proxy running",
		"10.0.0.1:6443":  "stop what listens there",
	} {
		c := joining(t, "a")
		c.job.State.Config.ControlPlaneEndpoint, c.Machine.EndpointAddresses = "lb.local:6443", []netip.Addr{
			netip.MustParseAddr("127.0.0.1"),
		}
		c.Machine.Listening = map[uint16]bool{6443: true}
		c.Files = host.Files{
			kubeadm.KubeletKubeconfig: {
				Data: []byte("clusters: [{name: c, cluster: {server: 'https://" + server + "'}}]"),
			},
		}
		c.checkPorts()
		if len(c.job.Findings()) != 1 || !strings.HasPrefix(c.job.Findings()[0].Cure, cure) {
			t.Errorf("%s: %+v", server, c.job.Findings())
		}
	}
}
