package release

import (
	"context"
	"os"
	"sync"
)

// Downloader gets releases from one source. It is safe for concurrent use, and fetches each file at most once,
// to disk, however many nodes need it.
type Downloader struct {
	source    Source
	artifacts memo[artifact]
	downloads memo[*os.File]
	// sending has a place for each node that may be sent binaries at once. Nil means all.
	sending chan struct{}

	mutex    sync.Mutex
	cleanups []func()
}

// NewDownloader returns a Downloader for a source. It fetches nothing until Stage is called.
func NewDownloader(source Source) *Downloader { return &Downloader{source: source} }

// LimitSending bounds the nodes that the workstation sends binaries to at once, since they share its link with the
// heartbeats of guards. It must precede Stage.
func (c *Downloader) LimitSending(nodes int) { c.sending = make(chan struct{}, max(1, nodes)) }

// Close deletes what the downloader downloaded to the workstation.
func (c *Downloader) Close() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, cleanup := range c.cleanups {
		cleanup()
	}
	c.cleanups = nil
}

// UsesPackages reports whether a node gets its release from its package manager, rather than from the source.
func (c *Downloader) UsesPackages(installed Installation) bool {
	return installed.Manager != "" && c.source.Dir == ""
}

func (c *Downloader) onClose(cleanup func()) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.cleanups = append(c.cleanups, cleanup)
}

func (c *Downloader) locate(ctx context.Context, b build) (artifact, error) {
	return c.artifacts.get(ctx, b, func() (artifact, error) {
		if c.source.Dir == "" {
			return locateOnSite(ctx, c.source.Mirror, b)
		}
		found, err := locateInDir(c.source.Dir, b)
		if err == nil {
			c.onClose(func() { _ = found.file.Close() })
		}
		return found, err
	})
}

// open returns a build's verified content on the workstation.
func (c *Downloader) open(ctx context.Context, b build) (*os.File, error) {
	found, err := c.locate(ctx, b)
	if err != nil || found.file != nil {
		return found.file, err
	}
	return c.downloads.get(ctx, b, func() (*os.File, error) {
		file, err := os.CreateTemp("", "cpjoin-"+b.binary+"-")
		if err != nil {
			return nil, err
		}
		// Where an open file can be unlinked, not even kill -9 leaves it behind.
		unlinked := os.Remove(file.Name()) == nil
		c.onClose(func() {
			_ = file.Close()
			if !unlinked {
				_ = os.Remove(file.Name())
			}
		})
		return file, found.download(ctx, b, file)
	})
}

// memo computes a result once per build. A failure counts as the result, unless its caller gave up.
type memo[T any] struct {
	mutex   sync.Mutex
	entries map[build]*memoEntry[T]
}

type memoEntry[T any] struct {
	turn  chan struct{}
	known bool
	value T
	err   error
}

func (m *memo[T]) get(ctx context.Context, key build, compute func() (T, error)) (T, error) {
	entry := m.entry(key)
	select {
	case entry.turn <- struct{}{}:
		defer func() { <-entry.turn }()
	case <-ctx.Done():
		var none T
		return none, context.Cause(ctx)
	}
	if !entry.known {
		entry.value, entry.err = compute()
		entry.known = entry.err == nil || ctx.Err() == nil
	}
	return entry.value, entry.err
}

func (m *memo[T]) entry(key build) *memoEntry[T] {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.entries == nil {
		m.entries = map[build]*memoEntry[T]{}
	}
	if m.entries[key] == nil {
		m.entries[key] = &memoEntry[T]{turn: make(chan struct{}, 1)}
	}
	return m.entries[key]
}
