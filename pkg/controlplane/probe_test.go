package controlplane

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

func probed(t *testing.T, component, flags, probe string) *corev1.Pod {
	t.Helper()
	pod, err := staticpod.ParsePod([]byte(
		"{kind: Pod, metadata: {name: " + component + ", namespace: kube-system}, spec: {containers: [{name: " +
			component +
			", image: new, command: [" + component + ", " + flags + "], livenessProbe: " + probe + "}]}}"))
	if err != nil {
		t.Fatal(err)
	}
	return pod
}

func TestEveryComponentHasAHealthURLWhateverItsProbe(t *testing.T) {
	const hostless = "{httpGet: {path: /livez, port: 10259, scheme: HTTPS}}"
	for _, c := range []struct{ component, flags, probe, want string }{
		{kubeadm.Scheduler, "--bind-address=0.0.0.0", hostless, "https://127.0.0.1:10259/livez"},
		{kubeadm.Scheduler, "'--bind-address=::'", hostless, "https://127.0.0.1:10259/livez"},
		{kubeadm.Scheduler, "--bind-address=10.0.0.7", hostless, "https://10.0.0.7:10259/livez"},
		{
			kubeadm.Scheduler, "--v=2", "{httpGet: {host: 'fd00::1', path: healthz, port: 9}}",
			"http://[fd00::1]:9/healthz",
		},
		{kubeadm.ControllerManager, "--secure-port=11257", "null", "https://127.0.0.1:11257/healthz"},
		{kubeadm.APIServer, "--anonymous-auth=false", "{tcpSocket: {port: 6443}}", "https://127.0.0.1:6443/readyz"},
		{
			kubeadm.Etcd, "'--listen-metrics-urls=http://0.0.0.0:2381'", "{exec: {command: [etcdctl]}}",
			"http://127.0.0.1:2381/health",
		},
		{kubeadm.Etcd, "--v=2", "{exec: {command: [etcdctl]}}", ""},
		{"kube-vip", "--v=2", hostless, ""},
	} {
		if got, found := HealthURL(probed(t, c.component, c.flags, c.probe)); found != (c.want != "") ||
			found && got != c.want {
			t.Errorf("%s %s with %s: %q (%t), want %q", c.component, c.flags, c.probe, got, found, c.want)
		}
	}
}

func TestAWindowJudgesAComponentThatListensEverywhere(t *testing.T) {
	manifests := staticpod.Manifests{
		kubeadm.Scheduler: probed(t, kubeadm.Scheduler, "--bind-address=0.0.0.0",
			"{httpGet: {path: /livez, port: 10259, scheme: HTTPS}}"),
	}
	running := Running{"kube-scheduler-n1_kube-system": {UIDs: []types.UID{"abc"}, Containers: 1}}
	input := Window{
		Node: "n1", Before: manifests, After: manifests, Stop: []string{kubeadm.Scheduler}, Running: running,
	}.Job().Input
	for _, want := range []string{
		"probe-kube-scheduler 127.0.0.1 10259 https://127.0.0.1:10259 /livez", "uid-kube-scheduler-n1_kube-system abc",
		"command-kube-scheduler ",
	} {
		if !slices.ContainsFunc(input, func(line string) bool { return strings.HasPrefix(line, want) }) {
			t.Errorf("no line begins with %q in %q", want, input)
		}
	}
}

func TestWhatRunsMustBeWhatWasPlanned(t *testing.T) {
	const name = "kube-scheduler-n1_kube-system"
	planned := probed(t, kubeadm.Scheduler, "--v=2", "null")
	for want, c := range map[string]struct {
		image, flags string
		uids         []types.UID
	}{
		"":             {"new", "--v=2", []types.UID{"a"}},
		"does not run": {"new", "--v=2", []types.UID{"the old pod"}},
		"runs old":     {"old", "--v=2", []types.UID{"a"}},
		"other flags":  {"new", "--v=1", []types.UID{"a"}},
	} {
		actual := probed(t, kubeadm.Scheduler, c.flags, "null")
		actual.ObjectMeta, actual.Spec.Containers[0].Image = metav1.ObjectMeta{
			Name: "kube-scheduler-n1", Namespace: "kube-system", UID: "a",
		}, c.image
		err := Running{name: {UIDs: c.uids}}.matches(kubeadm.Scheduler, planned, name, []corev1.Pod{*actual})
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestReadersMountARenewedFileOrItsDirectory(t *testing.T) {
	files := host.Files{}
	for name, mounted := range map[string]string{
		"kube-vip": "/etc/kubernetes/admin.conf", "backup": "/etc/kubernetes/pki/", "haproxy": "/etc/haproxy",
		"lookalike": "/etc/kubernetes/pk", "etcd": "/etc/kubernetes/pki",
		"linked": "/etc/etcd-certs",
	} {
		path := kubeadm.ManifestPath(name)
		files[path] = host.NewFile(path,
			[]byte("{kind: Pod, metadata: {name: "+name+"}, spec: {containers: [{}], volumes: [{hostPath: {path: "+
				mounted+"}}]}}"), 0)
	}
	var got []string
	links := host.RealPaths{
		"/etc/etcd-certs":                   "/data/pki/etcd",
		"/etc/kubernetes/pki/etcd/peer.crt": "/data/pki/etcd/peer.crt",
		"/etc/haproxy":                      "/etc/haproxy",
	}
	for _, pod := range staticpod.Readers(files, links, []string{kubeadm.Etcd}, []string{
		kubeadm.AdminKubeconfig, "/etc/kubernetes/pki/etcd/peer.crt",
	}) {
		got = append(got, pod.Name)
	}
	if want := []string{"backup", "kube-vip", "linked"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
