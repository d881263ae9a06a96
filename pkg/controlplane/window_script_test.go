//go:build linux

package controlplane

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

var (
	etcdManifest      = kubeadm.ManifestPath(kubeadm.Etcd)
	schedulerManifest = kubeadm.ManifestPath(kubeadm.Scheduler)
)

func TestAWindowStopsClientsBeforeServersAndOnlyThenSwaps(t *testing.T) {
	m := newMachine(t)
	for component := range stockCommands {
		m.restart(component, "--new")
	}
	output := m.succeeds("apply")
	m.did("stop kubelet", "TERM kube-controller-manager", "TERM kube-scheduler",
		"start steering", "TERM kube-apiserver", "TERM etcd", "swap", "restart kubelet", "await steering")
	for component := range stockCommands {
		m.runs(component, "--new")
	}
	if stopped, ready := WindowTimes(output); stopped.IsZero() || ready.Before(stopped) {
		t.Errorf("it printed %q", output)
	}
	if rules := m.read("rules"); !strings.Contains(rules, "reject with tcp reset") {
		t.Errorf("it would not refuse connections: %s", rules)
	}
}

func TestAWindowStopsOnlyTheStaticPodsThatItNames(t *testing.T) {
	m := newMachine(t)
	// A workload runs a program of the same name, and the real one's link has been cleaned away.
	m.prepare(
		`real=$(cat pids/kube-scheduler); spawn workload kube-scheduler --tenant; mv pids/kube-scheduler pids/tenant
		echo "$real" >pids/kube-scheduler; rm var/log/containers/kube-scheduler-*`)
	m.window.Running = Running{"kube-scheduler-n1_kube-system": {UIDs: []types.UID{"pod-kube-scheduler"}}}
	m.restart(kubeadm.Scheduler, "--new")
	m.succeeds("apply")
	m.did("stop kubelet", "TERM kube-scheduler", "swap", "restart kubelet")
	m.runs("tenant", "--tenant")
}

func TestAWindowKeepsAFilesModeAndItsLink(t *testing.T) {
	m := newMachine(t)
	m.prepare("echo old >bin/real; chmod 751 bin/real; ln -s real bin/kubeadm")
	m.stage("bin/kubeadm", "new")
	m.succeeds("apply")
	if info, err := os.Lstat(filepath.Join(m.root, "bin/real")); err != nil || info.Mode() != 0o751 ||
		m.read("bin/real") != "new" {
		t.Errorf("the file holds %q, and is %v, %v", m.read("bin/real"), info, err)
	}
}

func TestAWindowKillsWhatIgnoresItsSignal(t *testing.T) {
	m := newMachine(t)
	m.write(schedulerManifest, "kube-scheduler --deaf")
	m.prepare("")
	m.restart(kubeadm.Scheduler, "--new")
	m.succeeds("apply")
	m.did("stop kubelet", "TERM kube-scheduler", "KILL kube-scheduler", "swap", "restart kubelet")
}

func TestAWindowRestartsReadersOnceTheAPIServerIsBack(t *testing.T) {
	m := newMachine(t)
	m.write(kubeadm.ManifestPath("kube-vip"), "kube-vip")
	m.prepare("")
	m.window.Readers, m.window.Running = []*corev1.Pod{podThatRuns("kube-vip")}, Running{
		"kube-vip-n1_kube-system": {Containers: 1},
	}
	m.restart(kubeadm.APIServer, "--new")
	m.succeeds("apply")
	m.did("stop kubelet", "start steering", "TERM kube-apiserver", "swap",
		"restart kubelet", "TERM kube-vip", "restart kubelet", "await steering")
	m.runs("kube-vip", "")
}

func TestAWindowCanLeaveTheRestartToTheKubelet(t *testing.T) {
	m := newMachine(t)
	m.restart(kubeadm.Scheduler, "--new")
	m.window.KeepKubelet = true
	m.succeeds("apply")
	m.did("swap", "the kubelet stops kube-scheduler")
}

func TestAWindowStopsNothingIf(t *testing.T) {
	for complaint, spoil := range map[string]func(*machine){
		"has changed since the plan was made": func(m *machine) {
			m.window.Expected = map[string][]byte{etcdManifest: []byte("other")}
		},
		"no process in it has that name": func(m *machine) {
			m.write("proc/"+m.read("pids/etcd")+"/comm", "wrapper")
		},
		"guard/lost": func(m *machine) { m.window.Files["bin/kubeadm"] = "guard/lost" },
	} {
		t.Run(complaint, func(t *testing.T) {
			m := newMachine(t)
			m.restart(kubeadm.Etcd, "--new")
			spoil(m)
			m.fails(complaint)
			m.did()
			m.restore()
			m.did()
			m.isAsBefore()
		})
	}
}

func TestAWindowFailsAndIsUndoneIf(t *testing.T) {
	for name, c := range map[string]struct {
		spoil func(*machine)
		says  []string
	}{
		"a component keeps exiting": {
			func(m *machine) { m.restart(kubeadm.Scheduler, "--exits") },
			[]string{"kube-scheduler keeps exiting", "the last words of kube-scheduler"},
		},
		"a component is never healthy": {
			func(m *machine) { m.restart(kubeadm.APIServer, "--sick") },
			[]string{"kube-apiserver was not healthy after 15 s"},
		},
		"the kubelet exits": {
			func(m *machine) { m.restart(kubeadm.Scheduler, "--new"); m.stage("bin/kubelet", "exits") },
			[]string{"kubelet exited after its restart", "the last words of the kubelet"},
		},
		"a worker's kubelet exits": {
			func(m *machine) { m.window.Before, m.window.After = nil, nil; m.stage("bin/kubelet", "exits") },
			[]string{"kubelet exited after its restart"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			c.spoil(m)
			m.fails(c.says...)
			m.restore()
			m.isAsBefore()
		})
	}
}

func TestAWindowIsNotFooledByAnotherManifestOfTheSamePod(t *testing.T) {
	m := newMachine(t)
	m.write(kubeadm.ManifestsDir+"/backup.yaml", stockCommands[kubeadm.Scheduler])
	m.restart(kubeadm.Scheduler, "--new")
	m.fails("kube-scheduler runs with other flags than were planned")
}

func TestAnUndoStopsTheNewProcessesInTheSameOrder(t *testing.T) {
	m := newMachine(t)
	m.restart(kubeadm.Etcd, "--new")
	m.restart(kubeadm.APIServer, "--new")
	m.prepare("sleep 10")
	m.succeeds("apply")
	m.restore()
	m.did("stop kubelet", "TERM kube-controller-manager", "TERM kube-scheduler", "start steering",
		"TERM kube-apiserver",
		"TERM etcd", "restart kubelet")
	m.isAsBefore()
}

// raiseEtcd makes the node the last member to reach a new minor. The guard has no backup of that manifest.
func (m *machine) raiseEtcd(flags string) {
	m.restart(kubeadm.Etcd, "--minor=6 "+flags)
	m.window.RaisesEtcd = true
	delete(m.backups, etcdManifest)
}

func TestTheLastEtcdMember(t *testing.T) {
	t.Run("goes back if it never came up", func(t *testing.T) {
		m := newMachine(t)
		m.raiseEtcd("--exits")
		m.fails("etcd keeps exiting")
		m.restore()
		m.isAsBefore()
	})
	t.Run("stays once it has come up, while the rest goes back", func(t *testing.T) {
		m := newMachine(t)
		m.raiseEtcd("")
		m.restart(kubeadm.Scheduler, "--exits")
		m.fails("kube-scheduler keeps exiting")
		m.restore()
		if events := m.read("events"); strings.Contains(events, "--minor=5") {
			t.Errorf("the old etcd was started:\n%s", events)
		}
		m.runs(kubeadm.Etcd, "--minor=6")
		m.runs(kubeadm.Scheduler, "")
	})
	t.Run("goes forward again if it raised the version unseen", func(t *testing.T) {
		m := newMachine(t)
		m.raiseEtcd("--sick")
		m.fails("etcd was not healthy")
		m.restore()
		m.did("stop kubelet", "TERM etcd", "swap", "restart kubelet", "stop kubelet", "swap",
			"start kubelet")
		m.runs(kubeadm.Etcd, "--minor=6")
		// As after a power cut in the middle of the restore.
		m.restore()
		m.did("stop kubelet", "TERM etcd", "restart kubelet")
		m.runs(kubeadm.Etcd, "--minor=6")
	})
}

func TestEtcdIsKilledOnlyOnceItHasClosedItsData(t *testing.T) {
	m := newMachine(t)
	m.write(kubeadm.ManifestPath(kubeadm.Etcd), "etcd --closes=8")
	m.prepare("")
	m.restart(kubeadm.Etcd, "--new")
	m.succeeds("apply")
	m.did("stop kubelet", "TERM etcd", "the database is closed", "KILL etcd", "swap", "restart kubelet")
	if uptime := m.uptime(); uptime >= 130 {
		t.Errorf("it began at 100 s, and waited until %.0f s", uptime)
	}
}

func TestAWindowGivesEachComponentItsOwnTime(t *testing.T) {
	m := newMachine(t)
	m.restart(kubeadm.Etcd, "--takes=12")
	m.restart(kubeadm.APIServer, "--takes=24")
	m.succeeds("apply")
}

func TestAnAPIServerIsNotBlamedForASlowEtcd(t *testing.T) {
	m := newMachine(t)
	m.window.Limit = 30 * time.Second
	m.restart(kubeadm.Etcd, "--takes=25")
	m.restart(kubeadm.APIServer, "--needs-etcd")
	m.succeeds("apply")
	m.runs(kubeadm.APIServer, "--needs-etcd")
}
