//go:build linux

package lab

import (
	"context"
	"errors"
	"time"
)

// FollowReboots does what a machine's firmware does, until ctx ends: a node that has shut itself down starts again.
// A node that was powered off stays off.
func (c *Cluster) FollowReboots(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(500 * time.Millisecond):
		}
		for _, number := range c.Nodes() {
			n := c.Node(number)
			if !n.hasShutDown(ctx) {
				continue
			}
			// Half of this would leave a container that the lab does not know.
			whole := context.WithoutCancel(ctx)
			if err := errors.Join(n.PowerOff(whole), n.PowerOn(whole)); err != nil {
				return err
			}
		}
	}
}

func (n *Node) hasShutDown(ctx context.Context) bool { return n.status(ctx) == "stopped" }
