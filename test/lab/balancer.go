//go:build linux

package lab

import (
	"context"
	"net/netip"
	"os"
	"time"
)

// cloudCheckInterval is the inter of files/haproxy-cloud.cfg.
const cloudCheckInterval = 10 * time.Second

func (c *Cluster) startLoadBalancer(ctx context.Context, template string, args ...string) error {
	config, err := render(template, c.facts())
	if err != nil {
		return err
	}
	if err := writeFile(statePath("haproxy.cfg"), config, 0o644); err != nil {
		return err
	}
	args = append([]string{"-db", "-f", statePath("haproxy.cfg")}, args...)
	if err := c.startService(ctx, "haproxy", "haproxy", args...); err != nil {
		return err
	}
	return c.awaitService(ctx, "haproxy", c.LoadBalancer())
}

// UseCloudBalancer makes the endpoint like a cloud's load balancer: it retries nothing, and takes half a minute to
// notice a change. Open connections stay. It returns the address of another such balancer, which checks only TCP.
func (c *Cluster) UseCloudBalancer(ctx context.Context) (tcpOnly netip.AddrPort, err error) {
	old, err := os.ReadFile(statePath("haproxy.pid"))
	if err != nil {
		return tcpOnly, err
	}
	if err := c.startLoadBalancer(ctx, "files/haproxy-cloud.cfg", "-sf", string(old)); err != nil {
		return tcpOnly, err
	}
	// It counts on every backend until that one's first check has ended.
	select {
	case <-ctx.Done():
	case <-time.After(cloudCheckInterval + 4*time.Second):
	}
	return c.network().TCPBalancer(), ctx.Err()
}
