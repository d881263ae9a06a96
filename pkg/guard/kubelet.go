package guard

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

//go:embed kubelet_before.sh
var kubeletBeforeScript string

// WriteForKubelet is Write for files that the kubelet reads as it starts. Should one start on them before
// RestartKubelet, as after a reboot, a restore restarts that one too.
func (g *Guard) WriteForKubelet(ctx context.Context, files ...host.File) error {
	writing, err := host.Writing(files...)
	if err != nil {
		return err
	}
	writing.Text = kubeletBeforeScript + writing.Text
	return g.Run(ctx, writing)
}

// RestartKubelet restarts the kubelet under an armed guard, and returns when, by the node's clock.
// If that kubelet exits before the guard is held or confirmed, the node restores at once, by itself.
// Success proves that exec works through the new kubelet.
func (g *Guard) RestartKubelet(ctx context.Context) (time.Time, error) {
	// The token keeps a retry, after the restart has cut the stream, from restarting it again.
	if _, err := g.call(ctx, "restart-kubelet", rand.String(12)); err != nil {
		return time.Time{}, err
	}
	var started time.Time
	err := retry.For(ctx, 2*Timeout, func(ctx context.Context) error {
		var err error
		started, err = g.kubeletStarted(ctx)
		if errors.Is(err, ErrFired) {
			return retry.Permanent(err)
		}
		return err
	})
	return started, err
}

// KubeletStillRuns fails if the kubelet that RestartKubelet started has exited.
func (g *Guard) KubeletStillRuns(ctx context.Context) error {
	_, err := g.kubeletStarted(ctx)
	return err
}

func (g *Guard) kubeletStarted(ctx context.Context) (time.Time, error) {
	output, err := g.call(ctx, "kubelet-started")
	if err != nil {
		return time.Time{}, err
	}
	seconds, err := strconv.ParseFloat(strings.TrimSpace(string(output)), 64)
	if err != nil {
		return time.Time{}, fmt.Errorf("the restarted kubelet on %s is not running", g.host.Node)
	}
	whole, fraction := math.Modf(seconds)
	return time.Unix(int64(whole), int64(fraction*float64(time.Second))), nil
}
