package trial

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

func flagsOf(line string) kubeadm.Flags {
	_, flags := kubeadm.ParseFlags(strings.Fields(line))
	return flags
}

func podOf(image, command string) *corev1.Pod {
	return &corev1.Pod{
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Image: image, Command: strings.Fields(command)}}},
	}
}

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(sourced{})); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}

// expect wants one finding for each text, in order.
func expect(t *testing.T, findings check.Findings, texts ...string) {
	t.Helper()
	if !slices.EqualFunc(findings, texts, func(f check.Finding, text string) bool {
		return strings.Contains(fmt.Sprintf("%s: %s; %s", f.Severity, f.Problem, f.Cure), text)
	}) {
		t.Errorf("got %+v, want %q", findings, texts)
	}
}

func TestRejectionsDropEachOffender(t *testing.T) {
	answers := [][2]string{
		{"--old_flag", "Usage:\n  kube-scheduler [flags]\n\nError: unknown flag: --old_flag\n"},
		{"--v=x", `Error: invalid argument "x" for "-v, --v" flag: strconv.ParseUint`},
		{"--port=$(PORT)", `Error: invalid argument "$(PORT)" for "--port" flag: invalid syntax`},
		{"Gone=", `E1225 run.go:72] "command failed" err="unrecognized feature gate: Gone"`},
		{
			"Locked=",
			`E1225 run.go:72] "command failed" err="cannot set feature gate Locked to false, feature is locked to true"`,
		},
		{"--token", "E1225 run.go:72] \"command failed\" err=<\n\tbad hunter2\n\tindeed\n >\n"},
	}
	last := ""
	found, err := rejections(flagsOf(
		"--version=false --old_flag 1 --v=x --port=$(PORT) --feature-gates=kube:Gone=true,Fine=true "+
			"--feature-gates=Locked=false --token=hunter2"),
		func(args []string) (string, error) {
			last = strings.Join(args, " ")
			for _, answer := range answers {
				if strings.Contains(last, answer[0]) {
					return complaintIn(answer[1]), nil
				}
			}
			return "", nil
		})
	if err != nil {
		t.Fatal(err)
	}
	var problems []string
	for _, rejected := range found {
		problems = append(problems, rejected.problem)
	}
	same(t, problems, []string{
		"does not know the flag --old_flag", "rejects the value of --v", "does not know the feature gate Gone",
		"rejects the setting of the feature gate Locked, which is locked to true",
		"rejects its flags: bad (hidden) indeed",
	})
	same(t, last, "--feature-gates=Fine=true --token=hunter2")
}

func TestEachCommandLineIsTriedOnce(t *testing.T) {
	candidates, containers, untried := candidatesIn(map[string]staticpod.Manifests{
		"a": {kubeadm.APIServer: podOf("api", "kube-apiserver --advertise-address=10.0.0.1")},
		"b": {kubeadm.APIServer: podOf("api", "kube-apiserver --advertise-address=10.0.0.2")},
		"c": {
			kubeadm.APIServer: podOf("api", "kube-apiserver --token=hunter2"),
			kubeadm.Scheduler: podOf("s", "/go-runner --log-file=x kube-scheduler"),
		},
	})
	if len(candidates) != 2 || len(containers) != 1 || strings.Contains(fmt.Sprint(containers), "hunter2") {
		t.Fatalf("got %v in %v", candidates, containers)
	}
	same(t, candidates[0].nodes, []string{"a", "b"})
	expect(t, untried, "warning: kube-scheduler is started through another program")
}

func TestEtcdSeesNeitherDataNorMembers(t *testing.T) {
	pod := podOf("etcd", "etcd --data-dir=/data/db --wal-dir /data/wal --initial-cluster=b=https://10.0.0.2:2380 "+
		"--listen-peer-urls=https://10.0.0.1:2380 --key-file=/data/tls/key --cert-file=/data/missing --odd=/data")
	container := &pod.Spec.Containers[0]
	container.Env = []corev1.EnvVar{
		{Name: "ETCD_WAL_DIR", Value: "/data/wal"}, {Name: "ETCD_METRICS", Value: "basic"}, {Name: "PATH", Value: "/x"},
	}
	container.VolumeMounts = []corev1.VolumeMount{{Name: "all", MountPath: "/data"}}
	pod.Spec.Volumes = []corev1.Volume{
		{Name: "all", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/srv"}}},
	}

	environment, args := scratchSettings(container.Env, kubeadm.ContainerFlags(container))
	same(t, environment, []string{"ETCD_METRICS=basic"})
	line := strings.Join(args, " ")
	if strings.Contains(line, "10.0.0.") || strings.Contains(line, "/data/db") || strings.Contains(line, "wal") ||
		!strings.Contains(line, "trial=https://") {
		t.Errorf("options: %s", line)
	}
	var idle corev1.Container
	volumes := mountScratchAndFiles(&idle, mentionedFiles(pod, args), host.Files{
		"/srv": {Kind: host.Directory}, "/srv/tls/key": {Kind: host.Regular},
	})
	same(t, idle.VolumeMounts, []corev1.VolumeMount{
		{Name: "scratch", MountPath: scratchDir}, {Name: "file-1", MountPath: "/data/tls/key", ReadOnly: true},
	})
	same(t, volumes[1].HostPath.Path, "/srv/tls/key")
}

func TestEtcdLogIsCutToItsGist(t *testing.T) {
	same(t, lastLines("flag provided but not defined: -enable-v2\nUsage:\n"), []string{
		"flag provided but not defined: -enable-v2",
	})
	same(t, lastLines(`{"level":"info","ts":"now","msg":"closed"}
{"level":"fatal","msg":"discovery failed","error":"tls: no key","stacktrace":"main.main"}
panic: plain`), []string{"info: closed", "fatal: discovery failed: tls: no key", "panic: plain"})
}

func TestUnitArguments(t *testing.T) {
	service := Unit{
		files: []sourced{
			{"[Service]\nExecStart=/usr/bin/kubelet --replaced\nEnvironment=GONE=--gone\n", "unit"},
			{"[Service]\nEnvironment=\nEnvironment=\"A=--a=1 --b\" B=--loses\nEnvironmentFile=-/env/*\nExecStart=\n" +
				"ExecStart=/usr/bin/kubelet $A $GONE \\\n# a comment\n  $B $C --ip=${IP}\n[Install]\nExecStart=\n",
				"drop-in"},
		},
		environmentFiles: map[string]string{
			"/env/1": "# B=--no\nB=\"--c \\\n--d=\\\"x y\\\"\nIP=inside\"\nIP=10.0.0.1\nC=--e='p q' --f\n",
			"/other": "A=--unread\n",
		},
	}
	words, certain := service.arguments()
	same(t, certain, true)
	same(t, words, []sourced{
		{"--a=1", "drop-in"}, {"--b", "drop-in"}, {"--c", "/env/1"}, {"--d=x y", "/env/1"}, {"IP=inside", "/env/1"},
		{"--e=p q", "/env/1"}, {"--f", "/env/1"}, {"--ip=10.0.0.1", "drop-in"},
	})

	words, certain = Unit{
		files: []sourced{{"[Service]\nEnvironment=KUBELET_EXTRA_ARGS=--x\nExecStart=/opt/wrapper --y\n", "unit"}},
	}.arguments()
	same(t, certain, false)
	same(t, words, []sourced{{"--x", "unit"}})
}

func TestConfiguredGates(t *testing.T) {
	gates, unreadable := configuredGates("n", []sourced{
		{"featureGates: {A: true, B: false}", "config"}, {"featureGates: {A: null}", "drop-in"},
		{"featureGates: {C: maybe}", "bad"},
	})
	same(t, wordsOf(plainFlags(gates)), []string{"--feature-gates=B=false"})
	expect(t, unreadable, "bad is not YAML")
}

func TestJudgePreflight(t *testing.T) {
	const output = "\t[WARNING SystemVerification]: old kernel\n\t[WARNING ImagePull]: no\n\t[WARNING Mine]: known\n" +
		"error: [preflight] Some fatal errors occurred:\n\t[ERROR Runtime]: too old\n"
	expect(t, judgePreflight("n", output, true, []string{"mine"}),
		"warning: the new kubeadm's check SystemVerification",
		"blocking: the new kubeadm's check Runtime says: too old")
	expect(t,
		judgePreflight("n", "error: node n doesn't have kubeadm.alpha.kubernetes.io/cri-socket annotation\n", true,
			[]string{"all"}), "migrate-config")
	expect(t, judgePreflight("n", "", true, nil),
		"blocking: the new kubeadm cannot upgrade this node: it did not finish")
	expect(t, judgePreflight("n", "W1225 a notice\n", false, nil))
}

func TestJudgeCorefile(t *testing.T) {
	const plain, odd = ".:53 {\n errors\n forward . /etc/resolv.conf\n}\n", ".:53 {\n errors\n homemade\n}\n"
	expect(t, judgeCorefile(plain, "1.11.3", "1.12.1"))
	expect(t, judgeCorefile(odd, "1.12.1", "1.12.1"))
	expect(t, judgeCorefile(odd, "1.11.1", "1.12.1"), "blocking: the Corefile has the plugin homemade")
	expect(t, judgeCorefile(
		".:53 {\n import custom/*.override\n template ANY AAAA {\n  rcode NXDOMAIN\n }\n}\nimport custom/*.server\n",
		"1.11.1", "1.12.1"))
	expect(t, judgeCorefile(".:53 {\n forward . 192.0.2.1 {\n  rare 1\n }\n}\n", "1.11.1", "1.12.1"),
		"warning: the Corefile keeps the option rare")
	expect(t, judgeCorefile(plain, "1.11.3-custom", "1.12.1"), "not a release that it knows")
	expect(t, judgeCorefile(plain, "1.13.1", "1.12.1"), "back to 1.12.1")
	expect(t, judgeCorefile(plain, "1.12.1", "9.0.0"), "warning: cpjoin does not know")
	same(t, versionOf("registry:5000/coredns/coredns:v1.12.1@sha256:00"), "1.12.1")
}

func TestAdmissionPlugins(t *testing.T) {
	same(t,
		pluginsIn(flagsOf("--enable-admission-plugins=B,A --disable-admission-plugins C,A "+
			"--admission-control=$(MORE) --other=D")), []string{"A", "B", "C"})
	same(t, knownPlugins("--disable-admission-plugins strings  Comma-delimited list of admission plugins: X.\n"+
		"--enable-admission-plugins strings  in addition to default ones (A). "+
		"Comma-delimited list of admission plugins: A,\n  B. The order"), []string{"A", "B"})
	same(t, knownPlugins("Usage:"), nil)
}

func TestKubeletFindingsNameTheirFile(t *testing.T) {
	const dropIn = "/etc/systemd/system/kubelet.service.d/20.conf"
	given := kubeletFlags([]sourced{
		{"--v", "a"}, {"2", "a"}, {"--old_flag", "b"}, {"--old-flag=1", dropIn},
		{"--feature-gates=Gone=true", kubeadm.KubeletConfig},
	})
	expect(t, reportKubelet("n", parseComplaint("unknown flag: --old-flag"), given), "set in b; take the flag out of b",
		"systemctl daemon-reload")
	expect(t, reportKubelet("n", parseComplaint("unrecognized feature gate: Gone"), given),
		"edit configmap kubelet-config")
	expect(t, reportKubelet("n", rejection{problem: "rejects its flags"}, given), "systemctl cat kubelet")
}

func TestCorefileIsThatOfTheAddOn(t *testing.T) {
	deployment := func(name string) runtime.Object {
		object := &appsv1.Deployment{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: "kube-system", Name: name, Labels: map[string]string{"k8s-app": "kube-dns"},
			},
		}
		object.Spec.Template.Spec = podOf("r/coredns:v1.12.0", "").Spec
		return object
	}
	config := func(key string) runtime.Object {
		return &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "coredns"},
			Data:       map[string]string{key: ".:53 {\n homemade\n}\n"},
		}
	}
	try := func(objects ...runtime.Object) check.Findings {
		findings, err := Corefile(t.Context(), fake.NewSimpleClientset(objects...), "r/coredns:v1.12.1")
		if err != nil {
			t.Fatal(err)
		}
		return findings
	}
	expect(t, try(deployment("coredns")))
	expect(t, try(config("Corefile")))
	expect(t, try(config("Corefile"), deployment("coredns")), "the plugin homemade")
	expect(t, try(config("other"), deployment("coredns")), "has no key Corefile")
	expect(t, try(config("Corefile"), deployment("node-local-dns"), deployment("coredns")), "the plugin homemade")
	expect(t, try(config("Corefile"), deployment("node-local-dns")))
}
