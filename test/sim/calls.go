package sim

import (
	"context"
	"fmt"
	"hash/fnv"
	"runtime"
	"strings"
	"time"
)

// Call is one call across a seam.
type Call struct {
	// Name says what it is, and Number how many of that name there have been.
	Name   string
	Number int
	// Node is set for an exec.
	Node string
	// Acting means that it came from a plan, rather than from the checks before one.
	Acting bool
}

func (c Call) String() string { return fmt.Sprintf("%s#%d", c.Name, c.Number) }

// draw is a number that depends only on the seed and the text.
func draw(seed uint64, text string) uint64 {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(text))
	mixed := (hash.Sum64() ^ seed*0x9e3779b97f4a7c15) * 0xbf58476d1ce4e5b9
	return mixed ^ mixed>>31
}

// arrive takes a call to the cluster. Its time on the way is drawn from the seed, which so decides the order of
// calls that are made side by side. It returns the fault that is left for the caller to act out.
func (r *Run) arrive(ctx context.Context, call Call) (fault Fault, err error) {
	c, sent := r.cluster, call.Name+origin()
	c.Do(func() {
		c.sent[sent]++
		sent, call.Acting = fmt.Sprint(sent, c.sent[sent]), r.acting
	})
	if err := pause(ctx, 2*time.Millisecond+time.Duration(draw(c.seed, sent)%uint64(20*time.Millisecond))); err != nil {
		return "", r.unlessDead(err)
	}
	var cutOff bool
	c.Do(func() {
		if !r.isCutOff() {
			fault = r.strike(call)
		}
		cutOff = r.isCutOff()
	})
	if cutOff {
		_ = r.unlessDead(pause(ctx, silenceLimit))
		return "", errLinkCut
	}
	return fault, nil
}

// unlessDead keeps a dead run from spinning through its retries and its undo.
func (r *Run) unlessDead(err error) error {
	select {
	case <-r.over:
		time.Sleep(limbo / 1000)
	default:
	}
	return err
}

var origins memo[[48]uintptr, string]

// origin names the product's functions that are making a call. Two goroutines that make the same call at one instant
// differ in it, so the scheduler does not decide which comes first.
// Closures are left out, since builds name them differently.
func origin() string {
	var stack [48]uintptr
	depth := runtime.Callers(1, stack[:])
	return origins.get(stack, func() (names string) {
		for frames, more := runtime.CallersFrames(stack[:depth]), true; more; {
			var frame runtime.Frame
			frame, more = frames.Next()
			_, name, ours := strings.Cut(frame.Function, "/cpjoin/pkg/")
			if ours && !strings.Contains(name, ".func") && !strings.Contains(name, "wrap") {
				names += " " + name
			}
		}
		return names
	})
}
