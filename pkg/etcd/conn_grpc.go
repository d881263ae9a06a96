package etcd

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
)

// grpcConn is the Conn to a real member.
type grpcConn struct {
	client *clientv3.Client
	tls    *tls.Config
	dial   Dialer

	mutex     sync.Mutex
	dialError error
}

// Connect is the Connector for a real etcd.
func Connect(url string, config *tls.Config, dial Dialer) (Conn, error) {
	conn := &grpcConn{tls: config, dial: dial}
	var err error
	conn.client, err = clientv3.New(clientv3.Config{
		Endpoints: []string{url}, TLS: config, Logger: zap.NewNop(),
		DialKeepAliveTime: 10 * time.Second, DialKeepAliveTimeout: 5 * time.Second,
		DialOptions: []grpc.DialOption{
			grpc.WithContextDialer(conn.dialAndNote), grpc.WithConnectParams(grpc.ConnectParams{
				Backoff: backoff.Config{
					BaseDelay: 200 * time.Millisecond, Multiplier: 1.5, MaxDelay: time.Second,
				},
				MinConnectTimeout: 10 * time.Second,
			}),
		},
	})
	if err != nil {
		return nil, err
	}
	return conn, nil
}

func (c *grpcConn) dialAndNote(ctx context.Context, address string) (net.Conn, error) {
	stream, err := c.dial(ctx, address)
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.dialError = err
	return stream, err
}

// explain replaces gRPC's bare "deadline exceeded" with the reason why there is no connection.
func (c *grpcConn) explain(err error) error {
	if !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.dialError != nil {
		return c.dialError
	}
	return fmt.Errorf("%s did not answer in time", c.client.Endpoints()[0])
}

func (c *grpcConn) Members(ctx context.Context) ([]*etcdserverpb.Member, error) {
	reply, err := c.client.MemberList(ctx)
	if err != nil {
		return nil, c.explain(err)
	}
	return reply.Members, nil
}

func (c *grpcConn) Alarms(ctx context.Context) ([]*etcdserverpb.AlarmMember, error) {
	reply, err := c.client.AlarmList(ctx)
	if err != nil {
		return nil, c.explain(err)
	}
	return reply.Alarms, nil
}

// Status implements Conn. It makes a raw call, since the client's own would dial a second connection each time.
func (c *grpcConn) Status(ctx context.Context) (*etcdserverpb.StatusResponse, error) {
	maintenance := etcdserverpb.NewMaintenanceClient(c.client.ActiveConnection())
	reply, err := maintenance.Status(ctx, &etcdserverpb.StatusRequest{}, grpc.WaitForReady(true))
	if err != nil {
		return nil, c.explain(clientv3.ContextError(ctx, err))
	}
	return reply, nil
}

func (c *grpcConn) Read(ctx context.Context) error {
	_, err := c.client.Get(ctx, "health")
	return c.explain(err)
}

func (c *grpcConn) Range(ctx context.Context, prefix, after string, limit int64) (map[string][]byte, error) {
	reply, err := c.client.Get(ctx, max(prefix, after+"\x00"), clientv3.WithRange(clientv3.GetPrefixRangeEnd(prefix)),
		clientv3.WithLimit(limit))
	if err != nil {
		return nil, c.explain(err)
	}
	values := map[string][]byte{}
	for _, pair := range reply.Kvs {
		values[string(pair.Key)] = pair.Value
	}
	return values, nil
}

// ProposeNothing implements Conn. A transaction with a write goes through raft, even if its condition never holds.
func (c *grpcConn) ProposeNothing(ctx context.Context, entries int) error {
	const key, atOnce = "cpjoin-never", 64
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for range entries {
		group.Go(func() error {
			_, err := c.client.Txn(ctx).If(clientv3.Compare(clientv3.Version(key), "<", 0)).
				Then(clientv3.OpDelete(key)).Commit()
			return err
		})
	}
	return c.explain(group.Wait())
}

func (c *grpcConn) AddLearner(ctx context.Context, peerURL string) ([]*etcdserverpb.Member, error) {
	reply, err := c.client.MemberAddAsLearner(ctx, []string{peerURL})
	if err != nil {
		return nil, c.explain(err)
	}
	return reply.Members, nil
}

func (c *grpcConn) Promote(ctx context.Context, id uint64) error {
	_, err := c.client.MemberPromote(ctx, id)
	return c.explain(err)
}

func (c *grpcConn) Remove(ctx context.Context, id uint64) error {
	_, err := c.client.MemberRemove(ctx, id)
	return c.explain(err)
}

func (c *grpcConn) MoveLeader(ctx context.Context, to uint64) error {
	_, err := c.client.MoveLeader(ctx, to)
	return c.explain(err)
}

func (c *grpcConn) Defragment(ctx context.Context) error {
	maintenance := etcdserverpb.NewMaintenanceClient(c.client.ActiveConnection())
	_, err := maintenance.Defragment(ctx, &etcdserverpb.DefragmentRequest{}, grpc.WaitForReady(true))
	return c.explain(clientv3.ContextError(ctx, err))
}

func (c *grpcConn) Compact(ctx context.Context, revision int64) error {
	_, err := c.client.Compact(ctx, revision, clientv3.WithCompactPhysical())
	return c.explain(err)
}

func (c *grpcConn) Disarm(ctx context.Context, alarm *etcdserverpb.AlarmMember) error {
	_, err := c.client.AlarmDisarm(ctx, (*clientv3.AlarmMember)(alarm))
	return c.explain(err)
}

func (c *grpcConn) Close() { c.client.Close() }
