package controlplane

import (
	"context"
	_ "embed"
	"fmt"
	"time"

	"github.com/cpjoin/cpjoin/pkg/host"
)

//go:embed working.sh
var workingScript string

const workInterval = 30 * time.Second

// work is what a pod's processes have done since they started.
type work struct{ centiseconds, bytes int64 }

// busySince tells a component that receives, reads or indexes its data from one that only waits, and logs that.
func (w work) busySince(earlier work) bool {
	const (
		tenthOfACore = int64(workInterval / (100 * time.Millisecond))
		slowLink     = 100 << 10 * int64(workInterval/time.Second)
	)
	return w.centiseconds-earlier.centiseconds >= tenthOfACore || w.bytes-earlier.bytes >= slowLink
}

// awaitIdle returns nil once the pod has not been busy for that long.
func (p StaticPod) awaitIdle(ctx context.Context, limit time.Duration) error {
	var earlier work
	for deadline := time.Now().Add(limit); time.Now().Before(deadline); {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(workInterval):
		}
		output, err := p.Host.Run(ctx, host.Script{
			Name: "measure-work", Text: processesScript + workingScript,
			Args: []string{fullName(p.Manifest, p.Host.Node)},
		})
		var now work
		if _, unread := fmt.Sscan(string(output), &now.centiseconds, &now.bytes); err != nil || unread != nil {
			continue
		}
		if now.busySince(earlier) {
			deadline = time.Now().Add(limit)
		}
		earlier = now
	}
	return nil
}
