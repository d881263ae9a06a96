package etcd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cpjoin/cpjoin/pkg/activity"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

const (
	changeTimeout = 10 * time.Second
	// etcd refuses a change until all members have been connected for 5 s, and elections take a few more.
	changePatience = time.Minute
)

// AddLearner adds a member that does not vote, once every voter is healthy, and returns the membership with it.
func (c *Client) AddLearner(ctx context.Context, peerURL string) (Status, error) {
	var status Status
	err := retry.For(ctx, changePatience, func(ctx context.Context) (err error) {
		status, err = c.Status(ctx)
		if err != nil {
			return err
		}
		if _, added := status.ByPeerURL(peerURL); added {
			return nil
		}
		if err := status.Healthy(); err != nil {
			return err
		}
		return c.change(ctx, status, 0, func(ctx context.Context, through Conn) error {
			members, err := through.AddLearner(ctx, peerURL)
			if err == nil {
				status = Status{Members: membersOf(members)}
			}
			return err
		})
	})
	return status, wrap("adding an etcd learner", err)
}

// AwaitCaughtUp waits until the member answers clients and has applied all that the others had.
func (c *Client) AwaitCaughtUp(ctx context.Context, peerURL string) error {
	var target uint64
	wait := activity.Wait(ctx, "etcd is starting")
	defer wait.End()
	return retry.Poll(ctx, func(ctx context.Context) error {
		status, err := c.Status(ctx)
		if err != nil {
			return err
		}
		member, found := status.ByPeerURL(peerURL)
		if !found {
			return retry.Permanent(fmt.Errorf("etcd has no member at %s", peerURL))
		}
		if others := status.healthyVotersBut(member.ID); target == 0 && len(others) > 0 {
			target = others[0].appliedIndex
		}
		if member.Problem != "" {
			return fmt.Errorf("etcd member %s is not up: %s", member, member.Problem)
		}
		if member.appliedIndex < target {
			wait.Say(fmt.Sprintf("etcd is catching up, with %d entries to go", target-member.appliedIndex))
			return fmt.Errorf("etcd member %s has applied %d of %d entries", member, member.appliedIndex, target)
		}
		return nil
	})
}

// Promote makes a learner a voter, and waits until all voters are healthy with it.
// It never promotes a member that does not answer or is cut off from its peers, since that raises the quorum.
func (c *Client) Promote(ctx context.Context, peerURL string) error {
	var lastSeen uint64
	defer activity.Wait(ctx, "etcd is catching up, and then the member gets its vote").End()
	err := retry.For(ctx, changePatience, func(ctx context.Context) error {
		status, err := c.Status(ctx)
		if err != nil {
			return err
		}
		member, found := status.ByPeerURL(peerURL)
		switch {
		case !found:
			return retry.Permanent(fmt.Errorf("etcd has no member at %s", peerURL))
		case !member.Learner || status.Healthy() != nil:
			return status.Healthy()
		case member.Problem != "":
			return fmt.Errorf("the learner is not healthy: %s", member.Problem)
		}
		// A learner that is cut off still names a leader, and etcd promotes one that has nine tenths of the log.
		// Each look adds an entry, so one that has what the voters had at the last look is in touch.
		now := status.healthyVotersBut(member.ID)[0].appliedIndex
		target := cmp.Or(lastSeen, now)
		lastSeen = now
		if member.appliedIndex < target {
			return fmt.Errorf("the learner is stuck at entry %d of %d; see that its peer port is open",
				member.appliedIndex, now)
		}
		return c.change(ctx, status, member.ID, func(ctx context.Context, through Conn) error {
			return cmp.Or(through.Promote(ctx, member.ID), errNotSeenYet)
		})
	})
	return wrap("promoting the etcd learner", err)
}

// Remove takes a member out through another one, after moving leadership away from it.
// It refuses if that would cost the quorum. A member that is already gone is a success.
func (c *Client) Remove(ctx context.Context, peerURL string) error {
	err := retry.For(ctx, changePatience, func(ctx context.Context) error {
		status, err := c.checkSafeToRemove(ctx, peerURL)
		member, found := status.ByPeerURL(peerURL)
		if err != nil || !found {
			return err
		}
		return c.change(ctx, status, member.ID, func(ctx context.Context, through Conn) error {
			return through.Remove(ctx, member.ID)
		})
	})
	return wrap("removing the etcd member", err)
}

// YieldForRemoval is all of Remove but the removal.
func (c *Client) YieldForRemoval(ctx context.Context, peerURL string) error {
	return wrap("readying etcd to lose a member", retry.For(ctx, changePatience, func(ctx context.Context) error {
		_, err := c.checkSafeToRemove(ctx, peerURL)
		return err
	}))
}

// checkSafeToRemove fails while the member is needed for the quorum or leads. A leader is told to hand over.
func (c *Client) checkSafeToRemove(ctx context.Context, peerURL string) (Status, error) {
	status, err := c.Status(ctx)
	member, found := status.ByPeerURL(peerURL)
	if err != nil || !found {
		return status, err
	}
	if err := status.SafeToRemove(member.ID); err != nil || !member.Leader {
		return status, err
	}
	return status, cmp.Or(c.handOver(ctx, member, status.healthyVotersBut(member.ID)[0]), errNotSeenYet)
}

func (c *Client) handOver(ctx context.Context, leader, successor Member) error {
	ctx, cancel := retry.Within(ctx, changeTimeout)
	defer cancel()
	conn, err := c.to(ctx, leader)
	if err != nil {
		return err
	}
	move := func() error {
		if err := retry.Fence(ctx); err != nil {
			return err
		}
		return conn.MoveLeader(ctx, successor.ID)
	}
	if c.AroundHandOver == nil {
		return move()
	}
	return c.AroundHandOver(ctx, move)
}

// change makes one call through a healthy voter other than the subject. An interrupt waits for the
// answer, so that an undo reads a membership that no call in flight can still change.
func (c *Client) change(
	ctx context.Context, status Status, subject uint64, call func(context.Context, Conn) error,
) error {
	others := status.healthyVotersBut(subject)
	if len(others) == 0 {
		return errors.New("no other etcd member is healthy")
	}
	conn, err := c.to(ctx, others[0])
	if err != nil {
		return err
	}
	if err := cmp.Or(retry.Fence(ctx), ctx.Err()); err != nil {
		return err
	}
	ctx, cancel := retry.Within(context.WithoutCancel(ctx), changeTimeout)
	defer cancel()
	return call(ctx, conn)
}

// errNotSeenYet sends a loop round again, to read the result of a change that was accepted.
var errNotSeenYet = errors.New("etcd does not show the change yet")

func wrap(doing string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", doing, err)
}
