package sim

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/kubernetes"

	"github.com/cpjoin/cpjoin/pkg/certs"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/release"
	"github.com/cpjoin/cpjoin/pkg/status"
	"github.com/cpjoin/cpjoin/pkg/upgrade"
)

// files lists every file of every node, with its content.
func (c *Cluster) files() (all []string) {
	c.Do(func() {
		for _, n := range c.Nodes {
			for _, name := range n.below("/") {
				all = append(all, fmt.Sprintf("%s:%s %q", n.Name, name, n.read(name)))
			}
		}
	})
	return slices.Sorted(slices.Values(all))
}

// look runs what only looks at three members, and fails if that has changed a file, written to the API or left a pod.
func look(t *testing.T, at func(context.Context, *Run, *operation.Session) error) {
	synctest.Test(t, func(t *testing.T) {
		c := New(Topology{ControlPlanes: 3}, 1, nil)
		defer c.Close()
		c.Do(c.addWorkloads)
		before := c.files()
		if len(before) == 0 {
			t.Fatal("the nodes have no files")
		}
		var run *Run
		c.Do(func() {
			run = c.start("admin", Command{ReadOnly: true,
				Propose: func(ctx context.Context, session *operation.Session) (*operation.Proposal, error) {
					return &operation.Proposal{}, at(ctx, run, session)
				},
			})
		})
		if err := run.Wait(); err != nil {
			t.Error(err)
		}
		c.expectUntouched(t, before)
	})
}

// expectUntouched fails if a run has changed a file, left anything, or written to the API other than for its helper
// pods and for those resources.
func (c *Cluster) expectUntouched(t *testing.T, files []string, written ...string) {
	t.Helper()
	time.Sleep(settleTime)
	if !slices.Equal(files, c.files()) {
		t.Error("the nodes' files have changed")
	}
	c.Do(func() {
		if left := c.leftovers(); len(left)+len(c.violations) > 0 {
			t.Errorf("left %q, and broke %v", left, c.violations)
		}
		for _, call := range c.calls {
			words := strings.Fields(call.Name)
			if words[0] == "api" && !slices.Contains([]string{"get", "list", "watch"}, words[1]) &&
				!slices.Contains(written, words[2]) &&
				!strings.Contains(call.Name, "pods cpjoin-") && !strings.Contains(call.Name, "selfsubject") {
				t.Errorf("it made the call %s", call)
			}
		}
	})
}

func TestACheckOfTheCertificatesOnlyLooks(t *testing.T) {
	// They were issued half a year ago, for a year.
	for notice, blocks := range map[time.Duration]int{year / 12: 0, year * 3 / 4: 3} {
		look(t, func(ctx context.Context, _ *Run, session *operation.Session) error {
			proposal, err := certs.Check(ctx, session, certs.Options{}, notice)
			if err != nil {
				return err
			}
			defer proposal.Close()
			return expect(proposal.Findings.Blocking() == blocks && len(proposal.Summary) == 4,
				"with a notice of %s, %d findings block: %v", notice, blocks, proposal.Findings)
		})
	}
}

func TestADiffOfAnUpgradeOnlyLooks(t *testing.T) {
	options := upgrade.Options{
		Version: nextVersion, Source: release.Source{Dir: writeRelease(t.TempDir())}, Parallel: 5, ReadOnly: true,
	}
	look(t, func(ctx context.Context, _ *Run, session *operation.Session) error {
		proposal, diffs, err := upgrade.Diff(ctx, session, options)
		if err != nil {
			return err
		}
		defer proposal.Close()
		shown := slices.ContainsFunc(diffs.Diffs, func(file upgrade.FileDiff) bool {
			return file.Node == "n3" && strings.Contains(file.Diff, "+    image: registry.k8s.io/kube-apiserver:"+nextVersion)
		})
		return expect(shown, "n3's new API server is among %v", diffs.Diffs)
	})
}

func TestADeepStatusOnlyLooks(t *testing.T) {
	look(t, func(ctx context.Context, r *Run, session *operation.Session) error {
		config := r.Config()
		// The workstation has no route to the nodes themselves, and no test may dial them.
		config.Proxy = func(*http.Request) (*url.URL, error) { return nil, errors.New("no route") }
		report, err := status.Observe(ctx, kubernetes.NewForConfigOrDie(r.Config()), config,
			status.Options{Helpers: session.Hosts})
		if err != nil {
			return err
		}
		voters := slices.DeleteFunc(report.Nodes, func(n status.Node) bool {
			return n.Etcd == nil || !n.Etcd.Healthy || n.KubeadmVersion != Version || n.NearestExpiry == nil
		})
		return expect(len(voters) == 3 && report.Tolerance.Failures == 1 && !report.Tolerance.Estimated,
			"all three nodes were entered, and one may fail: %+v, %+v", report, report.Tolerance)
	})
}
