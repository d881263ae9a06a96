package host

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/streaming/pkg/httpstream"

	"github.com/cpjoin/cpjoin/internal/retry"
)

//go:embed scripts/launch.sh
var launchScript string

const (
	defaultScriptTimeout = 30 * time.Second
	interruptGrace       = time.Minute
	// Outlasts a guard, so that a node whose kubelet was cut off is reached once it has put itself back.
	runPatience = 150 * time.Second
)

// Script is a POSIX shell script to run as root on a node. It must be safe to run twice, since a cut
// stream is retried.
type Script struct {
	// Name appears in errors and in the API server's audit log.
	Name string
	// Text is constant: anything a user or a node supplied goes in Args or Stdin.
	Text string
	// Args appear in audit logs, so secrets go in Stdin.
	Args  []string
	Stdin []byte
	// Timeout bounds one attempt. Zero means 30 s.
	Timeout time.Duration
}

// ExitError is a script that ran to its end and failed.
type ExitError struct {
	Node, Script string
	Status       int
	Stderr       string
}

func (e *ExitError) Error() string {
	return fmt.Sprintf("%s on %s failed with status %d: %s", e.Script, e.Node, e.Status, e.Stderr)
}

// Run runs a script and returns its standard output. It waits out restarts of the kubelet and the API server.
func (h *Host) Run(ctx context.Context, script Script) ([]byte, error) {
	return h.run(ctx, script, runPatience)
}

// Command runs one program with Run.
func (h *Host) Command(ctx context.Context, argv ...string) ([]byte, error) {
	return h.Run(ctx, Script{Name: argv[0], Text: `"$@"`, Args: argv})
}

func (h *Host) run(ctx context.Context, script Script, patience time.Duration) (output []byte, err error) {
	began := time.Now()
	err = retry.Until(ctx, func(ctx context.Context) error {
		output, err = h.attempt(ctx, script)
		var exit *ExitError
		if err == nil || errors.As(err, &exit) || time.Since(began) > patience {
			return retry.Permanent(err)
		}
		return cmp.Or(h.replaceIfGone(ctx), err)
	})
	return output, err
}

// attempt trusts only the end marker: a stream that the kubelet's restart cut can report success.
func (h *Host) attempt(ctx context.Context, script Script) ([]byte, error) {
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	ctx, cancel := lingering(ctx, cmp.Or(script.Timeout, defaultScriptTimeout))
	defer cancel()
	marker := "cpjoin-end-" + rand.String(12)
	argv := append([]string{"sh", "-c", launchScript, "sh", marker, strconv.Itoa(len(script.Text)), script.Name}, script.Args...)
	var stdout, stderr lockedBuffer
	err := h.stream(ctx, argv, io.MultiReader(strings.NewReader(script.Text), bytes.NewReader(script.Stdin)), &stdout, &stderr)
	complaint := strings.TrimSpace(string(stderr.bytes()))
	output, trailer, found := bytes.Cut(stdout.bytes(), []byte("\n"+marker+" "))
	status, unfinished := 0, error(nil)
	if _, unfinished = fmt.Sscanf(string(trailer), "%d end", &status); !found || unfinished != nil {
		return nil, fmt.Errorf("running %s on %s: %w", script.Name, h.Node, streamError(err, complaint))
	}
	if status != 0 {
		return output, &ExitError{Node: h.Node, Script: script.Name, Status: status, Stderr: complaint}
	}
	return output, nil
}

// lingering ends a while after its parent. Closing a stream does not stop the script, which could
// then write a key after the undo has deleted the others. So an interrupt waits for it.
func lingering(parent context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(parent), timeout)
	stop := context.AfterFunc(parent, func() { time.AfterFunc(interruptGrace, cancel) })
	return ctx, func() {
		stop()
		cancel()
	}
}

func streamError(err error, stderr string) error {
	err = cmp.Or(err, errors.New("the stream was cut"))
	if stderr == "" {
		return err
	}
	return fmt.Errorf("%w: %s", err, stderr)
}

func (h *Host) stream(ctx context.Context, argv []string, stdin io.Reader, stdout, stderr io.Writer) error {
	target := h.pool.client.CoreV1().RESTClient().Post().
		Namespace(h.pool.options.Namespace).Resource("pods").Name(h.podName()).SubResource("exec").
		VersionedParams(&corev1.PodExecOptions{
			Container: containerName, Command: enter(argv...), Stdin: true, Stdout: true, Stderr: true,
		}, scheme.ParameterCodec).URL()
	websocket, err := remotecommand.NewWebSocketExecutor(h.pool.config, http.MethodGet, target.String())
	if err != nil {
		return err
	}
	spdy, err := remotecommand.NewSPDYExecutor(h.pool.config, http.MethodPost, target)
	if err != nil {
		return err
	}
	executor, err := remotecommand.NewFallbackExecutor(websocket, spdy, func(err error) bool {
		return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
	})
	if err != nil {
		return err
	}
	return executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdin: stdin, Stdout: stdout, Stderr: stderr})
}

// lockedBuffer is needed because a cancelled stream returns while its copiers may still write.
type lockedBuffer struct {
	mutex  sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(data []byte) (int, error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.buffer.Write(data)
}

func (b *lockedBuffer) bytes() []byte {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return bytes.Clone(b.buffer.Bytes())
}
