package sim

import (
	"context"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/cpjoin/cpjoin/pkg/operation"
)

// Before the prompt, a verb may only hold the lock, run helper pods, and stage files that it takes away again.
func TestNothingChangesUnlessTheUserConsents(t *testing.T) {
	staged := func(file string) bool { return strings.Contains(file, ":"+homeDir) }
	for _, s := range scenarios() {
		if s.Topology != (Topology{ControlPlanes: 3}) && !strings.HasPrefix(s.Name, "node-new") {
			continue
		}
		t.Run(s.Name, func(t *testing.T) {
			declined := s.Command(t.TempDir())
			synctest.Test(t, func(t *testing.T) {
				c := New(s.Topology, 1, nil)
				defer c.Close()
				if s.Prepare != nil {
					s.Prepare(c)
				}
				before, propose := c.files(), declined.Propose
				declined.Propose = func(ctx context.Context, session *operation.Session) (*operation.Proposal, error) {
					proposal, err := propose(ctx, session)
					if err != nil {
						return nil, err
					}
					if len(proposal.Plan.Steps()) == 0 || !slices.Equal(before, slices.DeleteFunc(c.files(), staged)) {
						t.Errorf("at the prompt for %d steps, the nodes' files have changed", len(proposal.Plan.Steps()))
					}
					proposal.Plan = nil
					return proposal, nil
				}
				if err := c.Start("admin", declined).Wait(); err != nil {
					t.Error(err)
				}
				c.expectUntouched(t, before, "leases")
			})
		})
	}
}
