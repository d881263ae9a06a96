// Package backup takes a snapshot of etcd for its own sake. It holds no lock, and changes nothing in the cluster.
package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cpjoin/cpjoin/pkg/await"
	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/filter"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/snapshot"
	"github.com/cpjoin/cpjoin/pkg/survey"
)

// Options is what the user asked for.
type Options struct {
	// Path names a file that does not exist.
	Path    string
	WithPKI bool
	// Keep, unless it is zero, is how many rotating snapshots of the cluster stay in that directory.
	Keep int
}

// Result is the format of -o json|yaml.
type Result struct {
	snapshot.Entry
	// Deleted lists the older snapshots that made way for it.
	Deleted []string `json:"deleted,omitempty"`
}

// Take saves a snapshot through whichever control-plane nodes can be entered.
func Take(ctx context.Context, session *operation.Session, options Options) (result Result, err error) {
	s, err := survey.Begin(ctx, session)
	if err != nil {
		return result, err
	}
	if err := s.Findings().Err(); err != nil {
		return result, err
	}
	peers, err := enter(ctx, s)
	if err != nil {
		return result, err
	}
	client, err := s.DialEtcd(ctx, peers)
	if err != nil {
		return result, err
	}
	defer client.Close()
	err = session.Show(ctx, "save and verify the snapshot", func(ctx context.Context) error {
		return s.SaveSnapshot(ctx, client, options.Path, options.Keep > 0)
	})
	if err != nil {
		return result, err
	}
	// Afterwards, so that the keys read whatever the snapshot holds.
	if options.WithPKI {
		err = session.Show(ctx, "save the keys and configuration of "+peers[0].Name, func(ctx context.Context) error {
			pki, err := gatherPKI(ctx, s, peers[0])
			if err != nil {
				return err
			}
			return pki.Save(options.Path + snapshot.PKISuffix)
		})
	}
	result.Entry = snapshot.EntryOf(options.Path)
	if err != nil {
		return result, fmt.Errorf("%s is saved, but its keys are not: %w", options.Path, err)
	}
	if options.Keep > 0 {
		result.Deleted, err = snapshot.Rotate(result.Entry, options.Keep)
	}
	return result, err
}

func enter(ctx context.Context, s *survey.Survey) (peers controlplane.Peers, err error) {
	nodes := s.State.ControlPlane()
	obstacles := make([]check.Findings, len(nodes))
	err = s.Session.Show(ctx, "start helper pods", func(ctx context.Context) error {
		return await.Each(ctx, 0, nodes, func(node *cluster.Node, ctx context.Context) (err error) {
			obstacles[slices.Index(nodes, node)], err = s.EnterWithManifests(ctx, node)
			return err
		})
	})
	peers = filter.Where(nodes, func(node *cluster.Node) bool {
		return len(node.Manifests) == len(s.State.Config.Components())
	})
	if err == nil && len(peers) == 0 {
		err = cmp.Or(slices.Concat(obstacles...).Err(), errors.New("no node has a whole control plane"))
	}
	return peers, err
}
