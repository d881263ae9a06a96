package etcd

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

// largestWindow is the most that HTTP/2 lets a server send before it hears from the reader.
const largestWindow = math.MaxInt32

var errNoGateway = errors.New("etcd's HTTP gateway does not serve snapshots")

// Snapshot has a member send its snapshot to a spool on the node, and copies it from there. etcd reuses no page
// until the last byte has left it, so at the speed of a slow link its database would grow, up to the quota.
func (c *grpcConn) Snapshot(ctx context.Context, member Member, to io.Writer) error {
	if withMargin(member.DBSize) > largestWindow {
		if err := c.downloadByGateway(ctx, member, to); !errors.Is(err, errNoGateway) {
			return err
		}
	}
	return c.downloadByGRPC(ctx, member, to)
}

// withMargin returns a snapshot's size with an allowance for framing, and for growth since the size was read.
func withMargin(size int64) int64 { return size + size/20 + 32<<20 }

func (c *grpcConn) dialSpooled(ctx context.Context, member Member, size int64) (*pacedConn, error) {
	endpoint, err := url.Parse(member.ClientURLs[0])
	if err != nil {
		return nil, err
	}
	ctx, cancel := retry.Within(ctx, dialTimeout)
	defer cancel()
	conn, err := c.dial(host.WithSpool(ctx, withMargin(size)), endpoint.Host)
	if err != nil {
		return nil, err
	}
	return newPacedConn(conn), nil
}

func (c *grpcConn) downloadByGRPC(ctx context.Context, member Member, to io.Writer) error {
	conn, err := c.dialSpooled(ctx, member, member.DBSize)
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var dialled atomic.Bool
	dial := func(context.Context, string) (net.Conn, error) {
		if dialled.Swap(true) {
			cancel(fmt.Errorf("the connection to etcd member %s was lost", member))
			return nil, context.Cause(ctx)
		}
		return conn, nil
	}
	client, err := clientv3.New(clientv3.Config{
		Endpoints: member.ClientURLs[:1], TLS: c.tls, Logger: zap.NewNop(),
		DialOptions: []grpc.DialOption{
			grpc.WithContextDialer(dial), grpc.WithStaticStreamWindowSize(largestWindow),
			grpc.WithStaticConnWindowSize(largestWindow),
		},
	})
	if err != nil {
		return err
	}
	defer client.Close()
	defer conn.Close() // before the client, which waits for its reader
	stream, err := client.Snapshot(ctx)
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	defer stream.Close()
	_, err = io.Copy(io.MultiWriter(to, conn.consumer()), stream)
	return err
}

// downloadByGateway downloads a snapshot through etcd's HTTP gateway.
// It serves for any size, since HTTP/1 has no window. It sends a third more, and can be switched off.
func (c *grpcConn) downloadByGateway(ctx context.Context, member Member, to io.Writer) error {
	conn, err := c.dialSpooled(ctx, member, member.DBSize/3*4)
	if err != nil {
		return err
	}
	defer conn.Close()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, member.ClientURLs[0]+"/v3/maintenance/snapshot",
		strings.NewReader("{}"))
	if err != nil {
		return err
	}
	transport := &http.Transport{
		TLSClientConfig: c.tls, DisableKeepAlives: true,
		DialContext: func(context.Context, string, string) (net.Conn, error) { return conn.impatientConn, nil },
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return fmt.Errorf("%w: %w", errNoGateway, err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%w: %s", errNoGateway, response.Status)
	}
	for messages := json.NewDecoder(response.Body); ; {
		var message struct {
			Result struct{ Blob []byte }
			Error  *struct{ Message string }
		}
		switch err := messages.Decode(&message); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case message.Error != nil:
			return errors.New(message.Error.Message)
		}
		if _, err := to.Write(message.Result.Blob); err != nil {
			return err
		}
	}
}
