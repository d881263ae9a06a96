package etcd

import (
	"cmp"
	"context"
	"fmt"

	"github.com/cpjoin/cpjoin/pkg/retry"
)

// YieldLeadership readies a member for a restart: it waits until all voters are healthy and, unless the
// member is the only one, until another leads.
func (c *Client) YieldLeadership(ctx context.Context, peerURL string) error {
	err := retry.For(ctx, changePatience, func(ctx context.Context) error {
		status, err := c.Status(ctx)
		err = cmp.Or(err, status.Healthy())
		if err != nil {
			return err
		}
		member, found := status.ByPeerURL(peerURL)
		if !found {
			return retry.Permanent(fmt.Errorf("no member has the peer URL %s", peerURL))
		}
		if others := status.healthyVotersBut(member.ID); member.Leader && len(others) > 0 {
			return cmp.Or(c.handOver(ctx, member, others[0]), errNotSeenYet)
		}
		return nil
	})
	return wrap("readying etcd for a restart", err)
}
