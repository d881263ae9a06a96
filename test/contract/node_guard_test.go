//go:build linux

package contract

import (
	"context"
	"errors"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/guard"
)

var (
	unchangedTree = []string{"old=before"}
	changedTree   = []string{"new/", "new/file=after", "old=after"}
)

// change arms a guard over one file that exists and one that does not, and writes both.
func (n node) change() *guard.Guard {
	n.Helper()
	g := guard.New(n.Host, "test")
	n.put("old", "before")
	n.briefly(func(ctx context.Context) error { return g.Arm(ctx, n.path("old"), n.path("new/file")) })
	n.must(g.Write(n.Context(), n.file("old", "after", 0o600), n.file("new/file", "after", 0o600)))
	return g
}

// expectGuard takes "" for a node on which nothing of cpjoin's is left.
func (n node) expectGuard(want guard.State) {
	n.Helper()
	guards, err := guard.Traces(n.Context(), n.Host)
	n.must(err)
	home, err := n.List(n.Context(), 0, n.home)
	n.must(err)
	if want == "" && len(home) > 0 || want != "" && !maps.Equal(guards, map[string]guard.State{"test": want}) {
		n.Errorf("the node has the guards %v and %d home, want %q", guards, len(home), want)
	}
}

func (n node) expectFired(err error, because string) {
	n.Helper()
	if !errors.Is(err, guard.ErrFired) || !strings.Contains(err.Error(), because) {
		n.Errorf("got %v, want the guard to have fired: %s", err, because)
	}
}

func TestNodeKeepsAConfirmedChange(t *testing.T) {
	onBothNodes(t, func(n node) {
		g := n.change()
		n.expectGuard(guard.Armed)
		n.must(errors.Join(g.Confirm(n.Context()), g.Confirm(n.Context()), g.Restore(n.Context())))
		n.leave()
		n.expectTree(changedTree...)
		n.expectGuard("")
	})
}

func TestNodeRestoresTheFirstBackup(t *testing.T) {
	onBothNodes(t, func(n node) {
		g := n.change()
		n.must(g.Protect(n.Context(), n.path("old")))
		n.must(g.Delete(n.Context(), n.path("old")))
		if original, err := g.Original(n.Context(), n.path("old")); err != nil || string(original) != "before" {
			n.Errorf("the original is %q, %v", original, err)
		}
		n.expectGuard(guard.Armed)
		n.must(errors.Join(g.Restore(n.Context()), g.Restore(n.Context())))
		n.expectTree(unchangedTree...)
		n.expectGuard("")
	})
}

func TestNodePutsItselfBackAndRefusesLateCalls(t *testing.T) {
	onBothNodes(t, func(n node) {
		g, ctx := n.change(), n.Context()
		n.leave()
		n.expectGuard(guard.Fired)
		for _, late := range []error{
			g.Write(ctx, n.file("old", "late", 0o600)), g.Delete(ctx, n.path("old")), g.Hold(ctx), g.Confirm(ctx),
		} {
			n.expectFired(late, "heard nothing from the workstation for 90 s")
		}
		n.expectTree(unchangedTree...)
		n.must(g.Restore(ctx))
		n.expectGuard("")
		n.expectFired(g.Hold(ctx), "no longer exists")
	})
}

func TestNodeLeavesAHeldGuardToTheWorkstation(t *testing.T) {
	onBothNodes(t, func(n node) {
		g := n.change()
		n.must(g.Hold(n.Context()))
		n.leave()
		n.expectGuard(guard.Held)
		n.expectTree(changedTree...)
		n.must(g.Restore(n.Context()))
		n.expectTree(unchangedTree...)
	})
}

func TestNodeDeletesOnlyADirectoryThatWasNew(t *testing.T) {
	onBothNodes(t, func(n node) {
		g := guard.New(n.Host, "test")
		n.put("mounted/theirs", "kept")
		n.must(g.Protect(n.Context(), n.path("mounted/member"), n.path("mounted"), n.path("made/member"),
			n.path("made")))
		n.put("mounted/member/data", "ours")
		n.put("made/member/data", "ours")
		n.leave()
		n.expectGuard(guard.Held)
		n.must(g.Restore(n.Context()))
		n.expectTree("mounted/", "mounted/theirs=kept")
	})
}

func TestNodeGoesBackWhenTheRestartedKubeletExits(t *testing.T) {
	onBothNodes(t, func(n node) {
		g := n.change()
		if started, err := g.RestartKubelet(n.Context()); err != nil || time.Since(started).Abs() > time.Minute {
			n.Fatalf("it started at %s, %v", started, err)
		}
		n.must(g.KubeletStillRuns(n.Context()))
		n.crashKubelet()
		n.leave()
		n.expectFired(g.Confirm(n.Context()), "the kubelet exited after its restart")
		n.expectTree(unchangedTree...)
	})
}

func TestNodeRestartsOnlyAKubeletThatHasReadTheNewFiles(t *testing.T) {
	onBothNodes(t, func(n node) {
		for crashes := range 2 {
			g := guard.New(n.Host, "test")
			n.put("old", "before")
			n.briefly(func(ctx context.Context) error { return g.Arm(ctx, n.path("old")) })
			n.must(g.WriteForKubelet(n.Context(), n.file("old", "after", 0o600)))
			for range crashes {
				n.crashKubelet()
			}
			// A retry must not take the new kubelet for the old one.
			n.must(g.WriteForKubelet(n.Context(), n.file("old", "after", 0o600)))
			before := n.kubeletStarts()
			n.must(g.Restore(n.Context()))
			n.leave()
			n.expectTree(unchangedTree...)
			if restarts := n.kubeletStarts() - before; restarts != crashes {
				n.Errorf("after %d crashes, the restore restarted it %d times", crashes, restarts)
			}
		}
	})
}

// openWindow has a worker's window replace the file "old", which the plan found to hold expected.
func (n node) openWindow(expected string) *guard.Guard {
	n.Helper()
	g := guard.New(n.Host, "test")
	n.put("old", "before")
	n.put("staged", "after")
	n.briefly(func(ctx context.Context) error { return g.Arm(ctx, n.path("old")) })
	if _, err := g.Await(n.Context(), time.Minute); !errors.Is(err, guard.ErrNoJob) {
		n.Errorf("before its start: %v", err)
	}
	job := controlplane.Window{
		Node: n.Node, Limit: time.Minute, Files: map[string]string{n.path("old"): n.path("staged")},
		Expected: map[string][]byte{n.path("old"): []byte(expected)},
	}.Job()
	job.Script = n.rooted(job.Script)
	n.must(g.Start(n.Context(), job))
	return g
}

func TestNodeKeepsTheTimerOverAWorkersWindow(t *testing.T) {
	onBothNodes(t, func(n node) {
		g := n.openWindow("before")
		_, err := g.Await(n.Context(), time.Minute)
		n.must(err)
		n.expectTree("old=after", "staged=after")
		n.expectGuard(guard.Armed)
		n.leave()
		n.expectTree("old=before", "staged=after")
		n.expectGuard(guard.Fired)
	})
}

func TestNodeRefusesAWindowOnFilesThatHaveChanged(t *testing.T) {
	onBothNodes(t, func(n node) {
		g := n.openWindow("something else")
		n.leave()
		_, err := g.Await(n.Context(), time.Minute)
		n.expectFired(err, "has changed since the plan was made")
		n.expectTree("old=before", "staged=after")
	})
}
