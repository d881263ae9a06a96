package migrate

import (
	"context"
	"errors"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/guard"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

// The names of a migration's guards on the node. Later releases find an interrupted migration by them.
const (
	guardPrefix  = "migrate-"
	kubeletGuard = guardPrefix + "kubelet"
)

// arm arms a guard over the edits' files, or adopts an interrupted run's.
func (n *node) arm(ctx context.Context, g *guard.Guard, edits ...edit) error {
	if err := operation.Record(ctx, n.session.Journal, verb, n.Name, "kubectl cpjoin "+verb, record{}); err != nil {
		return err
	}
	var paths []string
	for _, e := range edits {
		paths = append(paths, e.name)
	}
	if err := g.Arm(ctx, paths...); err != nil {
		return err
	}
	backups, err := originals(ctx, g, paths)
	if err != nil {
		return err
	}
	for _, e := range edits {
		if string(backups[e.name].Data) != e.before {
			return errChangedMeanwhile(e.name)
		}
	}
	return nil
}

func (n *node) writeGuarded(ctx context.Context, g *guard.Guard, edits ...edit) error {
	if err := n.arm(ctx, g, edits...); err != nil {
		return err
	}
	var files []host.File
	for _, e := range edits {
		if e.changes() {
			files = append(files, host.NewFile(e.name, []byte(e.after), 0o644))
		}
	}
	return g.Write(ctx, files...)
}

// keepStep follows a change, whose Undo also sees a node through that has put itself back.
func (n *node) keepStep(g *guard.Guard, change operation.Step, what string) operation.Step {
	return operation.Step{
		Node: n.Name, Description: "keep " + what + ", and delete the backups", Commit: true,
		Do: func(ctx context.Context) error {
			if err := g.Confirm(ctx); errors.Is(err, guard.ErrFired) {
				return errors.Join(err, change.Undo(ctx))
			} else if err != nil {
				return err
			}
			return n.forget(ctx)
		},
	}
}

// settleSteps ends an interrupted run's repairs, even if findings hold new ones back, so that no timer is left to restart
// an etcd member. A manifest that has been swapped is kept, since the annotation harms nothing.
func (n *node) settleSteps() (steps []operation.Step) {
	for _, component := range repairable {
		name := repair{component: component}.guardName()
		if n.host == nil || n.guards[name] == "" {
			continue
		}
		steps = append(steps, operation.Step{
			Node: n.Name, Description: "settle an interrupted repair of " + component, Commit: true,
			Do: func(ctx context.Context) error {
				g := guard.New(n.host, name)
				_, err := g.Await(ctx, windowLimit)
				if err == nil || errors.Is(err, guard.ErrNoJob) {
					err = g.Confirm(ctx)
				}
				if errors.Is(err, guard.ErrFired) {
					err = g.Restore(ctx)
				}
				if err != nil {
					return err
				}
				return n.forget(ctx)
			},
		})
	}
	return steps
}

// forget takes the node out of the journal, unless one of our guards is still on it.
func (n *node) forget(ctx context.Context) error {
	guards, err := guard.List(ctx, n.host)
	if err != nil {
		return err
	}
	for name := range guards {
		if strings.HasPrefix(name, guardPrefix) {
			return nil
		}
	}
	return n.session.Journal.Forget(ctx, verb, n.Name)
}
