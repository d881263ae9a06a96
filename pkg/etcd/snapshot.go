package etcd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cpjoin/cpjoin/pkg/activity"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/retry"
	"github.com/cpjoin/cpjoin/pkg/snapshot"
)

const (
	snapshotAttempts = 3
	partialPrefix    = "cpjoin-partial-snapshot-"
)

// Snapshot saves etcd's data to a new file that only the user can read, and verifies it.
// The file is in the format of `etcdctl snapshot save`, and appears only once it is whole.
// It returns the member that sent it.
func (c *Client) Snapshot(ctx context.Context, path string) (source Member, err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return source, err
	}
	removeAbandoned(filepath.Dir(path))
	attempts := 0
	err = retry.Until(ctx, func(ctx context.Context) (err error) {
		source, err = c.saveSnapshot(ctx, path)
		var local *os.PathError
		attempts++
		if attempts == snapshotAttempts || errors.As(err, &local) || errors.Is(err, host.ErrNoSpace) {
			return retry.Permanent(err)
		}
		return err
	})
	return source, err
}

// removeAbandoned deletes, as far as it can, the halves of snapshots that killed runs left.
// One that is still growing belongs to a run on another cluster.
func removeAbandoned(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && strings.HasPrefix(entry.Name(), partialPrefix) &&
			time.Since(info.ModTime()) > 10*time.Minute {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
}

func (c *Client) saveSnapshot(ctx context.Context, path string) (Member, error) {
	status, err := c.Status(ctx)
	if err != nil {
		return Member{}, err
	}
	sources := status.healthyVotersBut(0)
	if len(sources) == 0 {
		return Member{}, errors.New("no etcd member is healthy")
	}
	var full []error
	for _, member := range slices.Backward(sources) { // spare the leader
		err := c.saveSnapshotOf(ctx, member, path)
		if !errors.Is(err, host.ErrNoSpace) {
			return member, err
		}
		full = append(full, fmt.Errorf("member %s holds %d MiB: %w", member, member.DBSize>>20, err))
	}
	return Member{}, errors.Join(full...)
}

func (c *Client) saveSnapshotOf(ctx context.Context, member Member, path string) error {
	conn, err := c.to(ctx, member)
	if err != nil {
		return err
	}
	partial, err := os.CreateTemp(filepath.Dir(path), partialPrefix+"*")
	if err != nil {
		return err
	}
	defer os.Remove(partial.Name())
	received := activity.Measure(ctx, "from "+member.String(), member.DBSize, activity.Bytes)
	defer received.End()
	err = conn.Snapshot(ctx, member, io.MultiWriter(partial, received))
	if err := errors.Join(err, partial.Sync(), partial.Close()); err != nil {
		return err
	}
	if err := snapshot.Verify(partial.Name()); err != nil {
		return fmt.Errorf("the snapshot is damaged: %w", err)
	}
	return os.Rename(partial.Name(), path)
}
