// Package hook runs the user's own commands around a node's turn: on the workstation, and as root on the node.
package hook

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"time"
)

// Node is what a hook is told of the node, in its environment.
type Node struct {
	Name string
	// Role is "control-plane" or "worker".
	Role    string
	Version string
}

func (n Node) environment() []string {
	return []string{"CPJOIN_NODE=" + n.Name, "CPJOIN_ROLE=" + n.Role, "CPJOIN_VERSION=" + n.Version}
}

// Commands are shell commands for the workstation. Each may be empty.
type Commands struct {
	BeforeNode, AfterNode string
	// Environment, if set, gives NAME=VALUE for what one command gets beyond this process's own.
	// forget is called once the command has ended.
	Environment func() (settings []string, forget func(), err error)
	Output      io.Writer
	// Log, if set, takes the output in place of Output: a whole line at a time, after the node's name.
	Log func(line string)
}

// Run runs one of the commands.
func (c Commands) Run(ctx context.Context, command string, node Node) error {
	shell := exec.CommandContext(ctx, "sh", "-c", command)
	if runtime.GOOS == "windows" {
		shell = exec.CommandContext(ctx, "cmd", "/C", command)
	}
	shell.Env = append(os.Environ(), node.environment()...)
	if c.Environment != nil {
		settings, forget, err := c.Environment()
		if err != nil {
			return err
		}
		defer forget()
		shell.Env = append(shell.Env, settings...)
	}
	shell.Stdout, shell.Stderr, shell.WaitDelay = c.Output, c.Output, time.Second
	if c.Log != nil {
		lines := &lineWriter{write: func(line string) { c.Log(node.Name + " | " + line) }}
		defer lines.flush()
		shell.Stdout, shell.Stderr = lines, lines
	}
	// What the command has left running in the background may keep the pipe open.
	if err := shell.Run(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return fmt.Errorf("it failed: %w", err)
	}
	return nil
}
