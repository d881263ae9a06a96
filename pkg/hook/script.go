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
	"github.com/cpjoin/cpjoin/pkg/operation"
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

// Effect is that of the step which runs the script.
func (s *Script) Effect() operation.Effect {
	return operation.Effect{Irreversible: []string{"whatever " + s.Name + " does, as root on each node"}}
}
