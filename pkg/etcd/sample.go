package etcd

import (
	"context"
	"errors"
	"time"

	"github.com/cpjoin/cpjoin/pkg/retry"
)

const sampleTimeout = 30 * time.Second

// Sample returns the first keys under a prefix that follow a key, with their values.
// It begins with the seed that answered last, so that a scan waits only once for one that is down.
func (c *Client) Sample(ctx context.Context, prefix, after string, limit int64) (map[string][]byte, error) {
	var failures error
	for i := range c.seeds {
		seed := (int(c.sampled.Load()) + i) % len(c.seeds)
		values, err := c.sampleFrom(ctx, c.seeds[seed], prefix, after, limit)
		if err == nil {
			c.sampled.Store(int32(seed))
			return values, nil
		}
		failures = errors.Join(failures, err)
	}
	return nil, failures
}

func (c *Client) sampleFrom(ctx context.Context, url, prefix, after string, limit int64) (map[string][]byte, error) {
	ctx, cancel := retry.Within(ctx, sampleTimeout)
	defer cancel()
	conn, err := c.toURL(ctx, url)
	if err != nil {
		return nil, err
	}
	return conn.Range(ctx, prefix, after, limit)
}
