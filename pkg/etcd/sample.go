package etcd

import (
	"context"
	"errors"
	"time"
)

const sampleTimeout = 30 * time.Second

// Sample returns the first keys under a prefix that follow a key, with their values, from the first seed that answers.
func (c *Client) Sample(ctx context.Context, prefix, after string, limit int64) (map[string][]byte, error) {
	var failures error
	for _, seed := range c.seeds {
		values, err := c.sampleFrom(ctx, seed, prefix, after, limit)
		if err == nil {
			return values, nil
		}
		failures = errors.Join(failures, err)
	}
	return nil, failures
}

func (c *Client) sampleFrom(ctx context.Context, url, prefix, after string, limit int64) (map[string][]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, sampleTimeout)
	defer cancel()
	conn, err := c.toURL(ctx, url)
	if err != nil {
		return nil, err
	}
	return conn.Range(ctx, prefix, after, limit)
}
