package etcd

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
)

// Credentials are PEM files. They stay in memory.
type Credentials struct{ CA, Cert, Key []byte }

// Dialer connects to a host:port from inside the cluster.
type Dialer func(ctx context.Context, address string) (net.Conn, error)

// Client talks to each member on its own connection, so that it always knows who answered.
type Client struct {
	tls   *tls.Config
	dial  Dialer
	seeds []string

	mutex       sync.Mutex
	connections map[string]*connection
}

type connection struct {
	*clientv3.Client

	mutex     sync.Mutex
	dialError error
}

// NewClient connects lazily. The seeds are client URLs from which the membership is learnt.
func NewClient(credentials Credentials, seeds []string, dial Dialer) (*Client, error) {
	pair, err := tls.X509KeyPair(credentials.Cert, credentials.Key)
	if err != nil {
		return nil, fmt.Errorf("reading etcd's client certificate: %w", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(credentials.CA) {
		return nil, errors.New("etcd's CA file holds no certificate")
	}
	return &Client{
		tls:         &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12},
		dial:        dial,
		seeds:       seeds,
		connections: map[string]*connection{},
	}, nil
}

// Close ends every connection.
func (c *Client) Close() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, connection := range c.connections {
		connection.Close()
	}
	clear(c.connections)
}

func (c *Client) to(member Member) (*connection, error) {
	if len(member.ClientURLs) == 0 {
		return nil, errors.New("it has never started")
	}
	return c.toURL(member.ClientURLs[0])
}

func (c *Client) toURL(url string) (*connection, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if existing, ok := c.connections[url]; ok {
		return existing, nil
	}
	conn := &connection{}
	dial := func(ctx context.Context, address string) (net.Conn, error) {
		stream, err := c.dial(ctx, address)
		conn.mutex.Lock()
		defer conn.mutex.Unlock()
		conn.dialError = err
		return stream, err
	}
	var err error
	conn.Client, err = clientv3.New(clientv3.Config{
		Endpoints: []string{url}, TLS: c.tls, Logger: zap.NewNop(),
		DialKeepAliveTime: 10 * time.Second, DialKeepAliveTimeout: 5 * time.Second,
		DialOptions: []grpc.DialOption{grpc.WithContextDialer(dial), grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 200 * time.Millisecond, Multiplier: 1.5, MaxDelay: time.Second},
			MinConnectTimeout: 10 * time.Second,
		})},
	})
	if err != nil {
		return nil, fmt.Errorf("connecting to etcd at %s: %w", url, err)
	}
	c.connections[url] = conn
	return conn, nil
}

// explain replaces gRPC's bare "deadline exceeded" with the reason why there is no connection.
func (c *connection) explain(err error) error {
	if !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.dialError != nil {
		return c.dialError
	}
	return fmt.Errorf("%s did not answer in time", c.Endpoints()[0])
}

// waitForReady makes a raw call wait for a connection, as the client's own calls do.
var waitForReady = grpc.WaitForReady(true)
