package host

import (
	"context"
	"io"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/rand"
)

// Local is the machine on which the plugin itself runs. Its first script ends those that a killed run has left, so only
// the holder of the machine's lock may ask for that with sweeps.
func Local(node string, sweeps bool) *Host {
	tries := newTries("local.unlocked." + rand.String(8))
	if sweeps {
		tries = newTries("local.locked."+rand.String(8), earlierRuns)
	}
	return &Host{Node: node, stream: execLocally, tries: tries}
}

func execLocally(ctx context.Context, argv []string, stdin io.Reader, stdout, stderr io.Writer) error {
	argv = slices.Concat(cleanEnvironment, argv)
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = stdin, stdout, stderr, time.Second
	// A session of its own, as an exec has, keeps the terminal's Ctrl-C from a script that is half way, and tells its
	// work from ours.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd.Run()
}
