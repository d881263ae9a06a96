package join

import (
	"encoding/json"
	"net/netip"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
	"github.com/cpjoin/cpjoin/pkg/survey"
)

func parse(t *testing.T, name, spec string) *corev1.Pod {
	t.Helper()
	pod, err := staticpod.ParsePod([]byte("{kind: Pod, metadata: {name: " + name + "}, spec: {" + spec + "}}"))
	if err != nil {
		t.Fatal(err)
	}
	return pod
}

// joining is node c at 10.0.0.3, with peers a at 10.0.0.1 and so on.
func joining(t *testing.T, peers ...string) *candidate {
	at := func(last byte) kubeadm.NodeIdentity {
		return kubeadm.NodeIdentity{Endpoint: netip.AddrPortFrom(netip.AddrFrom4([4]byte{10, 0, 0, last}), 6443)}
	}
	j := &job{Survey: &survey.Survey{Session: &operation.Session{}, State: &cluster.State{}}}
	c := &candidate{
		Node: &cluster.Node{Name: "c"}, job: j, identity: at(3), result: &NodeResult{}, planned: staticpod.Manifests{},
	}
	c.Machine = cluster.Machine{
		Interfaces: map[string]bool{"eth0": true}, Addresses: map[netip.Addr]string{c.address(): "eth0"},
	}
	for _, component := range c.job.State.Config.Components() {
		c.planned[component] = parse(t, component, "containers: [{}]")
	}
	for i, name := range peers {
		node := cluster.NodeOf(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}})
		c.job.peers = append(c.job.peers, &peer{Node: node, complete: true, identity: at(byte(i + 1))})
	}
	return c
}

func (c *candidate) expectProblem(t *testing.T, want string) {
	t.Helper()
	if want == "" && len(c.job.Findings()) > 0 ||
		want != "" && (len(c.job.Findings()) != 1 || !strings.Contains(c.job.Findings()[0].Problem, want)) {
		t.Errorf("got %+v, want %q", c.job.Findings(), want)
	}
}

func TestNeeds(t *testing.T) {
	pod := parse(t, "kube-apiserver", `containers: [{
  command: [x, '--tls-sni-cert-key=/pki/a.crt,/pki/a.key:example.com', --oidc-ca-file=/etc/ssl/certs/oidc.pem, '--oidc-issuer-url=https://example.com/pki',
    --audit-policy-file=/audit/policy.yaml, --audit-log-path=/audit/log, --in-the-image=/etc/other],
  volumeMounts: [{name: pki, mountPath: /pki}, {name: ca, mountPath: /etc/ssl/certs}, {name: audit, mountPath: /audit}]}],
 volumes: [{name: pki, hostPath: {path: /srv/pki}}, {name: ca, hostPath: {path: /etc/ssl/certs/}}, {name: audit, hostPath: {path: /srv/audit}},
    {name: kms, hostPath: {path: /var/run/kms, type: Directory}}, {name: webhooks, hostPath: {path: /srv/webhooks}}, {name: all, hostPath: {path: /etc/kubernetes}}]`)
	want := staticpod.Needs{
		Named:    []string{"/srv/pki/a.crt", "/srv/pki/a.key", "/etc/ssl/certs/oidc.pem", "/srv/audit/policy.yaml"},
		Volumes:  []string{"/srv/webhooks"},
		Scratch:  []string{"/srv/audit", "/var/run/kms"},
		Required: []string{"/var/run/kms"},
	}
	if difference := cmp.Diff(want, staticpod.NeedsOf([]*corev1.Pod{pod}, []string{"/srv/pki"})); difference != "" {
		t.Error(difference)
	}
	if got := staticpod.HostPathsIn("users:\n- user: {client-key: \"/pki/hook.key\"}\nendpoint: unix:///audit/kms.sock",
		pod); !cmp.Equal(got, []string{"/srv/pki/hook.key", "/srv/audit/kms.sock"}) {
		t.Errorf("a config file names %q", got)
	}
}

func TestDecide(t *testing.T) {
	for _, test := range []struct{ a, b, own, written, problem string }{
		{a: "one", b: "one", written: "one"},
		{b: "one", written: "one"},
		{own: "mine"},
		{a: "one", b: "two", written: "one", problem: "differs between a and b"},
		{a: "one", b: "two", own: "mine"},
		{a: "one", b: "one", own: "mine", problem: "differs from the one on a"},
	} {
		c, read := joining(t, "a", "b"), inventory{{}, {}, {}}
		for i, text := range []string{test.a, test.b, test.own} {
			if text != "" {
				read[i]["/file"] = host.NewFile("/file", []byte(text), 0o600)
			}
		}
		if file, carried := c.decide("/file", read, false); carried != (test.written != "") ||
			carried && string(file.Data) != test.written {
			t.Errorf("%+v: carried %t, %q", test, carried, file.Data)
		}
		c.expectProblem(t, test.problem)
	}
}

func TestKeepalivedConfig(t *testing.T) {
	const start = "vrrp_instance api {\n  state MASTER\n  priority 101\n"
	for rest, problem := range map[string]string{
		"  interface eth0\n": "", "  interface ens3\n": "interface ens3", "  unicast_peer {\n": "lists its VRRP peers",
		"  mcast_src_ip 10.0.0.1\n": "own address",
	} {
		c := joining(t, "a")
		c.endpointPods = []endpointPod{
			{pod: parse(t, "keepalived", "containers: [{}], volumes: [{name: c, hostPath: {path: /etc/keepalived}}]")},
		}
		const path = "/etc/keepalived/keepalived.conf"
		file, carried := c.decide(path, inventory{{path: host.NewFile(path, []byte(start+rest), 0o644)}, {}}, false)
		if carried != (problem == "") || c.endpointPods[0].dropped == carried ||
			carried && !strings.Contains(string(file.Data), "state BACKUP\n  priority 100\n") {
			t.Errorf("%q: carried %t:\n%s", rest, carried, file.Data)
		}
		c.expectProblem(t, problem)
	}
}

func TestKubeVIP(t *testing.T) {
	const spec = `containers: [{image: ghcr.io/kube-vip/kube-vip, env: [{name: address, value: 10.0.0.100}, {name: bgp_routerid, value: 10.0.0.1}, %s]}],
 volumes: [{name: kubeconfig, hostPath: {path: /etc/kubernetes/super-admin.conf}}]`
	for variable, problem := range map[string]string{
		"{name: vip_interface, value: eth0}": "",
		"{name: vip_interface, value: ens3}": "interface ens3",
		"{name: other, value: 10.0.0.1}":     "a's own address",
	} {
		c := joining(t, "a")
		file, _ := staticpod.ManifestFile(kubeadm.ManifestPath("vip"),
			parse(t, "vip", strings.Replace(spec, "%s", variable, 1)))
		c.job.peers[0].Files = host.Files{file.Path: file}
		c.chooseEndpointPods()
		c.expectProblem(t, problem)
		if problem != "" {
			continue
		}
		if text := string(c.endpointPods[0].file.Data); !strings.Contains(text, "value: 10.0.0.3") ||
			!strings.Contains(text, "/etc/kubernetes/admin.conf") {
			t.Errorf("not adapted to the new node:\n%s", text)
		}
	}
}

func TestCarriedFlags(t *testing.T) {
	for _, test := range []struct {
		flag, problem string
		peers         []string
	}{
		{"--bind-address=10.0.0.3", "", []string{"a"}},
		{"--bind-address=192.168.0.1", "not c's", []string{"a"}},
		{"--service-account-issuer=https://10.0.0.1:6443", "a's own address", []string{"a"}},
		{"--service-account-issuer=https://10.0.0.1:6443", "", []string{"a", "b"}},
	} {
		c := joining(t, test.peers...)
		_, flags := kubeadm.ParseFlags([]string{test.flag})
		c.checkCarriedFlags(kubeadm.APIServer, flags)
		c.expectProblem(t, test.problem)
	}
}

func TestNoProxyNamesTheNewNode(t *testing.T) {
	for listed, want := range map[string]string{
		"10.0.0.2, localhost": " localhost,10.0.0.1,10.0.0.2,10.0.0.3", "10.0.0.0/8": "10.0.0.0/8",
	} {
		pod := parse(t, "x", "containers: [{env: [{name: NO_PROXY, value: '"+listed+"'}]}]")
		joining(t, "a", "b").exemptFromProxy(pod)
		if got := pod.Spec.Containers[0].Env[0].Value; got != want {
			t.Errorf("%q became %q", listed, got)
		}
	}
}

// The text is what format 1 of the journal stores. It must always open.
func TestJournalRecordFormat1(t *testing.T) {
	const stored = `{"endpoint":"[fd00::3]:6443","etcdPeerURL":"https://[fd00::3]:2380",` +
		`"marks":{"labels":["a"],"taint":{"key":"b","effect":"NoSchedule"}},"committed":true}`
	var read record
	if err := json.Unmarshal([]byte(stored), &read); err != nil {
		t.Fatal(err)
	}
	if written, err := json.Marshal(read); err != nil || string(written) != stored {
		t.Errorf("%v: %s", err, written)
	}
}
