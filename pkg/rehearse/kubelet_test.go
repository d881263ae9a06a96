package rehearse

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/trial"
)

func kubeletWithFacts(facts map[string]string) kubeletCheck {
	return kubeletCheck{
		Kubelet: Kubelet{Node: &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n1"}}}, unit: trial.Unit{Facts: facts},
	}
}

func kubeletLaunchOf(args string) (launch kubeletLaunch) {
	launch.setCommand(strings.Fields("/usr/bin/kubelet " + args))
	return launch
}

func kubeletFilesOf(texts map[string]string) host.Files {
	files := host.Files{}
	for name, text := range texts {
		files[name] = host.NewFile(name, []byte(text), 0)
	}
	return files
}

// expectKubeletFindings wants one finding for each part, whose severity and problem hold it.
func expectKubeletFindings(t *testing.T, findings check.Findings, parts ...string) {
	t.Helper()
	if len(findings) != len(parts) {
		t.Fatalf("got %+v, want %q", findings, parts)
	}
	for i, finding := range findings {
		if !strings.Contains(string(finding.Severity)+": "+finding.Problem, parts[i]) || finding.Cure == "" {
			t.Errorf("got %+v, want %q", finding, parts[i])
		}
	}
}

func TestRehearsalArgsStopTheKubeletAndSpareTheRunningOne(t *testing.T) {
	launch := kubeletLaunchOf("--lock_file /run/lock --exit-on-lock-contention --fail-swap-on=true --v 2 --node-ip")
	launch.swapOff = true
	got := strings.Join(
		rehearsalArgs(launch, kubeletSettings{AllowedUnsafeSysctls: []string{"net.*"}, PodCIDR: "10.0.0.0/24"}), " ")
	if want := "--allowed-unsafe-sysctls=net.*,cpjoin.end-of-rehearsal --fail-swap-on=false --pod-cidr= " +
		"--v 2 --node-ip"; got != want {
		t.Errorf("got %s", got)
	}
}

func TestJudgeKubeletRehearsal(t *testing.T) {
	judge := func(status int, output string) check.Findings {
		return kubeletWithFacts(nil).judgeRehearsal(sandboxRun{status: status, output: output}, kubeletLaunchOf(""))
	}
	expectKubeletFindings(t, judge(1,
		`"command failed" err="failed to create kubelet: the sysctls \"cpjoin.end-of-rehearsal\" are not known to be namespaced"`))
	// With --v=1 the kubelet prints its flags, the one that stops it too.
	expectKubeletFindings(t,
		judge(1,
			`FLAG: --allowed-unsafe-sysctls="[cpjoin.end-of-rehearsal]"`+"\n"+
				`"command failed" err="running with swap on"`),
		"start again: running with swap on")
	expectKubeletFindings(t, judge(0, "Kubernetes v1.33.4"), "blocking")
	expectKubeletFindings(t, judge(2, "panic: no checkpoint\n\ngoroutine 1"), "no checkpoint")
	if found := judge(1,
		`"command failed" err="invalid maxPods, path: &TypeMeta{Header: hunter2}"`); strings.Contains(found[0].Problem,
		"hunter2") {
		t.Errorf("the configuration is shown: %+v", found)
	}
}

func TestMergeKubeletSettings(t *testing.T) {
	s := mergeKubeletSettings(kubeletLaunchOf(
		"--config=/k/config --config-dir=/k/d/ --cgroup_driver systemd --eviction-hard=memory.available<1Gi"),
		kubeletFilesOf(map[string]string{
			"/k/config": "staticPodPath: pods\ncgroupDriver: cgroupfs\nresolvConf: /a\nkubeReserved: {cpu: " +
				"'1', memory: 1Gi}",
			"/k/d/1.conf": "resolvConf: ''\nkubeReserved: {cpu: '2'}", "/k/d/2.off": "port: 1",
		}))
	got := fmt.Sprintf("%s %s %q %v %v %d %t",
		s.StaticPodPath, s.CgroupDriver, s.resolvConf(), s.KubeReserved, s.EvictionHard, s.Port, s.unreadable)
	if want := `/k/pods systemd "" map[cpu:2 memory:1Gi] map[memory.available:1Gi] 0 false`; got != want {
		t.Errorf("got %s", got)
	}
}

func TestKubeletMachine(t *testing.T) {
	c := kubeletWithFacts(map[string]string{"sysctls": "vm/overcommit_memory 0\nkernel/panic 10\n"})
	expectKubeletFindings(t, c.judgeSysctls(kubeletSettings{}))
	expectKubeletFindings(t, c.judgeSysctls(kubeletSettings{ProtectKernelDefaults: true}),
		"vm.overcommit_memory to be 1, and that is 0")

	checkpoint := func(online string) host.Files {
		return kubeletFilesOf(map[string]string{
			cpuCheckpoint:    `{"policyName":"static","defaultCpuSet":"0-1","entries":{"pod":{"c":"2-3"}}}`,
			memoryCheckpoint: `{"policyName":"None","machineState":{},"entries":{"pod":{"c":[{"size":1}]}}}`,
			onlineCPUs:       online,
		})
	}
	static := kubeletSettings{CPUManagerPolicy: "static"}
	expectKubeletFindings(t, c.judgeCheckpoints(static, checkpoint("0-3\n")))
	expectKubeletFindings(t, c.judgeCheckpoints(static, checkpoint("0-7\n")), "CPUs 0-3, and the machine has 0-7")
	expectKubeletFindings(t, c.judgeCheckpoints(kubeletSettings{MemoryManagerPolicy: "Static"}, checkpoint("0-3")),
		"cpuManagerPolicy", "memoryManagerPolicy")

	if places := cgroupPlaces(
		"/kube-reserved"); !slices.Contains(places, "/sys/fs/cgroup/kube.slice/kube-reserved.slice") {
		t.Errorf("got %q", places)
	}
}

func TestKubeletHooks(t *testing.T) {
	judge := func(run sandboxRun) check.Findings {
		hook := trial.Command{Key: "ExecStartPre", Words: []string{"/hook"}}
		return kubeletWithFacts(nil).judgeCommands(&kubeletLaunch{}, []trial.Command{hook},
			sandboxReport{runs: []sandboxRun{run}})
	}
	expectKubeletFindings(t, judge(sandboxRun{}))
	expectKubeletFindings(t, judge(sandboxRun{status: 1}), "blocking")
	expectKubeletFindings(t, judge(sandboxRun{status: statusNotExecutable, output: "Permission denied"}), "blocking")
	expectKubeletFindings(t, judge(sandboxRun{status: 7, triedNetwork: true}), "warning")
	expectKubeletFindings(t, judge(sandboxRun{status: 1, output: "mkdir: Read-only file system"}), "warning")
}

func kubeletPair(t *testing.T, name string, expiry time.Time) string {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotAfter: expiry}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		t.Fatal(err)
	}
	private, _ := x509.MarshalECPrivateKey(key)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})) +
		string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: private}))
}

func TestKubeletCredentials(t *testing.T) {
	const kubeconfig = `{"apiVersion": "v1", "kind": "Config", "current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "k", "user": "u"}}],
		"clusters": [{"name": "k", "cluster": {"server": "https://api"}}],
		"users": [{"name": "u", "user": {"client-certificate": "own.pem", "client-key": "own.pem"}}]}`
	now := time.Now()
	good, expired := kubeletPair(t, "system:node:n1", now.Add(time.Hour)),
		kubeletPair(t, "system:node:n1", now.Add(-time.Hour))
	for _, c := range []struct{ own, rotated, want string }{
		{good, "", "<nil>"},
		{expired, "", "expired on"},
		{expired, good, "<nil>"},
		{good, kubeletPair(t, "system:node:n2", now.Add(time.Hour)), "/rotated is another node's"},
		{strings.Split(good, "-----BEGIN EC")[0], "", "cannot be used"},
	} {
		files := kubeletFilesOf(map[string]string{"/k/conf": kubeconfig, "/k/own.pem": c.own, "/rotated": c.rotated})
		access, err := parseKubeletAccess("/k/conf", files)
		if err == nil {
			_, err = access.config(files, "/rotated", "n1", now)
		}
		if !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
}

func TestAskAsKubelet(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet || r.URL.Path != "/api/v1/nodes/n1" ||
			r.Header.Get("Authorization") != "Bearer good" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	defer server.Close()
	ask := func(host, token string) string {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		config := &rest.Config{Host: host, BearerToken: token}
		config.CAData = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
		return fmt.Sprint(askAsKubelet(ctx, config, "n1", func(ctx context.Context, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", server.Listener.Addr().String())
		}))
	}
	for want, got := range map[string]string{
		"<nil>":          ask(server.URL, "good"),
		"refuses":        ask(server.URL, "bad"),
		"not other.test": ask("https://other.test", "good"),
	} {
		if !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestUnitsThatTheKubeletRequires(t *testing.T) {
	judge := func(state string) check.Findings {
		return kubeletWithFacts(map[string]string{
			"loaded": "LoadState=loaded\n", "dependencies": "Requires a.service LoadState=loaded " + state,
		}).judgeLoading()
	}
	expectKubeletFindings(t, judge("ActiveState=active ConditionTimestampMonotonic=7 Program=missing"))
	expectKubeletFindings(t, judge("ActiveState=inactive ConditionTimestampMonotonic=7"))
	expectKubeletFindings(t, judge("ActiveState=inactive ConditionTimestampMonotonic=0"), "has never been")
	expectKubeletFindings(t, judge("ActiveState=inactive ConditionTimestampMonotonic=7 Program=missing"),
		"binary is missing")
}
