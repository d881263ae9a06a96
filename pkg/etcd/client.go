package etcd

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
)

// Credentials are PEM files. They stay in memory.
type Credentials struct{ CA, Cert, Key []byte }

// Dialer connects to a host:port from inside the cluster.
type Dialer func(ctx context.Context, address string) (net.Conn, error)

// Client talks to each member on its own connection, so that it always knows who answered.
type Client struct {
	// AroundHandOver, if set, is given each change of leader to make.
	AroundHandOver func(ctx context.Context, change func() error) error

	tls   *tls.Config
	dial  Dialer
	seeds []string

	mutex       sync.Mutex
	connections map[string]Conn
	// sampled is the index of the seed that Sample asks first.
	sampled atomic.Int32
}

// NewClient returns a client that connects on first use. The seeds are client URLs from which the membership is learnt.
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
		connections: map[string]Conn{},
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

func (c *Client) to(ctx context.Context, member Member) (Conn, error) {
	if len(member.ClientURLs) == 0 {
		return nil, errors.New("it has never started")
	}
	return c.toURL(ctx, member.ClientURLs[0])
}

func (c *Client) toURL(ctx context.Context, url string) (Conn, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if existing, ok := c.connections[url]; ok {
		return existing, nil
	}
	conn, err := connectorOf(ctx)(url, c.tls, c.dial)
	if err != nil {
		return nil, fmt.Errorf("connecting to etcd at %s: %w", url, err)
	}
	c.connections[url] = conn
	return conn, nil
}
