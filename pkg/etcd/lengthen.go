package etcd

import (
	"context"
	"fmt"

	"github.com/cpjoin/cpjoin/pkg/activity"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

// LengthenLog adds entries to the raft log, through the member at that peer URL. They change no key and no revision.
func (c *Client) LengthenLog(ctx context.Context, peerURL string, entries int) error {
	defer activity.Wait(ctx, "having etcd write a raft snapshot first").End()
	err := retry.For(ctx, changePatience, func(ctx context.Context) error {
		status, err := c.Status(ctx)
		if err != nil {
			return err
		}
		member, found := status.ByPeerURL(peerURL)
		if !found {
			return retry.Permanent(fmt.Errorf("no member has the peer URL %s", peerURL))
		}
		conn, err := c.to(ctx, member)
		if err != nil {
			return err
		}
		return conn.ProposeNothing(ctx, entries)
	})
	return wrap("having etcd write a raft snapshot", err)
}
