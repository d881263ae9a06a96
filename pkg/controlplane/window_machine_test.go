//go:build linux

package controlplane

import (
	"context"
	_ "embed"
	"errors"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

//go:embed testdata/machine.sh
var machineScript string

// underRoot moves a script's paths into the working directory. /proc keeps its depth, by which the script cuts it.
var underRoot = strings.NewReplacer("/proc/", "./proc/", "/var/log/", "./var/log/", "/etc/", "./etc/",
	"/sys/", "./sys/")

// machine runs a window's real script and input on the node of testdata/machine.sh. It signals no real process.
type machine struct {
	*testing.T
	root   string
	window Window
	// backups is what a guard would put back.
	backups map[string]string
}

var stockCommands = map[string]string{
	kubeadm.Etcd:              "etcd --minor=5 --listen-metrics-urls=http://127.0.0.1:2381",
	kubeadm.APIServer:         "kube-apiserver",
	kubeadm.ControllerManager: "kube-controller-manager",
	kubeadm.Scheduler:         "kube-scheduler",
}

// newMachine is a control-plane node named n1, on which everything runs.
func newMachine(t *testing.T) *machine {
	t.Parallel()
	m := &machine{T: t, root: t.TempDir(), backups: map[string]string{}, window: Window{
		Node: "n1", Limit: 15 * time.Second, Endpoint: netip.MustParseAddrPort("192.0.2.1:6443"),
		Files: map[string]string{}, Before: staticpod.Manifests{}, After: staticpod.Manifests{},
	}}
	for name, text := range map[string]string{
		"proc/uptime": "100.00 0", "proc/1/cgroup": "0::/init.scope", "last-pid": "1000", "etcd-minor": "5",
		"bin/kubelet": "old",
		"pids/.keep":  "", "logs/.keep": "", "var/log/containers/.keep": "",
	} {
		m.write(name, text)
	}
	for component, command := range stockCommands {
		m.write(kubeadm.ManifestPath(component), command)
		m.window.Before[component], m.window.After[component] = podThatRuns(command), podThatRuns(command)
	}
	address := m.window.Endpoint.Addr()
	m.window.Steering = NewSteering(cluster.Machine{Addresses: map[netip.Addr]string{address: "eth0"}},
		m.window.Before[kubeadm.APIServer], m.window.Endpoint, nil, "kubectl")
	m.prepare("systemctl start kubelet")
	return m
}

func podThatRuns(command string) *corev1.Pod {
	words := strings.Fields(command)
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: words[0], Namespace: metav1.NamespaceSystem},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: words[0], Command: words}}},
	}
}

func (m *machine) write(name, line string) {
	m.Helper()
	name = filepath.Join(m.root, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o700),
		os.WriteFile(name, []byte(line+"\n"), 0o600)); err != nil {
		m.Fatal(err)
	}
}

// read gives "" for a missing file.
func (m *machine) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(m.root, name))
	return strings.TrimSpace(string(text))
}

func (m *machine) shell(script string, args ...string) (output string, succeeded bool) {
	ctx, cancel := context.WithTimeout(m.Context(), 2*time.Minute)
	defer cancel()
	command := exec.CommandContext(ctx, "sh", append([]string{"-c", machineScript + script, "job"}, args...)...)
	command.Dir = m.root
	printed, err := command.CombinedOutput()
	return string(printed), err == nil
}

// prepare runs commands, lets the kubelet act on them, and forgets the events.
func (m *machine) prepare(commands string) {
	m.Helper()
	if output, succeeded := m.shell("set -e\n" + commands + "\nsleep 1\n: >events"); !succeeded {
		m.Fatal(output)
	}
}

// stage has the window replace a file.
func (m *machine) stage(destination, line string) {
	source := "guard/staged-" + filepath.Base(destination)
	m.write(source, line)
	m.window.Files[destination], m.backups[destination] = source, m.read(destination)
}

// restart has the window restart a component, with more flags. etcd's --minor must come first.
func (m *machine) restart(component, flags string) {
	command := strings.TrimSpace(stockCommands[component] + " " + flags)
	if strings.HasPrefix(flags, "--minor") {
		command = strings.Replace(stockCommands[component], "--minor=5", flags, 1)
	}
	m.stage(kubeadm.ManifestPath(component), command)
	m.window.Stop, m.window.After[component] = append(m.window.Stop, component), podThatRuns(command)
}

func (m *machine) job(verb string) (output string, succeeded bool) {
	job := m.window.Job()
	m.write("guard/job.in", underRoot.Replace(strings.Join(job.Input, "\n")))
	return m.shell(underRoot.Replace(job.Script), verb, "guard")
}

func (m *machine) succeeds(verb string) string {
	m.Helper()
	output, succeeded := m.job(verb)
	if !succeeded {
		m.Fatalf("%s failed: %s\nafter:\n%s", verb, output, m.read("events"))
	}
	return output
}

func (m *machine) fails(with ...string) {
	m.Helper()
	output, succeeded := m.job("apply")
	for _, words := range with {
		if succeeded || !strings.Contains(output, words) {
			m.Fatalf("it should fail with %q, but succeeded: %t, with %q\nafter:\n%s",
				words, succeeded, output, m.read("events"))
		}
	}
}

// restore is that of guard.sh. It forgets the events before it.
func (m *machine) restore() {
	m.Helper()
	m.write("events", "")
	m.succeeds("undo")
	for name, line := range m.backups {
		m.write(name, line)
	}
	m.shell("[ ! -e guard/kubelet ] || systemctl restart kubelet")
	m.succeeds("undone")
	m.shell("sleep 1")
}

// did compares the events, less containers' starts and repeats.
func (m *machine) did(want ...string) {
	m.Helper()
	got := slices.DeleteFunc(strings.Split(m.read("events"), "\n"), func(event string) bool {
		return event == "" || strings.HasPrefix(event, "start ") && event != "start kubelet" && event != "start steering"
	})
	got = slices.Compact(got)
	if !slices.Equal(got, want) {
		m.Errorf("it did\n%q, want\n%q", got, want)
	}
}

func (m *machine) runs(component, flag string) {
	m.Helper()
	if words := m.read("proc/" + m.read("pids/"+component) + "/words"); words == "" || !strings.Contains(words, flag) {
		m.Errorf("%s runs as %q, want it with %q", component, words, flag)
	}
}

// isAsBefore also sees that no temporary file is left among the manifests.
func (m *machine) isAsBefore() {
	m.Helper()
	for component, command := range stockCommands {
		if got := m.read("proc/" + m.read("pids/"+component) + "/words"); got != command {
			m.Errorf("%s runs as %q", component, got)
		}
	}
	if files, _ := os.ReadDir(filepath.Join(m.root, kubeadm.ManifestsDir)); len(files) != len(stockCommands) {
		m.Errorf("the manifests are %v", files)
	}
}
