package hook

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cpjoin/cpjoin/pkg/configfile"
	"github.com/cpjoin/cpjoin/pkg/host"
)

//go:embed script.sh
var runScript string

// Script is the user's script for the nodes.
type Script struct {
	// Name is the file's, for the plan.
	Name string
	Text string
	// Timeout bounds it on one node.
	Timeout time.Duration
	// Log is given each line that it prints, with the node's name.
	Log func(line string)
}

// ScriptText returns a file's content as a node's shell wants it, which takes no byte-order mark or carriage return.
func ScriptText(file []byte) (string, error) {
	text := strings.ReplaceAll(configfile.Text(file), "\r\n", "\n")
	switch {
	case len(file) > host.MaxFileSize:
		return "", fmt.Errorf("it is larger than %d MiB; have a short script fetch the rest", host.MaxFileSize>>20)
	case strings.TrimSpace(text) == "":
		return "", errors.New("it is empty")
	case strings.Contains(text, "\x00"):
		return "", errors.New("it is not text; name a script, for sh or with a #! line")
	}
	return text, nil
}

// Description is the script's step in a plan.
func (s *Script) Description() string { return "run " + s.Name + " there, as root" }

// Run runs the script to its end, even if the workstation goes away or the script restarts the container runtime.
// The text may hold secrets, so it travels on standard input.
func (s *Script) Run(ctx context.Context, on *host.Host, node Node) error {
	log := &lineWriter{write: func(line string) { s.Log(node.Name + " | " + line) }}
	_, err := on.RunDetachedShowing(ctx, "run-script", host.Script{
		Name: "run-script", Text: runScript, Args: node.environment(), Stdin: []byte(s.Text), Timeout: s.Timeout,
		UsersTimeout: true,
	}, log)
	log.flush()
	if exit, failed := errors.AsType[*host.ExitError](err); failed {
		return fmt.Errorf("it failed with status %d; its log is above", exit.Status)
	}
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		return fmt.Errorf("%w; --run-timeout allows it longer", err)
	}
	return err
}

// lineWriter passes on whole lines, so that those of several nodes do not mix.
type lineWriter struct {
	write func(line string)
	rest  string
}

func (w *lineWriter) Write(text []byte) (int, error) {
	lines := strings.Split(w.rest+string(text), "\n")
	for _, line := range lines[:len(lines)-1] {
		// A progress bar redraws its line; only its last state is of use.
		line = strings.TrimRight(line, "\r")
		w.write(line[strings.LastIndexByte(line, '\r')+1:])
	}
	w.rest = lines[len(lines)-1]
	return len(text), nil
}

func (w *lineWriter) flush() {
	if w.rest != "" {
		_, _ = w.Write([]byte("\n"))
	}
}
