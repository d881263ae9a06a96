//go:build e2e && matrix && linux

// Package trial_test has the real programs of the next release judge a lab node's settings, and runs the
// upgrade's other checks and its drain on that node.
package trial_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
	"github.com/cpjoin/cpjoin/pkg/trial"
	"github.com/cpjoin/cpjoin/test/harness"
	"github.com/cpjoin/cpjoin/test/lab"
)

const (
	target        = "1.34.3"
	staged        = "/root/staged"
	onWorkstation = "CPJOIN_TEST_ON_WORKSTATION"
)

func TestMatrixTrials(t *testing.T) {
	// client-go's exec ignores the lab's dialer, so the test runs itself again inside the lab's network.
	if os.Getenv(onWorkstation) == "" {
		cmd := harness.Up(t, lab.Options{Images: []string{target}}).Command(t.Context(), os.Args[0],
			"-test.run=^TestMatrixTrials$", "-test.v")
		cmd.Env = append(cmd.Env, onWorkstation+"=true")
		output, err := cmd.CombinedOutput()
		t.Logf("%s", output)
		must(t, err)
		return
	}
	r := prepare(t)
	const state = `pgrep -x 'etcd|kubelet|kube-(apiserver|controller|scheduler).*'; find /etc/kubernetes /var/lib/kubelet/*.* -type f | sort | xargs sha256sum`
	before := r.Shell(t, 1, state)
	t.Run("components", r.components)
	t.Run("etcd", r.etcd)
	t.Run("kubelet", r.kubelet)
	t.Run("preflight", r.preflight)
	t.Run("corefile", r.corefile)
	t.Run("observations", r.observations)
	t.Run("drains", r.drains)
	if pods := r.Kubectl(t, "get", "pods", "-A", "-o", "name"); strings.Contains(pods, "cpjoin-trial") {
		t.Errorf("trial pods are left:\n%s", pods)
	}
	harness.Eventually(t, func() error {
		if after := r.Shell(t, 1, state); after != before {
			return fmt.Errorf("the node's processes and files were\n%s\nand are\n%s", before, after)
		}
		return nil
	})
	must(t, r.on.Hosts.Close(t.Context()))
	r.ExpectNoLeftovers(t, 1)
}

type rig struct {
	*harness.Rig
	on          trial.Node
	rendered    staticpod.Manifests
	absentImage string
}

func prepare(t *testing.T) rig {
	ctx := t.Context()
	cluster, err := lab.Attach()
	must(t, err)
	r := rig{Rig: &harness.Rig{Cluster: cluster}, rendered: staticpod.Manifests{}}
	// A registry that has nothing, and no TLS either.
	registry, stop, err := r.Serve(ctx, http.NotFoundHandler())
	must(t, err)
	t.Cleanup(stop)
	r.absentImage = strings.TrimPrefix(registry, "http://") + "/absent:1"
	binaries, err := lab.Binaries(ctx, target)
	must(t, err)
	for _, name := range []string{"kubeadm", "kubelet"} {
		program, err := os.ReadFile(binaries + "/" + name)
		must(t, err)
		must(t, r.Node(1).WriteFile(ctx, staged+"/"+name, program, 0o755))
	}
	r.Shell(t, 1, fmt.Sprintf(`chmod 700 %[1]s; cd %[1]s
		sed 's/^kubernetesVersion:.*/kubernetesVersion: v%[2]s/' %[3]s >init.yaml
		for phase in 'control-plane all' 'etcd local'; do
			unshare -m sh -ec "mkdir -p out; mount --bind out %[4]s; ./kubeadm init phase $phase --config init.yaml"
		done`, staged, target, lab.InitConfigPath, kubeadm.ManifestsDir))
	for _, component := range []string{kubeadm.APIServer, kubeadm.ControllerManager, kubeadm.Scheduler, kubeadm.Etcd} {
		r.rendered[component], err = staticpod.ParsePod([]byte(r.Shell(t, 1, "cat "+staged+"/out/"+component+".yaml")))
		must(t, err)
	}
	r.on = trial.Node{
		Client: r.Client(),
		Hosts: host.NewPool(r.Client(), r.RESTConfig(), host.Options{
			Namespace: "kube-system", Lifetime: time.Hour, ReadOnly: true,
		}),
	}
	t.Cleanup(func() { must(t, r.on.Hosts.Close(context.Background())) })
	r.on.Node, err = r.Client().CoreV1().Nodes().Get(ctx, "n1", metav1.GetOptions{})
	must(t, err)
	r.on.Host, err = r.on.Hosts.Open(ctx, r.on.Node, r.PauseImage())
	must(t, err)
	return r
}

func (r rig) with(component string, options ...string) *corev1.Pod {
	pod := r.rendered[component].DeepCopy()
	pod.Spec.Containers[0].Command = append(pod.Spec.Containers[0].Command, options...)
	return pod
}

func (r rig) withImage(component, image string) *corev1.Pod {
	pod := r.with(component)
	pod.Spec.Containers[0].Image = image
	return pod
}

func (r rig) components(t *testing.T) {
	try := func(manifests map[string]staticpod.Manifests) func() (check.Findings, error) {
		return func() (check.Findings, error) { return trial.Components(t.Context(), r.on, manifests) }
	}
	expect(t, try(map[string]staticpod.Manifests{"n1": r.rendered, "n2": r.rendered}))
	expect(t, try(map[string]staticpod.Manifests{
		"n1": r.rendered,
		"n2": {
			kubeadm.APIServer: r.with(kubeadm.APIServer, "--cloud-provider=external", "--old-token=hunter2",
				"--version=false",
				"--feature-gates=SidecarContainers=false,Gone=true",
				"--enable-admission-plugins=PodSecurityPolicy,AlwaysPullImages"),
			kubeadm.ControllerManager: r.with(kubeadm.ControllerManager, "--pod-eviction-timeout", "1m"),
			kubeadm.Scheduler:         r.with(kubeadm.Scheduler, "--secure-port=hunter2"),
		},
		"n3": {kubeadm.Scheduler: r.withImage(kubeadm.Scheduler, r.absentImage)},
		"n4": {kubeadm.Scheduler: r.withImage(kubeadm.Scheduler, r.PauseImage())},
	}),
		"n2: registry.k8s.io/kube-apiserver:v1.34.3 does not know the flag --cloud-provider", "flag --old-token",
		"does not know the feature gate Gone",
		"SidecarContainers, which is locked to true", "admission plugin PodSecurityPolicy",
		"--pod-eviction-timeout; take the flag out of controllerManager.extraArgs",
		"rejects the value of --secure-port", r.PauseImage()+" does not start",
		r.absentImage+" is not on the node and cannot be pulled")
}

func (r rig) etcd(t *testing.T) {
	try := func(manifest *corev1.Pod) func() (check.Findings, error) {
		return func() (check.Findings, error) { return trial.Etcd(t.Context(), r.on, manifest) }
	}
	expect(t, try(r.with(kubeadm.Etcd)))
	expect(t, try(r.with(kubeadm.Etcd, "--enable-v2=true")), "flag provided but not defined: -enable-v2")
	expect(t, try(r.with(kubeadm.Etcd, "--peer-key-file=/etc/kubernetes/pki/etcd/server.key")),
		"private key does not match")
	expect(t, try(r.withImage(kubeadm.Etcd, r.absentImage)), r.absentImage+" is not on the node and cannot be pulled")
}

func (r rig) kubelet(t *testing.T) {
	try := func(flags, config string) func() (check.Findings, error) {
		return func() (check.Findings, error) {
			return trial.Kubelet(t.Context(), r.on, staged+"/kubelet", []byte(flags), []byte(config))
		}
	}
	config := r.Shell(t, 1, "cat "+kubeadm.KubeletConfig)
	expect(t, try(r.Shell(t, 1, "cat "+kubeadm.KubeletFlags), config))

	// systemd is never told of this drop-in, as when an administrator has yet to run daemon-reload.
	const dropIn = "/etc/systemd/system/kubelet.service.d/20-test.conf"
	for path, text := range map[string]string{
		"/etc/default/kubelet":   "KUBELET_EXTRA_ARGS=--network-plugin=cni --config-dir=/etc/kubelet.d\n",
		"/etc/sysconfig/kubelet": `OTHER="--feature-gates=SidecarContainers=false --max-pods=hunter2"`,
		"/etc/kubelet.d/a.conf":  "featureGates: {InDropIn: true}",
		"/etc/kubelet.d/a.off":   "featureGates: {Unread: true}",
		dropIn: "[Service]\nEnvironment=\"MINE=--in-environment 1\"\nEnvironmentFile=/etc/sysconfig/kubelet\n" +
			"ExecStart=\n" +
			"ExecStart=/usr/bin/kubelet $KUBELET_CONFIG_ARGS $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS $MINE $OTHER " +
			"\\\n --in-exec-start\n",
	} {
		r.Write(t, 1, path, text)
		t.Cleanup(func() { r.Shell(t, 1, "rm "+path) })
	}
	expect(t, try(`KUBELET_KUBEADM_ARGS="--container-runtime=remote"`, config+"\nfeatureGates: {InConfig: true}\n"),
		"--container-runtime, set in "+kubeadm.KubeletFlags, "--network-plugin, set in /etc/default/kubelet",
		"locked to true, set in /etc/sysconfig/kubelet", "value of --max-pods, set in /etc/sysconfig/kubelet",
		"--in-environment, set in "+dropIn, "--in-exec-start, set in "+dropIn,
		"InConfig, set in "+kubeadm.KubeletConfig, "InDropIn, set in /etc/kubelet.d/a.conf")
}

func (r rig) preflight(t *testing.T) {
	try := func(ignore ...string) func() (check.Findings, error) {
		return func() (check.Findings, error) { return trial.Preflight(t.Context(), r.on, staged+"/kubeadm", ignore) }
	}
	expect(t, try(lab.JoinPreflightErrors))
	expect(t, try("all"))
	// Whether SystemVerification has anything to say depends on the machine's kernel.
	findings, err := try()()
	t.Logf("%+v", findings)
	if err != nil || findings.Blocking() > 0 {
		t.Errorf("SystemVerification must only warn: %v", err)
	}

	const socket = "kubeadm.alpha.kubernetes.io/cri-socket"
	r.Kubectl(t, "annotate", "node", "n1", socket+"-")
	expect(t, try(), "kubectl cpjoin migrate-config")
	r.Kubectl(t, "annotate", "node", "n1", socket+"="+r.on.Node.Annotations[socket])

	r.Kubectl(t, "-n", "kube-system", "annotate", "pod", "kube-apiserver-n1", kubeadm.APIEndpointAnnotation+"-")
	expect(t, try(), "kubectl cpjoin migrate-config")
	r.Kubectl(t, "-n", "kube-system", "annotate", "pod", "kube-apiserver-n1",
		kubeadm.APIEndpointAnnotation+"="+r.rendered[kubeadm.APIServer].Annotations[kubeadm.APIEndpointAnnotation])
}

func (r rig) corefile(t *testing.T) {
	try := func() (check.Findings, error) {
		return trial.Corefile(t.Context(), r.Client(), "registry.k8s.io/coredns/coredns:v1.12.1")
	}
	expect(t, try)
	r.Apply(t, `
{apiVersion: v1, kind: ConfigMap, metadata: {name: coredns, namespace: kube-system}, data: {Corefile: ".:53 {\n errors\n homemade\n}\n"}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: coredns, namespace: kube-system, labels: {k8s-app: kube-dns}}
spec:
  replicas: 0
  selector: {matchLabels: {k8s-app: kube-dns}}
  template:
    metadata: {labels: {k8s-app: kube-dns}}
    spec: {containers: [{name: coredns, image: "registry.k8s.io/coredns/coredns:v1.12.0"}]}`)
	expect(t, try, "the plugin homemade")
}

// expect wants one blocking finding for each text, no others, and no secret in any.
func expect(t *testing.T, try func() (check.Findings, error), texts ...string) {
	t.Helper()
	began := time.Now()
	findings, err := try()
	must(t, err)
	var lines []string
	for _, finding := range findings {
		lines = append(lines, fmt.Sprintf("%s: %s; %s", finding.Node, finding.Problem, finding.Cure))
	}
	all := strings.Join(lines, "\n")
	t.Logf("took %s\n%s", time.Since(began).Round(10*time.Millisecond), all)
	if len(findings) != len(texts) || findings.Blocking() != len(texts) || strings.Contains(all, "hunter2") ||
		slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(all, text) }) {
		t.Errorf("want exactly these blocking findings, and no secret: %q", texts)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
