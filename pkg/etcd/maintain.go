package etcd

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/cpjoin/cpjoin/pkg/retry"
)

// DefaultQuota is the size at which etcd stops taking writes, unless --quota-backend-bytes gives another.
const DefaultQuota = 2 << 30

// QuotaOr returns the member's quota. etcd reports it from 3.6 on; flag is that flag's value, for an older one.
func (m Member) QuotaOr(flag string) int64 {
	if m.Quota > 0 {
		return m.Quota
	}
	if set, _ := strconv.ParseInt(flag, 10, 64); set != 0 {
		return max(set, 0) // a negative one turns the quota off
	}
	return DefaultQuota
}

// Defragment has a member rewrite its file without the free pages. It serves no request meanwhile.
func (c *Client) Defragment(ctx context.Context, member Member) error {
	conn, err := c.to(ctx, member)
	if err == nil {
		err = retry.Fence(ctx)
	}
	if err == nil {
		err = conn.Defragment(ctx)
	}
	return wrap(fmt.Sprintf("defragmenting etcd member %s", member), err)
}

// Compact drops the history before a member's present revision. The present values stay.
func (c *Client) Compact(ctx context.Context, through Member) error {
	conn, err := c.to(ctx, through)
	if err == nil {
		err = conn.Compact(ctx, through.Revision)
	}
	if errors.Is(err, rpctypes.ErrCompacted) {
		return nil
	}
	return wrap("compacting etcd's history", err)
}

// DisarmNoSpace clears every NOSPACE alarm, also that of a member which is gone.
func (c *Client) DisarmNoSpace(ctx context.Context, through Member) error {
	conn, err := c.to(ctx, through)
	if err != nil {
		return err
	}
	alarms, err := conn.Alarms(ctx)
	for _, alarm := range alarms {
		if alarm.Alarm == etcdserverpb.AlarmType_NOSPACE {
			err = errors.Join(err, conn.Disarm(ctx, alarm))
		}
	}
	return wrap("disarming etcd's alarm", err)
}

// AwaitCompacted waits until a member has stopped freeing pages. etcd tells that only to the client that asked for the
// compaction, and only of the member that was asked.
func (c *Client) AwaitCompacted(ctx context.Context, member Member) error {
	const settled = time.Second
	conn, err := c.to(ctx, member)
	for before := int64(math.MaxInt64); err == nil; time.Sleep(settled) {
		var reply *etcdserverpb.StatusResponse
		if reply, err = conn.Status(ctx); err != nil || reply.DbSizeInUse >= before {
			break
		}
		before = reply.DbSizeInUse
	}
	return wrap("waiting for etcd's compaction", err)
}
