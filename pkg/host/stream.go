package host

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/url"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/streaming/pkg/httpstream"
)

// Exec runs one command through a helper pod, in its node's namespaces.
// argv may begin with variables, as env's arguments do.
// Every script, file and connection passes through it, so it is all that a simulated node has to provide.
type Exec func(
	ctx context.Context, namespace, pod string, argv []string, stdin io.Reader, stdout, stderr io.Writer,
) error

// exec is one exec in the node's namespaces, over WebSocket or else SPDY.
func (h *Host) exec(ctx context.Context, argv []string, stdin io.Reader, stdout, stderr io.Writer) error {
	return h.execOver(h.webSocketOrSPDY)(ctx, argv, stdin, stdout, stderr)
}

func (h *Host) execOver(connect func(*url.URL) (remotecommand.Executor, error)) streamFunc {
	return func(ctx context.Context, argv []string, stdin io.Reader, stdout, stderr io.Writer) error {
		if exec := h.pool.options.Exec; exec != nil {
			return exec(ctx, h.pool.options.Namespace, h.podName(), argv, stdin, stdout, stderr)
		}
		executor, err := connect(h.pool.client.CoreV1().RESTClient().Post().
			Namespace(h.pool.options.Namespace).Resource("pods").Name(h.podName()).SubResource("exec").
			VersionedParams(&corev1.PodExecOptions{
				Container: containerName, Command: enter(argv...), Stdin: true, Stdout: true, Stderr: true,
			}, scheme.ParameterCodec).URL())
		if err != nil {
			return err
		}
		return executor.StreamWithContext(ctx,
			remotecommand.StreamOptions{Stdin: stdin, Stdout: stdout, Stderr: stderr})
	}
}

func (h *Host) spdy(target *url.URL) (remotecommand.Executor, error) {
	return remotecommand.NewSPDYExecutor(h.pool.config, http.MethodPost, target)
}

func (h *Host) webSocketOrSPDY(target *url.URL) (remotecommand.Executor, error) {
	websocket, err := remotecommand.NewWebSocketExecutor(h.pool.config, http.MethodGet, target.String())
	if err != nil {
		return nil, err
	}
	spdy, err := h.spdy(target)
	if err != nil {
		return nil, err
	}
	return remotecommand.NewFallbackExecutor(websocket, spdy, func(err error) bool {
		return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
	})
}

// lockedBuffer is a buffer that is safe for concurrent use, since a cancelled stream returns while its copiers may
// still write.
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
