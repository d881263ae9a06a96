package host

import (
	"bufio"
	"context"
	_ "embed"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/cpjoin/cpjoin/pkg/retry"
)

var (
	//go:embed scripts/reach.sh
	reachScript string
	//go:embed scripts/listen.sh
	listenScript string
)

// Unreachable tries each host:port from the node, and returns the reason for each that fails.
func (h *Host) Unreachable(ctx context.Context, addresses ...string) (map[string]string, error) {
	var args []string
	for _, address := range addresses {
		hostname, port, err := net.SplitHostPort(address)
		if err != nil {
			return nil, err
		}
		args = append(args, hostname, port)
	}
	output, err := h.Run(ctx, Script{Name: "try-addresses", Text: reachScript, Args: args})
	reasons := map[string]string{}
	for line := range strings.Lines(string(output)) {
		if fields := strings.SplitN(strings.TrimSpace(line), " ", 3); len(fields) == 3 {
			reasons[net.JoinHostPort(fields[0], fields[1])] = strings.ToLower(fields[2])
		}
	}
	return reasons, err
}

// Listen accepts connections on the node until stop is called. With something listening, a firewall
// that rejects can be told from a port that is merely closed.
func (h *Host) Listen(ctx context.Context, addresses ...string) (stop func(), err error) {
	return retry.PastDenial(ctx, func() (func(), error) { return h.listen(ctx, addresses) })
}

func (h *Host) listen(ctx context.Context, addresses []string) (stop func(), err error) {
	argv := []string{paceVariable + strconv.Itoa(retry.Pace(ctx)), "sh", "-c", listenScript, "listen"}
	for _, address := range addresses {
		argv = append(argv, "--listen="+address)
	}
	ctx, cancel := retry.Within(ctx, time.Minute)
	stdin, closeStdin := io.Pipe()
	output, stdout := io.Pipe()
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		stdout.CloseWithError(h.stream(ctx, argv, stdin, stdout, io.Discard))
	}()
	lines := bufio.NewReader(output)
	first, err := lines.ReadString('\n')
	go func() { _, _ = io.Copy(io.Discard, lines) }()
	stop = func() {
		closeStdin.Close()
		<-ended
		cancel()
	}
	if !strings.HasPrefix(first, "Listening") {
		stop()
		return nil, fmt.Errorf("listening on %s on %s: %w",
			addresses, h.Node, streamError(err, strings.TrimSpace(first)))
	}
	return stop, nil
}
