package kubeadm

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

const noAnnotation = "<none>"

func endpointPod(component, annotation string, command ...string) *corev1.Pod {
	pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{
		{Name: "sidecar", Command: []string{"proxy", "--advertise-address=192.0.2.99"}},
		{Name: component, Command: append([]string{component}, command...)},
	}}}
	if annotation != noAnnotation {
		pod.Annotations = map[string]string{EndpointAnnotation(component): annotation}
	}
	return pod
}

func TestJudgeEndpoint(t *testing.T) {
	const urls = "--advertise-client-urls="
	for _, tc := range []struct {
		name, component, annotation, flags string
		state                              EndpointState
		want                               string
	}{
		{
			"api as kubeadm writes it", APIServer, "10.0.0.1:6443", "--advertise-address=10.0.0.1 --secure-port=6443",
			EndpointFine, "10.0.0.1:6443",
		},
		{"api default port", APIServer, noAnnotation, "--advertise-address=10.0.0.1", EndpointMissing, "10.0.0.1:6443"},
		{
			"api separate values", APIServer, noAnnotation, "--advertise-address 10.0.0.1 --secure-port 7443",
			EndpointMissing, "10.0.0.1:7443",
		},
		{
			"api last duplicate", APIServer, "", "--advertise-address=10.0.0.1 --advertise-address=10.0.0.2",
			EndpointMalformed, "10.0.0.2:6443",
		},
		{
			"api IPv6", APIServer, "2001:db8::10:6443", "--advertise-address=2001:db8::10", EndpointMalformed,
			"[2001:db8::10]:6443",
		},
		{
			"api IPv6 spelled out", APIServer, "[2001:DB8:0::10]:6443", "--advertise-address=2001:db8::10",
			EndpointFine, "[2001:db8::10]:6443",
		},
		{"api host name", APIServer, "cp1:6443", "--advertise-address=10.0.0.1", EndpointMalformed, "10.0.0.1:6443"},
		{
			"api scheme", APIServer, "https://10.0.0.1:6443", "--advertise-address=10.0.0.1", EndpointMalformed,
			"10.0.0.1:6443",
		},
		{
			"api extraArgs", APIServer, "10.0.0.1:6443", "--advertise-address=192.0.2.1", EndpointDiffers,
			"192.0.2.1:6443",
		},
		{
			"api bind address", APIServer, noAnnotation, "--advertise-address=0.0.0.0 --bind-address=10.0.0.3",
			EndpointMissing, "10.0.0.3:6443",
		},
		{"api bound to everything", APIServer, noAnnotation, "--bind-address=0.0.0.0", EndpointUnderivable, ""},
		{"api bound to loopback", APIServer, noAnnotation, "--bind-address=127.0.0.1", EndpointUnderivable, ""},
		{"api variable", APIServer, "x", "--advertise-address=$(IP) --bind-address=10.0.0.3", EndpointUnderivable, ""},
		{
			"api bad port", APIServer, noAnnotation, "--advertise-address=10.0.0.1 --secure-port=70000",
			EndpointUnderivable, "",
		},
		{"api nothing to compare", APIServer, "10.0.0.1:6443", "", EndpointFine, ""},

		{
			"etcd as kubeadm writes it", Etcd, "https://10.0.0.1:2379", urls + "https://10.0.0.1:2379", EndpointFine,
			"https://10.0.0.1:2379",
		},
		{
			"etcd custom port", Etcd, "https://10.0.0.1:2379", urls + "https://10.0.0.1:12379", EndpointWrong,
			"https://10.0.0.1:12379",
		},
		{"etcd default port", Etcd, noAnnotation, urls + "https://10.0.0.1", EndpointMissing, "https://10.0.0.1:2379"},
		{
			"etcd prefers what peers can dial", Etcd, noAnnotation,
			urls + "https://127.0.0.1:2379,http://10.0.0.1:2378,https://10.0.0.1:2379", EndpointMissing,
			"https://10.0.0.1:2379",
		},
		{
			"etcd second URL", Etcd, "https://CP1.example:2379/",
			urls + "https://10.0.0.1:2379,https://cp1.example:2379", EndpointFine, "https://10.0.0.1:2379",
		},
		{
			"etcd list in the annotation", Etcd, "https://10.0.0.1:2379,https://10.0.0.2:2379",
			urls + "https://10.0.0.1:2379,https://10.0.0.2:2379", EndpointMalformed, "https://10.0.0.1:2379",
		},
		{
			"etcd annotation without port", Etcd, "https://10.0.0.1", urls + "https://10.0.0.1:2379", EndpointMalformed,
			"https://10.0.0.1:2379",
		},
		{
			"etcd IPv6", Etcd, "https://2001:db8::10:2379", "-advertise-client-urls https://[2001:db8:0::10]:2379",
			EndpointMalformed, "https://[2001:db8::10]:2379",
		},
		{"etcd no flag", Etcd, noAnnotation, "--name=cp1", EndpointUnderivable, ""},
		{"etcd unspecified", Etcd, noAnnotation, urls + "https://0.0.0.0:2379", EndpointUnderivable, ""},
		{
			"etcd variable", Etcd, "https://10.0.0.1:2379", urls + "https://127.0.0.1:2379,https://$(IP):2379",
			EndpointFine, "",
		},
		{
			"etcd config file", Etcd, "https://10.0.0.1:2379",
			"--config-file=/etc/etcd.yaml " + urls + "https://10.0.0.9:2379", EndpointFine, "",
		},

		{"no such annotation", Scheduler, noAnnotation, "", EndpointFine, ""},
	} {
		t.Run(tc.name, func(t *testing.T) {
			got := JudgeEndpoint(tc.component, endpointPod(tc.component, tc.annotation, strings.Fields(tc.flags)...))
			if got.State != tc.state || got.Want != tc.want || (got.Problem == "") != (tc.state == EndpointFine) {
				t.Errorf("got %+v, want state %s and value %q", got, tc.state, tc.want)
			}
		})
	}
}

func TestJudgeEndpointReadsArgsAfterCommand(t *testing.T) {
	pod := endpointPod(APIServer, noAnnotation, "--advertise-address=10.0.0.1", "--secure-port")
	pod.Spec.Containers[1].Args = []string{"7443", "--advertise-address=10.0.0.2"}
	if got := JudgeEndpoint(APIServer, pod); got.Want != "10.0.0.2:7443" {
		t.Errorf("got %+v", got)
	}
}

func TestEndpointComponent(t *testing.T) {
	for _, tc := range []struct{ component, tier, want string }{
		{Etcd, ControlPlaneTier, Etcd},
		{APIServer, ControlPlaneTier, APIServer},
		{Scheduler, ControlPlaneTier, ""},
		{Etcd, "storage", ""},
	} {
		if got := EndpointComponent(
			map[string]string{ComponentLabel: tc.component, TierLabel: tc.tier}); got != tc.want {
			t.Errorf("%+v: got %q", tc, got)
		}
	}
}

// A repair that is not itself judged fine would be made again for ever.
func FuzzEndpointRepairConverges(f *testing.F) {
	f.Add(true, "", "--advertise-client-urls=https://[::1]:2379,http://a.b")
	f.Add(false, "x", "--advertise-address ::ffff:10.0.0.1 --secure-port=1")
	f.Fuzz(func(t *testing.T, etcd bool, annotation, flags string) {
		component := APIServer
		if etcd {
			component = Etcd
		}
		first := JudgeEndpoint(component, endpointPod(component, annotation, strings.Fields(flags)...))
		if !first.Repairable() {
			return
		}
		if second := JudgeEndpoint(component,
			endpointPod(component, first.Want, strings.Fields(flags)...)); second.State != EndpointFine {
			t.Errorf("repaired %+v to %+v", first, second)
		}
	})
}
