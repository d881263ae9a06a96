package etcd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/cpjoin/cpjoin/pkg/retry"
)

const readTimeout = 6 * time.Second

// Status asks etcd for its members and alarms, and each member for its health.
func (c *Client) Status(ctx context.Context) (Status, error) {
	status, err := c.Membership(ctx)
	if err != nil {
		return Status{}, err
	}
	var group sync.WaitGroup
	for i := range status.Members {
		group.Go(func() {
			if err := c.examine(ctx, &status.Members[i]); err != nil {
				status.Members[i].Problem = err.Error()
			}
		})
	}
	group.Wait()
	return status, ctx.Err()
}

// Membership returns the members and the alarms, from the first seed that answers.
// Both reads go through raft, so any answer is current.
func (c *Client) Membership(ctx context.Context) (Status, error) {
	ctx, cancel := retry.Within(ctx, readTimeout)
	defer cancel()
	type answer struct {
		status Status
		err    error
	}
	answers := make(chan answer, len(c.seeds))
	for _, seed := range c.seeds {
		go func() {
			status, err := c.membershipFrom(ctx, seed)
			answers <- answer{status, err}
		}()
	}
	failures := []error{errors.New("no etcd member answers")}
	for range c.seeds {
		first := <-answers
		if first.err == nil {
			return first.status, nil
		}
		failures = append(failures, first.err)
	}
	return Status{}, errors.Join(failures...)
}

func (c *Client) membershipFrom(ctx context.Context, url string) (Status, error) {
	conn, err := c.toURL(ctx, url)
	if err != nil {
		return Status{}, err
	}
	list, err := conn.Members(ctx)
	if err != nil {
		return Status{}, err
	}
	alarms, err := conn.Alarms(ctx)
	if err != nil {
		return Status{}, err
	}
	status := Status{Members: membersOf(list)}
	for _, alarm := range alarms {
		on := fmt.Sprintf("%x", alarm.MemberID)
		if index := slices.IndexFunc(status.Members,
			func(m Member) bool { return m.ID == alarm.MemberID }); index >= 0 {
			on = status.Members[index].String()
		}
		status.Alarms = append(status.Alarms, fmt.Sprintf("%s on %s", alarm.Alarm, on))
	}
	return status, nil
}

func membersOf(list []*etcdserverpb.Member) []Member {
	var members []Member
	for _, m := range list {
		members = append(members, Member{
			ID: m.ID, Name: m.Name, PeerURLs: m.PeerURLs, ClientURLs: m.ClientURLs, Learner: m.IsLearner,
		})
	}
	slices.SortFunc(members, func(a, b Member) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID))
	})
	return members
}

func (c *Client) examine(ctx context.Context, member *Member) error {
	ctx, cancel := retry.Within(ctx, readTimeout)
	defer cancel()
	conn, err := c.to(ctx, *member)
	if err != nil {
		return err
	}
	reply, err := conn.Status(ctx)
	switch {
	case err != nil:
		return err
	case reply.Header.MemberId != member.ID:
		return fmt.Errorf("another member, %x, answers at its address", reply.Header.MemberId)
	case reply.Leader == 0:
		return errors.New("it has no leader")
	}
	member.Leader, member.Version, member.DBSize, member.appliedIndex = reply.Leader == member.ID, reply.Version,
		reply.DbSize, reply.RaftAppliedIndex
	member.Revision, member.DBSizeInUse, member.Quota = reply.Header.Revision, reply.DbSizeInUse, reply.DbSizeQuota
	if member.Learner {
		return nil
	}
	// A linearizable read shows that the member is in touch with a quorum. Being denied it shows the same.
	if err := conn.Read(ctx); err != nil && !errors.Is(err, rpctypes.ErrPermissionDenied) {
		return err
	}
	return nil
}
