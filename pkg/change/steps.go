package change

import (
	"context"
	"slices"

	"github.com/cpjoin/cpjoin/pkg/operation"
)

// Steps returns the change as steps of a plan, given the verb's words for making it and for keeping it.
// The last step is the node's commit point.
func (c *Change) Steps(apply, keep string) []operation.Step {
	step := func(description string, do func(context.Context) error) operation.Step {
		return operation.Step{Node: c.Node.Name, Description: description, Do: do}
	}
	var steps []operation.Step
	switch {
	case c.Pods != nil:
		steps = append(steps, step(apply, c.Apply), step("wait until the node is healthy", c.Await),
			step("verify it", c.Verify))
	case c.inWindow():
		steps = append(steps, step(apply, c.Apply), step("verify it", c.awaitAndVerify))
	default:
		steps = append(steps, step(apply, c.Make))
	}
	steps = append(steps, step(keep, c.Keep))
	steps[0].Undo, steps[len(steps)-1].Commit = c.Undo, true
	steps[0].Effect = operation.Effect{Restarts: c.Restarts(), StopsAPIServer: c.restarts(apiServer)}
	steps[0].Stays = func() bool { return c.state == Kept }
	// The node may put itself back at the last moment.
	steps[len(steps)-1].Stays = func() bool { return c.state != RolledBack }
	return steps
}

// Make is Apply, Await and Verify, for a verb whose own steps follow before the change is kept.
func (c *Change) Make(ctx context.Context) error {
	if err := c.Apply(ctx); err != nil {
		return err
	}
	return c.awaitAndVerify(ctx)
}

func (c *Change) awaitAndVerify(ctx context.Context) error {
	if err := c.Await(ctx); err != nil {
		return err
	}
	return c.Verify(ctx)
}

// Restarted is Restarts for a step's description.
func (c *Change) Restarted() string { return operation.And(c.Restarts()) }

// Restarts names all that the change restarts.
func (c *Change) Restarts() (names []string) {
	if pods := c.Pods; pods != nil {
		names = slices.Clone(pods.Restart)
		if len(names) == len(pods.After) {
			names = []string{"the control plane"}
		}
		for _, reader := range pods.Readers {
			names = append(names, "the static pod "+reader.Name)
		}
	}
	if c.Kubelet != nil {
		names = append(names, "the kubelet")
	}
	return names
}
