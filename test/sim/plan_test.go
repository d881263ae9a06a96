package sim

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/screen"
	"github.com/cpjoin/cpjoin/pkg/upgrade"
	"github.com/cpjoin/cpjoin/test/golden"
	"github.com/cpjoin/cpjoin/test/sim/api"

	corev1 "k8s.io/api/core/v1"
)

// upgradePlan returns an upgrade's plan as a terminal of 80 by 24 shows it, and as --verbose does in a pipe.
func upgradePlan(t *testing.T, controlPlanes, workers int) (short, verbose string, steps int) {
	options := upgradeOptions(t.TempDir(), 5, 1)
	options.MaxUnavailable, options.ReadOnly = intstr.FromString("10%"), true
	options.SnapshotPath = "/home/admin/.kube/cpjoin/snapshots/etcd.db"
	synctest.Test(t, func(t *testing.T) {
		c := New(Topology{ControlPlanes: controlPlanes}, 1, nil)
		defer c.Close()
		if c.GrowTo(workers, zones...); workers == 0 {
			c.Do(func() { api.Delete[*corev1.Node](c.API, "", "w1") })
		}
		show := func(ctx context.Context, session *operation.Session) (*operation.Proposal, error) {
			proposal, err := upgrade.Propose(ctx, session, options)
			if err != nil {
				return nil, err
			}
			render := func(to screen.Screen, verbose bool) string {
				var text strings.Builder
				to.Out = &text
				to.Plan(screen.Review{Proposal: proposal, Cluster: "https://" + Endpoint + ", context prod", Verbose: verbose}, to)
				return text.String()
			}
			short, verbose = render(screen.Screen{Width: 80, Height: 24}, false), render(screen.Screen{}, true)
			steps, proposal.Plan = len(proposal.Plan.Steps()), nil
			return proposal, nil
		}
		if err := c.Start("admin", Command{ReadOnly: true, Propose: show}).Wait(); err != nil {
			t.Error(err)
		}
	})
	return short, verbose, steps
}

func TestGoldenPlans(t *testing.T) {
	for _, size := range []struct{ controlPlanes, workers int }{{1, 0}, {3, 0}, {3, 497}} {
		name := fmt.Sprint(size.controlPlanes + size.workers)
		t.Run(name, func(t *testing.T) {
			short, verbose, steps := upgradePlan(t, size.controlPlanes, size.workers)
			golden.Expect(t, "testdata/plan-"+name+".txt", short)
			// The prompt takes the last line.
			if lines := strings.Count(strings.TrimLeft(short, "\n"), "\n"); lines > 23 {
				t.Errorf("the plan has %d lines, and does not fit the screen", lines)
			}
			if last := fmt.Sprintf("%d. ", steps); steps == 0 || !strings.Contains(verbose, last) {
				t.Errorf("--verbose does not list all %d steps:\n%s", steps, verbose)
			}
		})
	}
}

func TestAPlanForWorkersAloneSaysWhatIsPermanent(t *testing.T) {
	withFleet(t, 1, nil, func(f *fleet) {
		first := upgradeOptions(f.dir, 1, 1)
		first.ControlPlaneOnly = true
		if err := f.run(upgradeCommand(upgrade.Propose, first), "", nil); err != nil {
			f.Fatal(err)
		}
		var text strings.Builder
		show := func(ctx context.Context, s *operation.Session, o upgrade.Options) (*operation.Proposal, error) {
			proposal, err := upgrade.Propose(ctx, s, o)
			if to := (screen.Screen{Out: &text}); err == nil {
				to.Plan(screen.Review{Proposal: proposal}, to)
			}
			return proposal, err
		}
		f.expectDone(f.run(upgradeCommand(show, upgradeOptions(f.dir, 1, 1)), "", nil))
		if !strings.Contains(text.String(), "cannot go back to v1.33") {
			f.Errorf("the plan is:\n%s", &text)
		}
	})
}
