package host

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/cpjoin/cpjoin/pkg/activity"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

//go:embed scripts/upload.sh
var uploadScript string

const (
	// An upload may take any time, so long as it moves. Buffers on the way hide progress for a while.
	uploadStallTimeout = time.Minute
	statusCutShort     = 75
)

var errStalled = errors.New("the upload stalled")

// Upload streams size bytes to a root-only file in a directory that exists. The file appears whole or not at all,
// and is not synced. After a cut stream it starts again, which is why the content is a ReaderAt.
func (h *Host) Upload(ctx context.Context, path string, content io.ReaderAt, size int64) error {
	var firstFailure time.Time
	// An API server passes SPDY through, but must translate each WebSocket frame. Some proxies know only the latter.
	greeting, stream := firstGreetingTimeout, h.execOver(h.spdy)
	return retry.Until(ctx, func(ctx context.Context) error {
		err := h.upload(ctx, stream, path, io.NewSectionReader(content, 0, size), greeting)
		stream = h.stream
		if errors.Is(err, errNoGreeting) {
			greeting *= 2
		}
		firstFailure = cmp.Or(firstFailure, time.Now())
		if _, final := errors.AsType[*ExitError](err); final || err == nil ||
			time.Since(firstFailure) > retry.Stretch(ctx, runPatience) {
			return retry.Permanent(err)
		}
		return cmp.Or(h.replaceIfGone(ctx), err)
	})
}

func (h *Host) upload(
	ctx context.Context, stream streamFunc, path string, content *io.SectionReader, greeting time.Duration,
) error {
	if err := retry.Fence(ctx); err != nil {
		return err
	}
	ctx, abandon := context.WithCancelCause(ctx)
	defer abandon(nil)
	input := &watchedReader{
		content: content, stall: time.AfterFunc(uploadStallTimeout, func() { abandon(errStalled) }), abandon: abandon,
		sent: activity.Measure(ctx, filepath.Base(path)+" to "+h.Node, content.Size(), activity.Bytes),
	}
	defer input.stall.Stop()
	defer input.sent.End()

	script := Script{Name: "upload", Text: uploadScript, Args: []string{strconv.FormatInt(content.Size(), 10), path}}
	_, err := h.launch(ctx, h.tries.begin(), way{stream: stream}, script, input, greeting)
	if input.failed.Load() {
		return retry.Permanent(fmt.Errorf("reading what is to be %s on %s: %w", path, h.Node, context.Cause(ctx)))
	}
	if exit, exited := errors.AsType[*ExitError](err); exited && exit.Status == statusCutShort {
		return fmt.Errorf("sending %s to %s: %w", path, h.Node, streamError(nil, exit.Stderr))
	}
	return err
}

// watchedReader puts off the stall timer while it is read, and ends the upload on an error,
// which client-go would only log.
type watchedReader struct {
	content *io.SectionReader
	read    int64
	sent    *activity.Note
	stall   *time.Timer
	abandon context.CancelCauseFunc
	failed  atomic.Bool
}

func (r *watchedReader) Read(buffer []byte) (int, error) {
	r.stall.Reset(uploadStallTimeout)
	count, err := r.content.Read(buffer)
	r.read += int64(count)
	r.sent.Add(int64(count))
	if errors.Is(err, io.EOF) && r.read < r.content.Size() {
		err = io.ErrUnexpectedEOF
	}
	if err != nil && !errors.Is(err, io.EOF) {
		r.abandon(err)
		r.failed.Store(true)
		err = io.EOF
	}
	return count, err
}
