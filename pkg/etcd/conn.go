package etcd

import (
	"context"
	"crypto/tls"
	"io"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
)

// Conn is etcd's API at one client URL. It holds no rule of ours: those are all in Client.
// A call waits for a connection until its context ends, and then says why there was none.
type Conn interface {
	// Members and Alarms list the members and the alarms. They go through raft, so they need a voter with a quorum.
	Members(ctx context.Context) ([]*etcdserverpb.Member, error)
	Alarms(ctx context.Context) ([]*etcdserverpb.AlarmMember, error)
	// Status is the member's own view, which it gives even when cut off.
	Status(ctx context.Context) (*etcdserverpb.StatusResponse, error)
	// Read makes a linearizable read.
	Read(ctx context.Context) error
	// Range returns the first keys under a prefix that follow a key, with their values.
	Range(ctx context.Context, prefix, after string, limit int64) (map[string][]byte, error)
	// ProposeNothing sends that many entries through raft, none of which has any effect.
	ProposeNothing(ctx context.Context, entries int) error
	// AddLearner returns the membership with the learner in it.
	AddLearner(ctx context.Context, peerURL string) ([]*etcdserverpb.Member, error)
	Promote(ctx context.Context, id uint64) error
	Remove(ctx context.Context, id uint64) error
	// MoveLeader hands leadership to another member. It must be asked of the leader.
	MoveLeader(ctx context.Context, to uint64) error
	// Defragment and Compact return when the member has finished.
	Defragment(ctx context.Context) error
	Compact(ctx context.Context, revision int64) error
	Disarm(ctx context.Context, alarm *etcdserverpb.AlarmMember) error
	// Snapshot copies the database of member, which is the one at this URL, followed by its SHA-256.
	Snapshot(ctx context.Context, member Member, to io.Writer) error
	Close()
}

// Connector makes a Conn without waiting for the network.
type Connector func(url string, config *tls.Config, dial Dialer) (Conn, error)

type connectorKey struct{}

// WithConnector makes every Client that is used under the returned context connect by other means than Connect.
// It is how a simulated etcd gets below the verbs.
func WithConnector(ctx context.Context, connect Connector) context.Context {
	return context.WithValue(ctx, connectorKey{}, connect)
}

func connectorOf(ctx context.Context) Connector {
	connect, ok := ctx.Value(connectorKey{}).(Connector)
	if !ok {
		return Connect
	}
	return connect
}
