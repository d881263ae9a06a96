package etcd

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/cpjoin/cpjoin/pkg/etcd"
)

// Call is one call of a client.
type Call struct {
	// Method is that of etcd.Conn.
	Method string
	// URL is the client URL of the member that is asked.
	URL string
}

func (c Call) String() string { return "etcd " + c.Method + " at " + c.URL }

// Writes reports whether the call may change the membership or the leader.
func (c Call) Writes() bool {
	return c.Method == "AddLearner" || c.Method == "Promote" || c.Method == "Remove" || c.Method == "MoveLeader"
}

// Hook stands between a client and the cluster. serve carries the call out, which like the real one waits for the
// member and for a quorum until ctx ends. A hook fails a call by not calling serve, and loses its reply by returning
// another error. It may call serve after it has returned: the call then takes effect if it need not wait.
type Hook func(ctx context.Context, call Call, serve func() error) error

// Connector is for etcd.WithConnector. The hook may be nil. The client's Dialer is not used.
func (c *Cluster) Connector(hook Hook) etcd.Connector {
	if hook == nil {
		hook = func(_ context.Context, _ Call, serve func() error) error { return serve() }
	}
	return func(url string, _ *tls.Config, _ etcd.Dialer) (etcd.Conn, error) {
		return &conn{c, url, hook}, nil
	}
}

type conn struct {
	cluster *Cluster
	url     string
	hook    Hook
}

// errWait means that a call cannot be answered yet.
var errWait = errors.New("no answer yet")

// ask passes a call through the hook. answer runs under the cluster's lock.
func ask[T any](ctx context.Context, c *conn, method string, answer func(*process) (T, error)) (T, error) {
	var (
		call   = Call{Method: method, URL: c.url}
		result atomic.Pointer[T]
		none   T
	)
	if err := ctx.Err(); err != nil {
		return none, err
	}
	err := c.hook(ctx, call, func() error {
		return c.cluster.serve(ctx, call, func(p *process) error {
			value, err := answer(p)
			result.Store(&value)
			return err
		})
	})
	switch {
	case err != nil:
		return none, err
	case result.Load() == nil:
		return none, io.ErrUnexpectedEOF
	}
	return *result.Load(), nil
}

func tell(ctx context.Context, c *conn, method string, answer func(*process) error) error {
	_, err := ask(ctx, c, method, func(p *process) (struct{}, error) { return struct{}{}, answer(p) })
	return err
}

func (c *Cluster) serve(ctx context.Context, call Call, answer func(*process) error) error {
	for {
		unlock := c.look()
		p, err := c.listening(call.URL), errWait
		if p != nil && p.serving {
			err = answer(p)
		}
		if err == nil && call.Writes() {
			c.announce()
		}
		changed := c.changed
		unlock()
		if !errors.Is(err, errWait) {
			return err
		}
		select {
		case <-changed:
		case <-c.nextEvent():
		case <-ctx.Done():
			return silence(ctx, call.URL, p != nil)
		}
	}
}

func (c *Cluster) listening(clientURL string) *process {
	for _, p := range c.processes {
		if p.ClientURL == clientURL {
			return p
		}
	}
	return nil
}

// nextEvent fires when time alone changes something: an election ends, or a member has caught up.
func (c *Cluster) nextEvent() <-chan time.Time {
	defer c.look()()
	next := c.electedAt
	for _, p := range c.processes {
		if caughtUp := p.since.Add(c.CatchUp); caughtUp.After(time.Now()) && (next.IsZero() || caughtUp.Before(next)) {
			next = caughtUp
		}
	}
	if next.IsZero() {
		return nil
	}
	return time.After(time.Until(next))
}

func silence(ctx context.Context, url string, listens bool) error {
	switch {
	case errors.Is(ctx.Err(), context.Canceled):
		return ctx.Err()
	case listens:
		return fmt.Errorf("%s did not answer in time", url)
	}
	return fmt.Errorf("connecting to %s: connection refused", url)
}

func (c *conn) Members(ctx context.Context) ([]*etcdserverpb.Member, error) {
	return ask(ctx, c, "Members", c.cluster.listMembers)
}

func (c *conn) Alarms(ctx context.Context) ([]*etcdserverpb.AlarmMember, error) {
	return ask(ctx, c, "Alarms", c.cluster.listAlarms)
}

func (c *conn) Status(ctx context.Context) (*etcdserverpb.StatusResponse, error) {
	return ask(ctx, c, "Status", c.cluster.status)
}

func (c *conn) Read(ctx context.Context) error { return tell(ctx, c, "Read", c.cluster.throughRaft) }

// Range finds nothing, since the simulated API keeps its objects itself.
func (c *conn) Range(ctx context.Context, prefix, _ string, _ int64) (map[string][]byte, error) {
	if err := tell(ctx, c, "Range", c.cluster.throughRaft); err != nil || c.cluster.Values == nil {
		return nil, err
	}
	return c.cluster.Values(prefix), nil
}

func (c *conn) ProposeNothing(ctx context.Context, entries int) error {
	return tell(ctx, c, "ProposeNothing", func(p *process) error {
		err := c.cluster.throughRaft(p)
		if err == nil {
			c.cluster.lengthenLog(entries)
		}
		return err
	})
}

func (c *conn) AddLearner(ctx context.Context, peerURL string) ([]*etcdserverpb.Member, error) {
	return ask(ctx, c, "AddLearner", func(p *process) ([]*etcdserverpb.Member, error) {
		return c.cluster.addLearner(p, peerURL)
	})
}

func (c *conn) Promote(ctx context.Context, id uint64) error {
	return tell(ctx, c, "Promote", func(p *process) error { return c.cluster.promote(p, id) })
}

func (c *conn) Remove(ctx context.Context, id uint64) error {
	return tell(ctx, c, "Remove", func(p *process) error { return c.cluster.remove(p, id) })
}

func (c *conn) MoveLeader(ctx context.Context, to uint64) error {
	return tell(ctx, c, "MoveLeader", func(p *process) error { return c.cluster.moveLeader(p, to) })
}

func (c *conn) Defragment(ctx context.Context) error {
	return tell(ctx, c, "Defragment", c.cluster.defragment)
}

// Compact and Disarm are for a rescue, which works on a real machine only.
func (c *conn) Compact(context.Context, int64) error                    { return errors.ErrUnsupported }
func (c *conn) Disarm(context.Context, *etcdserverpb.AlarmMember) error { return errors.ErrUnsupported }

func (c *conn) Snapshot(ctx context.Context, _ etcd.Member, to io.Writer) error {
	source, err := ask(ctx, c, "Snapshot", func(p *process) (string, error) { return p.PeerURL, nil })
	if err != nil {
		return err
	}
	data, err := snapshotFile()
	if err == nil {
		_, err = to.Write(data)
	}
	if err == nil {
		defer c.cluster.look()()
		c.cluster.acts = append(c.cluster.acts, Act{
			Kind: "Snapshot", PeerURL: source, Cause: ByRun, Voter: true, At: time.Now(),
		})
	}
	return err
}

func (c *conn) Close() {}
