package sim

import (
	"context"
	"crypto/tls"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cpjoin/cpjoin/pkg/etcd"
	simetcd "github.com/cpjoin/cpjoin/test/sim/etcd"
)

// tunnel is a client's way to one member: an exec on whichever node the verb's own dialer chooses.
// Nothing is sent through it, but a call needs it to be open.
type tunnel struct {
	run     *Run
	address string
	dial    etcd.Dialer
	stream  atomic.Pointer[stream]
}

type tunnelKey struct{}

// connectEtcd is the seam below etcd's membership rules: an etcd.Connector.
func (r *Run) connectEtcd(url string, config *tls.Config, dial etcd.Dialer) (etcd.Conn, error) {
	t := &tunnel{run: r, address: strings.TrimPrefix(url, "https://"), dial: dial}
	conn, err := r.cluster.Etcd.Connector(t.hook)(url, config, nil)
	if strings.HasPrefix(t.address, "127.0.0.1:") {
		return loopback{conn, t, config}, err
	}
	return conn, err
}

// loopback is the way by which an API server reaches its own node's member. Only stored values are read by it.
type loopback struct {
	etcd.Conn
	tunnel *tunnel
	config *tls.Config
}

func (l loopback) Range(ctx context.Context, prefix, after string, limit int64) (map[string][]byte, error) {
	if err := l.tunnel.open(ctx); err != nil {
		return nil, err
	}
	own := "https://" + l.tunnel.stream.Load().node.at(etcdClientPort)
	conn := must(l.tunnel.run.cluster.Etcd.Connector(l.tunnel.hook)(own, l.config, nil))
	defer conn.Close()
	return conn.Range(ctx, prefix, after, limit)
}

func (t *tunnel) hook(ctx context.Context, call simetcd.Call, serve func() error) error {
	c := t.run.cluster
	if err := t.open(ctx); err != nil {
		return err
	}
	return t.run.cross(ctx, Call{Name: "etcd " + call.Method + " " + t.address}, errStruck, func() error {
		err := serve()
		if call.Writes() {
			c.Do(func() {
				t.run.logf("etcd answers %s: %v", call.Method, err)
				if err == nil {
					t.run.checkOwner(call.String())
				}
				c.wakeKubelets()
				c.after(electionTime, c.wakeKubelets)
			})
		}
		return err
	})
}

// open waits for a connection, as gRPC does.
func (t *tunnel) open(ctx context.Context) error {
	for wait := 200 * time.Millisecond; !t.stream.Load().isOpen(); wait = min(2*wait, time.Second) {
		conn, err := t.dial(context.WithValue(ctx, tunnelKey{}, t), t.address)
		if err == nil {
			return conn.Close()
		}
		if t.run.unlessDead(pause(ctx, wait)) != nil {
			return fmt.Errorf("no connection to etcd: %w", err)
		}
	}
	return nil
}

// stopMember ends a member's process. A restart in a window is the one outage that a small cluster has consented to.
func (c *Cluster) stopMember(peerURL string, cause simetcd.Cause) {
	if c.restarting != "" && cause == simetcd.ByRun && c.Etcd.Snapshots() == 0 {
		c.violate(string(simetcd.NoSnapshot), "a window stopped %s", peerURL)
	}
	c.Etcd.Stop(peerURL, cause)
	c.judgeEtcd()
}

func (c *Cluster) judgeEtcd() {
	all := c.Etcd.Violations()
	for _, found := range all[c.judged:] {
		switch rule := found.Rule; {
		case rule == simetcd.Outage && c.restarting != "":
		case (rule == simetcd.QuorumLost || rule == simetcd.Unhealthy || rule == simetcd.LeaderKept) &&
			c.unforeseeable():
		default:
			c.violate(string(rule), "%s%s", found.Detail, c.restarting)
		}
	}
	c.judged = len(all)
}
