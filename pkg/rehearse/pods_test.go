package rehearse

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"math/big"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/keyutil"
	"sigs.k8s.io/yaml"

	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

// podsRig is a healthy node. Its files are real, in a directory that the pods mount at /k; its machine is made up.
type podsRig struct {
	StaticPods
	t     *testing.T
	dir   string
	execs int
	// canned holds lines of pods.sh, by the kind of question and its first argument.
	canned map[string][]string
	ca     *x509.Certificate
	caKey  *ecdsa.PrivateKey
}

func newPodsRig(t *testing.T) *podsRig {
	r := &podsRig{t: t, dir: t.TempDir(), canned: map[string][]string{
		"machine ": {
			fmt.Sprint("time ", time.Now().Unix()), "address 10.0.0.1", "address fd00::1", "listening 00000000:192B",
			"listening 0100007F:2008",
		},
	}}
	r.issue("ca", time.Hour)
	r.issue("tls", time.Hour)
	r.write("data/member/snap/db", "db")
	r.write("data/member/wal/0000000000000000-0000000000000000.wal", "wal")
	r.write("scheduler.conf", "{current-context: a, contexts: [{name: a, context: {cluster: a, user: a}}],\n"+
		"clusters: [{name: a, cluster: {server: 'https://10.0.0.1:6443'}}], users: [{name: a, user: {}}]}")
	r.Current, r.Next = staticpod.Manifests{}, staticpod.Manifests{}
	for component, flags := range map[string]string{
		kubeadm.APIServer: "--advertise-address=10.0.0.1 --secure-port=6443 --tls-cert-file=/k/tls.crt " +
			"--tls-private-key-file=/k/tls.key " +
			"--etcd-cafile=/k/ca.crt --service-account-signing-key-file=/k/tls.key " +
			"--service-account-key-file=/k/tls.crt --runtime-config=api/all=true",
		kubeadm.ControllerManager: "--cluster-signing-cert-file= --cluster-signing-key-file= --bind-address=fd00::1",
		kubeadm.Scheduler:         "--kubeconfig=/k/scheduler.conf --bind-address=127.0.0.1",
		kubeadm.Etcd: "--name=n1 --data-dir=/k/data --cert-file=/k/tls.crt --key-file=/k/tls.key " +
			"--listen-peer-urls=https://10.0.0.1:2380 --initial-advertise-peer-urls=https://10.0.0.1:2380",
	} {
		r.Current[component] = &corev1.Pod{
			TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
			ObjectMeta: metav1.ObjectMeta{Name: component, Namespace: "kube-system"},
			Spec: corev1.PodSpec{
				HostNetwork: true,
				Containers: []corev1.Container{{
					Name: component, Image: component + ":3.5.21-0", Command: strings.Fields(component + " " + flags),
					VolumeMounts: []corev1.VolumeMount{{Name: "k", MountPath: "/k"}},
				}},
				Volumes: []corev1.Volume{podsVolume("k", r.dir, corev1.HostPathDirectoryOrCreate)},
			},
		}
		r.Next[component] = r.Current[component].DeepCopy()
		r.runs(component, r.Current[component].Spec.Containers[0].Command...)
	}
	return r
}

func podsVolume(name, path string, kind corev1.HostPathType) corev1.Volume {
	return corev1.Volume{
		Name: name, VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: path, Type: &kind}},
	}
}

func podsEncoded(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func (r *podsRig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *podsRig) write(name, text string) {
	r.must(os.MkdirAll(filepath.Dir(r.dir+"/"+name), 0o700))
	r.must(os.WriteFile(r.dir+"/"+name, []byte(text), 0o600))
}

// issue writes a certificate and its key. The one named "ca" signs those that follow.
func (r *podsRig) issue(name string, life time.Duration) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	r.must(err)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), NotBefore: time.Now().Add(-48 * time.Hour), NotAfter: time.Now().Add(life),
		IsCA: name == "ca", BasicConstraintsValid: true,
	}
	template.Subject.CommonName = name
	if template.IsCA {
		r.ca, r.caKey = template, key
	}
	der, err := x509.CreateCertificate(rand.Reader, template, r.ca, key.Public(), r.caKey)
	r.must(err)
	text, err := keyutil.MarshalPrivateKeyToPEM(key)
	r.must(err)
	r.write(name+".crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
	r.write(name+".key", string(text))
}

func (r *podsRig) runs(component string, words ...string) {
	r.canned["processes "+component] = []string{"process " + podsEncoded(strings.Join(words, "\x00")+"\x00")}
}

func (r *podsRig) add(component string, flags ...string) {
	container := &r.Next[component].Spec.Containers[0]
	container.Command = append(container.Command, flags...)
}

func (r *podsRig) beside(name string, pod *corev1.Pod) {
	text, err := yaml.Marshal(pod)
	r.must(err)
	r.canned["manifests "+kubeadm.ManifestsDir] = []string{
		"manifest " + podsEncoded(kubeadm.ManifestsDir+"/"+name) + " " + podsEncoded(string(text)),
	}
}

// run runs the real script for every question about the rig's directory.
func (r *podsRig) run(ctx context.Context, script host.Script) (output []byte, err error) {
	r.execs++
	args := []string{"-c", script.Text, script.Name}
	for index, question := range slices.Collect(slices.Chunk(script.Args, 3)) {
		lines, canned := r.canned[question[0]+" "+question[1]]
		if canned || !strings.HasPrefix(question[1], r.dir) {
			question = []string{"manifests", r.dir + "/none", ""}
		}
		for _, line := range lines {
			output = fmt.Appendln(output, index, line)
		}
		args = append(args, question...)
	}
	printed, err := exec.CommandContext(ctx, "sh", args...).Output()
	return append(output, printed...), err
}

// podsCase wants a finding that holds the text, or none if that is empty.
type podsCase struct {
	name, want string
	arrange    func(*podsRig)
}

func runPodsCases(t *testing.T, cases []podsCase) {
	for _, test := range cases {
		t.Run(test.name, func(t *testing.T) {
			r := newPodsRig(t)
			test.arrange(r)
			findings, _, err := r.examine(t.Context(), "n1", r.run)
			r.must(err)
			var got string
			for _, finding := range findings {
				got += fmt.Sprintf("%s %s: %s\n", finding.Severity, finding.Check, finding.Problem)
			}
			if !strings.Contains(got, test.want) || test.want == "" && got != "" ||
				got != "" && !strings.Contains(test.want, "warning") && findings.Blocking() == 0 {
				t.Errorf("want %q, got:\n%s", test.want, got)
			}
		})
	}
}

func TestHealthyPodsCostOneExec(t *testing.T) {
	r := newPodsRig(t)
	if findings, _, err := r.examine(t.Context(), "n1", r.run); err != nil || len(findings) > 0 || r.execs != 1 {
		t.Errorf("got %v, %v in %d execs", findings, err, r.execs)
	}
}

func TestPodFiles(t *testing.T) {
	const api, encryption = kubeadm.APIServer,
		"{apiVersion: apiserver.config.k8s.io/v1, kind: EncryptionConfiguration, resources: [{providers: [%s]}]}"
	file := func(flag, text string) func(*podsRig) {
		return func(r *podsRig) { r.write("f", text); r.add(api, flag+"=/k/f") }
	}
	link := func(target string) func(*podsRig) {
		return func(r *podsRig) {
			r.must(os.Mkdir(r.dir+"/real", 0o700))
			r.must(os.Rename(r.dir+"/tls.key", r.dir+"/real/tls.key"))
			r.must(os.Symlink(strings.Replace(target, "HOST", r.dir, 1), r.dir+"/tls.key"))
		}
	}
	runPodsCases(t, []podsCase{
		{
			"not mounted", "/nonexistent, which is not mounted",
			func(r *podsRig) { r.add(kubeadm.Scheduler, "--config", "/nonexistent") },
		},
		{"missing", "on the node, and is missing", func(r *podsRig) { r.add(api, "--audit-policy-file=/k/none") }},
		{"about to be written", "", func(r *podsRig) {
			r.add(api, "--audit-policy-file=/k/none")
			r.Files = map[string][]byte{r.dir + "/none": nil}
		}},
		{
			"of a component that stays", "",
			func(r *podsRig) { r.write("scheduler.conf", ""); delete(r.Next, kubeadm.Scheduler) },
		},
		{"a directory", "is a directory", func(r *podsRig) { r.add(api, "--audit-policy-file=/k/data") }},
		{"empty", "is empty", file("--encryption-provider-config", "")},
		{"not YAML", "not valid YAML", file("--audit-policy-file", "a: [")},
		{"no rules", "has no rules", file("--audit-policy-file", "{apiVersion: audit.k8s.io/v1, kind: Policy}")},
		{
			"a good policy", "",
			file("--audit-policy-file", "{apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{level: None}]}"),
		},
		{"a misspelt level", `rules[0].level: Unsupported value: "Metdata"`,
			file("--audit-policy-file", "{apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{level: Metdata}]}")},
		{
			"a policy with a field too many", "",
			file("--audit-policy-file", "{apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{level: None, note: x}]}"),
		},
		{"a scheduler's unknown field", `unknown field "percentageOfNodes"`, func(r *podsRig) {
			r.write("f",
				"{apiVersion: kubescheduler.config.k8s.io/v1, kind: KubeSchedulerConfiguration, percentageOfNodes: 5}")
			r.add(kubeadm.Scheduler, "--config=/k/f")
		}},
		{"a scheduler's profiles", "", func(r *podsRig) {
			r.write("f",
				"{apiVersion: kubescheduler.config.k8s.io/v1, kind: KubeSchedulerConfiguration, clientConnection: "+
					"{kubeconfig: /k/scheduler.conf},\n"+
					"profiles: [{pluginConfig: [{name: NodeResourcesFit, args: {scoringStrategy: {type: "+
					"MostAllocated}}}, {name: Own, args: {a: 1}}]}]}")
			r.add(kubeadm.Scheduler, "--config=/k/f")
		}},
		{"a plugin's unknown argument", `unknown field "strategy"`, func(r *podsRig) {
			r.write("f",
				"{apiVersion: kubescheduler.config.k8s.io/v1, kind: KubeSchedulerConfiguration, profiles: "+
					"[{pluginConfig: [{name: NodeResourcesFit, args: {strategy: x}}]}]}")
			r.add(kubeadm.Scheduler, "--config=/k/f")
		}},
		{"a field of the wrong type", "cannot be decoded", file("--tracing-config-file",
			"{apiVersion: apiserver.config.k8s.io/v1beta1, kind: TracingConfiguration, samplingRatePerMillion: many}")},
		{"an unknown field that 1.30 overlooks", "", func(r *podsRig) {
			file("--encryption-provider-config", fmt.Sprintf(encryption, "{identity: {}, note: x}"))(r)
			r.Next[api].Spec.Containers[0].Image = "kube-apiserver:v1.30.3"
		}},
		{"the same, on 1.31", "providers[0].note", func(r *podsRig) {
			file("--encryption-provider-config", fmt.Sprintf(encryption, "{identity: {}, note: x}"))(r)
			r.Next[api].Spec.Containers[0].Image = "kube-apiserver:v1.31.0"
		}},
		{
			"a short key", "aescbc a key",
			file("--encryption-provider-config", fmt.Sprintf(encryption, "{aescbc: {keys: [{secret: YQ==}]}}")),
		},
		{
			"a good key", "",
			file("--encryption-provider-config",
				fmt.Sprintf(encryption, "{aescbc: {keys: [{secret: MDEyMzQ1Njc4OWFiY2RlZg==}]}}")),
		},
		{
			"no KMS socket", "/k/kms.sock",
			file("--encryption-provider-config", fmt.Sprintf(encryption, "{kms: {endpoint: 'unix:///k/kms.sock'}}")),
		},
		{
			"named by a named file", "/k/f names /k/psa.yaml",
			file("--admission-control-config-file", "plugins: [{name: PodSecurity, path: psa.yaml}]"),
		},
		{"a relative link", "", link("real/tls.key")},
		{"a link within the pod", "", link("/k/real/tls.key")},
		{"a link that only the node can follow", "is not mounted", link("HOST/real/tls.key")},
		{"a volume that is gone", "needs the file", func(r *podsRig) {
			pod := &r.Next[api].Spec
			pod.Volumes = append(pod.Volumes, podsVolume("v", r.dir+"/gone", corev1.HostPathFile))
			pod.Containers[0].VolumeMounts = append(pod.Containers[0].VolumeMounts, corev1.VolumeMount{
				Name: "v", MountPath: "/v",
			})
		}},
		{"another key", "does not match", func(r *podsRig) { r.add(api, "--tls-private-key-file=/k/ca.key") }},
		{"expired", "which expired on", func(r *podsRig) { r.issue("tls", -time.Hour) }},
		{"expired, and to be renewed", "", func(r *podsRig) {
			r.issue("tls", -time.Hour)
			r.Files = map[string][]byte{r.dir + "/tls.crt": nil, r.dir + "/tls.key": nil}
		}},
		{"another authority", "does not vouch", func(r *podsRig) { r.issue("ca", time.Hour) }},
		{
			"another token key", "refuse its own tokens",
			func(r *podsRig) { r.add(api, "--service-account-signing-key-file=/k/ca.key") },
		},
		{
			"a signer's key that was taken away", "/k/gone.key",
			func(r *podsRig) { r.add(kubeadm.ControllerManager, "--cluster-signing-key-file=/k/gone.key") },
		},
		{"the same, with signing off", "", func(r *podsRig) {
			r.add(kubeadm.ControllerManager, "--cluster-signing-key-file=/k/gone.key", "--controllers=*,-csrsigning")
		}},
	})
}

func TestPodManifestsAndAddresses(t *testing.T) {
	const scheduler = kubeadm.Scheduler
	runPodsCases(t, []podsCase{
		{
			"a copy", "kube-scheduler.yaml~ also defines",
			func(r *podsRig) { r.beside("kube-scheduler.yaml~", r.Current[scheduler]); r.add(scheduler, "--v=2") },
		},
		{
			"a copy, while nothing changes", "",
			func(r *podsRig) { r.beside("kube-scheduler.yaml~", r.Current[scheduler]) },
		},
		{"a renamed copy", "runs a second kube-scheduler", func(r *podsRig) {
			other := r.Current[scheduler].DeepCopy()
			other.Name = "old"
			r.beside("old.yaml", other)
		}},
		{
			"not what runs", "they differ in --bind-address, --v",
			func(r *podsRig) { r.runs(scheduler, scheduler, "--kubeconfig=/k/scheduler.conf", "--v=2") },
		},
		{
			"rejected", "the kubelet would reject",
			func(r *podsRig) { r.Next[scheduler].Spec.Volumes[0].Name = "Audit_Log" },
		},
		{
			"an address that has gone", "10.0.0.9, which is not an address",
			func(r *podsRig) { r.add(scheduler, "--bind-address=10.0.0.9") },
		},
		{
			"a port that is taken", "listens on 127.0.0.1:8200",
			func(r *podsRig) { r.add(scheduler, "--secure-port=8200") },
		},
		{"a server that has gone", "cannot reach 10.0.0.8:6443", func(r *podsRig) {
			r.write("scheduler.conf",
				"{current-context: a, contexts: [{name: a, context: {cluster: a}}], clusters: [{name: a, cluster: "+
					"{server: 'https://10.0.0.8:6443'}}]}")
			r.canned["reach 10.0.0.8"] = []string{"unreached"}
		}},
		{"no etcd server", "--etcd-servers", func(r *podsRig) {
			r.add(kubeadm.APIServer, "--etcd-servers=https://10.0.0.8:2379")
			r.canned["reach 10.0.0.8"] = []string{"unreached"}
		}},
		{"one etcd server of two", "", func(r *podsRig) {
			r.add(kubeadm.APIServer, "--etcd-servers=https://10.0.0.8:2379,https://10.0.0.9:2379")
			r.canned["reach 10.0.0.8"], r.canned["reach 10.0.0.9"] = []string{"unreached"}, []string{"reached"}
		}},
		{
			"the same port at another address", "",
			func(r *podsRig) { r.add(scheduler, "--secure-port=8200", "--bind-address=10.0.0.1") },
		},
	})
}
