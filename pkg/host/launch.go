package host

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/cpjoin/cpjoin/pkg/retry"
)

//go:embed scripts/launch.sh
var launchScript string

const (
	markVariable = "CPJOIN_TRY="
	// Scripts multiply their own limits by this one.
	paceVariable = "CPJOIN_PACE="
	// The stream of a script that has ended stays open if it left much input unread.
	closeTimeout = 3 * time.Second
)

var errNoGreeting = errors.New("the node did not start the command in time")

// launch makes one try of a script, with input in place of its Stdin.
//
// Closing a stream stops nothing on the node. So a try is sent its script only once it has greeted, which leaves one
// that starts late with nothing to run; and one that was sent it and then lost is ended by the next try on that node.
// Only the end marker is trusted: a stream that the kubelet's restart cut can report success.
func (h *Host) launch(
	ctx context.Context, try try, through way, script Script, input io.Reader, greeting time.Duration,
) ([]byte, error) {
	marker, pace := "cpjoin-end-"+rand.String(12), retry.PaceOf(ctx, h.Node)
	argv := append([]string{
		markVariable + try.mark, paceVariable + strconv.Itoa(pace), "sh", "-c", launchScript, "sh",
		marker,
		strconv.Itoa(len(script.Text)), strings.Join(try.abandoned, " "), script.Name,
	}, script.Args...)

	ctx, abandon := context.WithCancelCause(ctx)
	began, greeted := time.Now(), make(chan struct{})
	silence := time.AfterFunc(h.tries.greetingTimeout(greeting, pace), func() { abandon(errNoGreeting) })
	defer silence.Stop()
	stdout := &launchOutput{
		marker: []byte(marker),
		onGreeting: sync.OnceFunc(func() {
			silence.Stop()
			if !through.reused {
				h.tries.greetedAfter(time.Since(began))
				retry.NoteExec(ctx, h.Node, time.Since(began))
			}
			close(greeted)
		}),
		onEnd: func() { time.AfterFunc(closeTimeout, func() { abandon(nil) }) },
	}
	var stderr lockedBuffer
	stdin := &gate{ctx, greeted, io.MultiReader(strings.NewReader(script.Text), input)}
	err := through.stream(ctx, argv, stdin, stdout, &stderr)
	err = cmp.Or(context.Cause(ctx), err)
	abandon(nil) // shuts the gate, so that no greeting from here on gets an answer

	printed, complaint := stdout.bytes(), strings.TrimSpace(string(stderr.bytes()))
	output, trailer, found := bytes.Cut(bytes.TrimPrefix(printed, []byte("+")), []byte("\n"+marker+" "))
	var status int
	if _, unfinished := fmt.Sscanf(string(trailer), "%d end", &status); !found || unfinished != nil {
		if len(printed) > 0 {
			h.tries.abandon(try.mark)
		}
		return nil, retry.Unanswered(fmt.Errorf("running %s on %s: %w", script.Name, h.Node,
			streamError(err, complaint)))
	}
	h.tries.ended(try.abandoned)
	if status != 0 {
		return output, &ExitError{Node: h.Node, Script: script.Name, Status: status, Stderr: complaint}
	}
	return output, nil
}

// gate holds its input back until the greeting, and gives no more of it once ctx has ended.
type gate struct {
	ctx     context.Context
	greeted <-chan struct{}
	input   io.Reader
}

func (g *gate) Read(buffer []byte) (int, error) {
	select {
	case <-g.greeted:
	case <-g.ctx.Done():
	}
	if g.ctx.Err() != nil {
		return 0, io.EOF // client-go would log any other error
	}
	return g.input.Read(buffer)
}

// launchOutput tells when launch.sh has begun, and when it has ended.
type launchOutput struct {
	lockedBuffer
	marker            []byte
	onGreeting, onEnd func()
}

func (o *launchOutput) Write(data []byte) (int, error) {
	count, err := o.lockedBuffer.Write(data)
	if count > 0 {
		o.onGreeting()
	}
	if bytes.HasSuffix(data, []byte(" end")) && bytes.Contains(data, o.marker) {
		o.onEnd()
	}
	return count, err
}
