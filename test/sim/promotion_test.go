package sim

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/cpjoin/cpjoin/pkg/join"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

func TestAnotherMinorsDefaultsAreNoHandEdits(t *testing.T) {
	propose := func(ctx context.Context, session *operation.Session) (*operation.Proposal, error) {
		proposal, err := join.Propose(ctx, session, join.Options{Nodes: []string{Worker}})
		if err != nil {
			return nil, err
		}
		if proposal.Findings.Blocking() != 1 {
			t.Errorf("kubeadm's version alone should block: %v", proposal.Findings)
		}
		if result, _ := proposal.Details.(*join.Result); len(result.Nodes[0].Edits) > 0 {
			t.Errorf("nobody has made these edits: %v", result.Nodes[0].Edits)
		}
		return &operation.Proposal{}, nil
	}
	synctest.Test(t, func(t *testing.T) {
		c := New(Topology{ControlPlanes: 1}, 1, nil)
		defer c.Close()
		c.Node(Worker).Write("/usr/bin/kubeadm", []byte("kubeadm "+nextVersion+"\n"))
		if err := c.Start("admin", Command{Propose: propose}).Wait(); err != nil {
			t.Error(err)
		}
	})
}
