//go:build linux

package contract

import (
	"bytes"
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/cpjoin/cpjoin/pkg/guard"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/test/sim"
	"github.com/cpjoin/cpjoin/test/sim/api"
)

// node is a machine that the product's own host and guard packages work on.
type node struct {
	*testing.T
	*host.Host
	// dir is for the test's files, and home is cpjoin's own directory.
	dir, home string
	// leave lets more time pass than a guard waits, with no word from the workstation.
	leave func()
	// crashKubelet ends the kubelet that runs, and systemd starts another.
	crashKubelet  func()
	kubeletStarts func() int
	// rooted moves the paths in a job's script to where the node has them.
	rooted func(string) string
}

// onBothNodes runs a test against the model of a node, and against the real scripts.
func onBothNodes(t *testing.T, test func(node)) {
	t.Run("simulated", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			cluster := sim.New(sim.Topology{ControlPlanes: 1}, 1, nil)
			defer cluster.Close()
			worker := cluster.Node(sim.Worker)
			test(node{
				T: t, Host: openNode(t, cluster.Hosts()), dir: "/etc/test", home: "/var/lib/cpjoin",
				leave:         func() { time.Sleep(guard.Timeout + 5*time.Second) },
				crashKubelet:  worker.RestartKubelet,
				rooted:        strings.Clone,
				kubeletStarts: worker.KubeletStarts,
			})
			if broken := cluster.Violations(); len(broken) > 0 {
				t.Error(broken)
			}
		})
	})
	t.Run("scripts", func(t *testing.T) {
		m := newScriptedMachine(t)
		test(node{
			T: t, Host: openNode(t, m.hosts()), dir: m.root + "/etc", home: m.root + "/home",
			leave: m.runTimers, crashKubelet: func() { m.shell("systemctl restart kubelet") }, rooted: m.paths.Replace,
			kubeletStarts: m.kubeletStarts,
		})
	})
}

func openNode(t *testing.T, pool *host.Pool) *host.Host {
	on, err := pool.Open(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: sim.Worker}},
		"registry.k8s.io/pause:3.10")
	if err != nil {
		t.Fatal(err)
	}
	return on
}

// scriptedMachine runs the scripts here, under a temporary root. Its systemd is a few lines of sh: a transient
// unit runs when the script that asked for it has ended, and a timer when the test lets time pass.
type scriptedMachine struct {
	t     *testing.T
	root  string
	paths *strings.Replacer
}

var machineStubs = map[string]string{
	"sleep": "", "nft": "", "journalctl": "",
	"systemd-run": `while [ "$1" != /bin/sh ]; do shift; done; echo "$*" >>"$ROOT/queue"`,
	"systemctl": `case $* in
		restart*kubelet) rm -rf "$ROOT/proc/"*; mkdir "$ROOT/proc/$$"; : >"$ROOT/proc/$$/exe"; echo >>"$ROOT/starts" ;;
		show*kubelet) ls "$ROOT/proc" ;;
		is-active*) exit 3 ;;
	esac`,
}

func newScriptedMachine(t *testing.T) scriptedMachine {
	m := scriptedMachine{t: t, root: t.TempDir()}
	m.paths = strings.NewReplacer("/var/lib/cpjoin", m.root+"/home", "/etc/systemd/system", m.root+"/units",
		"/var/log/containers", m.root+"/links", `"/proc/$pid`, `"`+m.root+`/proc/$pid`)
	m.shell(`cd "$ROOT" && mkdir bin units proc`)
	for name, text := range machineStubs {
		if err := os.WriteFile(filepath.Join(m.root, "bin", name), []byte("#!/bin/sh\n"+text+"\n"), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	return m
}

func (m scriptedMachine) command(argv ...string) *exec.Cmd {
	cmd := exec.Command("env", argv...)
	cmd.Env = []string{"LC_ALL=C", "ROOT=" + m.root, "PATH=" + m.root + "/bin:" + os.Getenv("PATH")}
	return cmd
}

func (m scriptedMachine) shell(text string) {
	if output, err := m.command("sh", "-c", text).CombinedOutput(); err != nil {
		m.t.Errorf("%s: %v: %s", text, err, output)
	}
}

func (m scriptedMachine) kubeletStarts() int {
	lines, _ := os.ReadFile(m.root + "/starts") // there is none before the first
	return len(lines)
}

func (m scriptedMachine) runTimers() {
	m.shell(
		`for unit in "$ROOT"/units/*.service; do [ ! -e "$unit" ] || $(sed -n s/^ExecStart=//p "$unit") || exit; done`)
}

func (m scriptedMachine) hosts() *host.Pool {
	server := api.New(sim.Version)
	server.Observe(func(old, now runtime.Object) {
		if pod, isPod := now.(*corev1.Pod); isPod && old == nil {
			api.Edit(server, pod.Namespace, pod.Name, func(pod *corev1.Pod) {
				pod.Status.StartTime = new(metav1.Now())
				pod.Status.ContainerStatuses = []corev1.ContainerStatus{
					{Name: "helper", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}},
				}
			})
		}
	})
	return host.NewPool(server.Client(nil), server.Config(nil), host.Options{
		Namespace: "kube-system", Lifetime: time.Hour, Exec: m.exec,
	})
}

// exec greets in launch.sh's place, since it must have the script to move its paths below the root.
func (m scriptedMachine) exec(
	_ context.Context, _, _ string, argv []string, stdin io.Reader, stdout, stderr io.Writer,
) error {
	const sizeArgument = 7
	_, _ = io.WriteString(stdout, "+")
	input, _ := io.ReadAll(stdin)
	size, _ := strconv.Atoi(argv[sizeArgument])
	text := m.paths.Replace(string(input[:size]))
	argv[sizeArgument] = strconv.Itoa(len(text))
	cmd := m.command(argv...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(text+string(input[size:])), stderr
	output, err := cmd.Output()
	m.shell(`[ ! -e "$ROOT/queue" ] || { units=$(cat "$ROOT/queue"); rm "$ROOT/queue"; sh -c "$units"; }`)
	_, _ = stdout.Write(bytes.TrimPrefix(output, []byte("+")))
	return err
}
