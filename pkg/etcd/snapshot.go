package etcd

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

const (
	snapshotAttempts = 3
	partialPrefix    = "cpjoin-partial-snapshot-"
)

// Snapshot saves etcd's data to a new file that only the user can read, and verifies it.
// The file is in the format of `etcdctl snapshot save`, and appears only once it is whole.
func (c *Client) Snapshot(ctx context.Context, path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	removeAbandoned(filepath.Dir(path))
	attempts := 0
	return retry.Until(ctx, func(ctx context.Context) error {
		err := c.saveSnapshot(ctx, path)
		var local *os.PathError
		attempts++
		if attempts == snapshotAttempts || errors.As(err, &local) || errors.Is(err, host.ErrNoSpace) {
			return retry.Permanent(err)
		}
		return err
	})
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

func (c *Client) saveSnapshot(ctx context.Context, path string) error {
	status, err := c.Status(ctx)
	if err != nil {
		return err
	}
	sources := status.healthyVotersBut(0)
	if len(sources) == 0 {
		return errors.New("no etcd member is healthy")
	}
	var full []error
	for _, member := range slices.Backward(sources) { // spare the leader
		err := c.saveSnapshotOf(ctx, member, path)
		if !errors.Is(err, host.ErrNoSpace) {
			return err
		}
		full = append(full, fmt.Errorf("member %s holds %d MiB: %w", member, member.DBSize>>20, err))
	}
	return errors.Join(full...)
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
	err = conn.Snapshot(ctx, member, partial)
	if err := errors.Join(err, partial.Sync(), partial.Close()); err != nil {
		return err
	}
	if err := verifySnapshot(partial.Name()); err != nil {
		return fmt.Errorf("the snapshot is damaged: %w", err)
	}
	return os.Rename(partial.Name(), path)
}

// verifySnapshot checks the SHA-256 that etcd appends, and that the rest is a database with keys in it.
func verifySnapshot(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	digest := sha256.New()
	if _, err := io.CopyN(digest, file, info.Size()-sha256.Size); err != nil {
		return err
	}
	if trailer, err := io.ReadAll(file); err != nil || !bytes.Equal(trailer, digest.Sum(nil)) {
		return errors.Join(err, errors.New("its checksum does not match"))
	}
	database, err := bolt.Open(path, 0o400, &bolt.Options{ReadOnly: true, Timeout: time.Second})
	if err != nil {
		return err
	}
	defer database.Close()
	return database.View(func(tx *bolt.Tx) error {
		if keys := tx.Bucket([]byte("key")); keys != nil {
			if first, _ := keys.Cursor().First(); first != nil {
				return nil
			}
		}
		return errors.New("it holds no keys")
	})
}
