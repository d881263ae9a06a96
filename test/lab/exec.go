//go:build linux

package lab

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

// command ends with SIGTERM when ctx does, because runc passes that signal on and cannot pass on SIGKILL.
func command(ctx context.Context, argv ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 5 * time.Second
	return cmd
}

func run(ctx context.Context, argv ...string) error {
	_, err := output(command(ctx, argv...))
	return err
}

// output returns what cmd printed, even if it failed. The error carries its arguments and standard error.
func output(cmd *exec.Cmd) (string, error) {
	return outputAs(strings.Join(cmd.Args, " "), cmd)
}

func outputAs(description string, cmd *exec.Cmd) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil {
		return stdout.String(), fmt.Errorf("%s: %w: %s", description, err, strings.TrimSpace(stderr.String()))
	}
	return stdout.String(), nil
}

// startDetached starts a process that outlives this one, with its output in a file.
func startDetached(cmd *exec.Cmd, logPath string) error {
	log, err := os.OpenFile(logPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd.Start()
}

// eventually retries check until it passes. On giving up it returns the last reason that check gave.
func eventually(ctx context.Context, limit time.Duration, what string, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var reason error
	for {
		err := check(ctx)
		if err == nil {
			return nil
		}
		if reason == nil || ctx.Err() == nil {
			reason = err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w: %w", what, ctx.Err(), reason)
		case <-time.After(200 * time.Millisecond):
		}
	}
}
