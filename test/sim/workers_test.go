package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/release"
	"github.com/cpjoin/cpjoin/pkg/upgrade"
)

func init() { verbs["upgrade-workers"] = upgradeOfWorkers }

// upgradeOfWorkers has a model and its followers, two at a time. What it adds does not depend on the control plane.
func upgradeOfWorkers(topology Topology) Scenario {
	if topology != (Topology{ControlPlanes: 1}) {
		return Scenario{}
	}
	s := minorUpgrade(topology)
	s.Prepare = func(c *Cluster) {
		c.GrowTo(3)
		c.Do(c.addWorkloads)
	}
	s.Command = func(dir string) Command {
		return command(upgrade.Propose, func(string) upgrade.Options { return upgradeOptions(dir, 1, 2) })(dir)
	}
	return s
}

func upgradeOptions(dir string, parallel, unavailable int) upgrade.Options {
	return upgrade.Options{
		Version: nextVersion, Source: release.Source{Dir: writeRelease(dir + "/release")},
		Parallel: parallel, MaxUnavailable: intstr.FromInt(unavailable),
		SnapshotPath: fmt.Sprint(dir, "/", time.Now().UnixNano(), ".db"),
	}
}

type upgradeVerb = func(context.Context, *operation.Session, upgrade.Options) (*operation.Proposal, error)

func upgradeCommand(verb upgradeVerb, options upgrade.Options) Command {
	return Command{
		IgnoreChecks: []string{string(check.EtcdTwoMembers)}, ReadOnly: options.ReadOnly, Timeout: 6 * time.Hour,
		Propose: func(ctx context.Context, session *operation.Session) (*operation.Proposal, error) {
			proposal, err := verb(ctx, session, options)
			if err == nil && options.ReadOnly {
				proposal.Plan = nil
			}
			return proposal, err
		},
	}
}

// fleet is a cluster with many workers, and an account of what an upgrade does to them.
type fleet struct {
	*Cluster
	*testing.T
	dir string
	// out has the workers that are cordoned, each with its zone, and outages what it held after each cordon.
	out                  map[string]string
	outages              [][]string
	helpers, mostHelpers int
}

func withFleet(t *testing.T, workers int, zones []string, test func(*fleet)) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		f := &fleet{Cluster: New(Topology{ControlPlanes: 1}, 1, nil), T: t, dir: dir, out: map[string]string{}}
		defer f.Close()
		f.GrowTo(workers, zones...)
		f.Do(f.addWorkloads)
		f.API.Observe(f.note)
		test(f)
		if broken := f.Violations(); len(broken) > 0 {
			t.Errorf("broke %v", broken)
		}
	})
}

func (f *fleet) note(old, now runtime.Object) {
	isHelper := func(object runtime.Object) bool {
		pod, isPod := object.(*corev1.Pod)
		return isPod && pod.Labels[host.RunLabel] != "" && pod.Spec.HostPID
	}
	node, isNode := now.(*corev1.Node)
	switch {
	case old == nil && isHelper(now):
		f.helpers++
		f.mostHelpers = max(f.mostHelpers, f.helpers)
	case now == nil && isHelper(old):
		f.helpers--
	case !isNode || !f.Node(node.Name).beganAsWorker():
	case !node.Spec.Unschedulable:
		delete(f.out, node.Name)
	default:
		f.out[node.Name] = node.Labels[corev1.LabelTopologyZone]
		f.outages = append(f.outages, sortedKeys(f.out))
	}
}

// run calls at once, as the first line of progress with those words begins.
func (f *fleet) run(command Command, words string, at func()) error {
	once := sync.OnceFunc(func() { f.Do(at) })
	command.OnStep = func(description string) func() {
		if at != nil && strings.Contains(description, words) {
			once()
		}
		return func() {}
	}
	err := f.Start("admin", command).Wait()
	time.Sleep(settleTime)
	return err
}

func (f *fleet) apply(parallel, unavailable int) Command {
	return upgradeCommand(upgrade.Propose, upgradeOptions(f.dir, parallel, unavailable))
}

func (f *fleet) expectDone(err error) {
	f.Helper()
	f.Do(func() {
		err = errors.Join(err, minorUpgrade(f.topology).Achieved(f.Cluster),
			expect(len(f.leftovers()) == 0, "nothing is left, but there is %q", f.leftovers()))
	})
	if err != nil {
		f.Error(err)
	}
}

// countCalls needs the mutex.
func (c *Cluster) countCalls(from int, words ...string) (count int) {
	for _, call := range c.calls[from:] {
		if !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(call.Name, word) }) {
			count++
		}
	}
	return count
}

const firstWindow = "n1: restart "

func TestTheControlPlaneWaitsForOneWorkerOfAKind(t *testing.T) {
	withFleet(t, 70, nil, func(f *fleet) {
		f.Do(func() { f.Node("w7").write(kubeadm.KubeletFlags, []byte(`KUBELET_KUBEADM_ARGS="--v=3"`), 0o644) })
		f.Node("w7").RestartKubelet()
		time.Sleep(settleTime)
		f.expectDone(f.run(f.apply(2, 10), firstWindow, func() {
			for _, n := range f.workers() {
				sent, entered := f.countCalls(0, "exec "+n.Name+" upload"), f.countCalls(0, "exec "+n.Name+" ")
				if model := n.Name == "w1" || n.Name == "w7"; entered == 0 || sent > 0 != model {
					t.Errorf("before the first window, %s had %d scripts and %d uploads", n.Name, entered, sent)
				}
			}
			if f.helpers != 3 {
				t.Errorf("%d helper pods run during the first window", f.helpers)
			}
		}))
		if f.mostHelpers > 65 {
			t.Errorf("%d helper pods ran at once", f.mostHelpers)
		}
	})
}

func TestEveryWorkerIsCheckedBeforeConsent(t *testing.T) {
	for want, spoil := range map[string]func(*Node){
		"[hand-edits] w4": func(n *Node) {
			n.write(kubeadm.KubeletConfig, []byte(kubeletConfiguration+"maxPods: 77\n"), 0o644)
		},
		"[kubelet-start] w4": func(n *Node) { n.remove("/var/lib/kubelet/pki/kubelet-client-current.pem") },
	} {
		withFleet(t, 4, nil, func(f *fleet) {
			f.Do(func() { spoil(f.Node("w4")) })
			if err := f.run(f.apply(1, 1), "", nil); !errors.Is(err, ErrBlocked) || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %s", err, want)
			}
		})
	}
}

func TestTheCheckEndsWhenNoWorkerCanBeEntered(t *testing.T) {
	withFleet(t, 100, nil, func(f *fleet) {
		err := f.run(f.apply(1, 1), "check the 100 workers", func() { f.crashingImage = "registry.k8s.io/pause:3.10" })
		f.Do(func() {
			if tried := f.countCalls(0, "create pods cpjoin-helper-w"); !errors.Is(err, ErrBlocked) || tried > 84 {
				t.Errorf("it tried %d workers, and ended with %.200v", tried, err)
			}
		})
	})
}

func TestAWorkerThatIsNotAsPlannedIsHeldBack(t *testing.T) {
	const certificate = "/var/lib/kubelet/pki/kubelet-client-current.pem"
	for want, spoil := range map[string]func(*Node){
		"has changed since the plan was made": func(n *Node) {
			n.write(kubeadm.KubeletConfig, []byte(kubeletConfiguration+"maxPods: 77\n"), 0o644)
		},
		"[kubelet-start]":       func(n *Node) { n.remove(certificate) },
		"which stood for it in": func(n *Node) { n.resolvConf = "/run/systemd/resolve/resolv.conf" },
	} {
		withFleet(t, 4, nil, func(f *fleet) {
			n := f.Node("w2")
			config, key, starts := n.Read(kubeadm.KubeletConfig), n.Read(certificate), n.KubeletStarts()
			err := f.run(f.apply(1, 1), firstWindow, func() { spoil(n) })
			if err == nil || !strings.Contains(err.Error(), "w2: fetch and try") || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %s", err, want)
			}
			if n.KubeletStarts() != starts || slices.Contains(slices.Concat(f.outages...), "w2") {
				t.Errorf("%s: w2 was restarted or cordoned", want)
			}
			f.Do(func() {
				if err := errors.Join(f.Node("w3").upgraded(), f.Node("w4").upgraded()); err != nil ||
					len(f.leftovers()) > 0 {
					t.Errorf("%s: %v, and left %q", want, err, f.leftovers())
				}
			})
			n.Write(kubeadm.KubeletConfig, config)
			n.Write(certificate, key)
			f.expectDone(f.run(f.apply(1, 1), "", nil))
		})
	}
}

func TestWorkersThatAreOutShareAZone(t *testing.T) {
	withFleet(t, 9, []string{"a", "b", "c"}, func(f *fleet) {
		f.expectDone(f.run(f.apply(2, 2), "", nil))
		zone := func(name string) string { return f.Node(name).object().Labels[corev1.LabelTopologyZone] }
		most := 0
		for _, out := range f.outages {
			most = max(most, len(out))
			if zone(out[0]) != zone(out[len(out)-1]) {
				t.Errorf("%s were out at once", out)
			}
		}
		if most != 2 {
			t.Errorf("up to %d were out at once", most)
		}
	})
}

// The second slot would otherwise go to w2, which could only wait, cordoned, for w1's pod to come back.
func TestASlowDrainHoldsUpOnlyItsOwnBudget(t *testing.T) {
	withFleet(t, 8, nil, func(f *fleet) {
		f.Do(func() {
			f.addApp("database", 1, f.workers()[:3]...)
			f.Node("w1").stopTime = 8 * time.Minute
		})
		f.expectDone(f.run(f.apply(1, 2), "w1: restart ", func() {
			for _, n := range f.workers()[3:] {
				if err := n.upgraded(); err != nil {
					t.Errorf("when w1's drain ended: %v", err)
				}
			}
		}))
		if slices.ContainsFunc(f.outages[:6], func(out []string) bool { return slices.Contains(out, "w2") }) {
			t.Errorf("w2 was cordoned during w1's drain: %s", fmt.Sprint(f.outages))
		}
	})
}
