// Package sim is a kubeadm cluster in memory, on the fake clock of testing/synctest. The verbs' real code runs on it.
//
// It stands in at three seams: a helper pod's exec, the API's transport, and the connection to an etcd member.
// One mutex guards the whole model. Exported methods take it;
// all others expect it to be held, and only sleep lets go of it.
package sim

import (
	"fmt"
	"sync"
	"time"

	"github.com/cpjoin/cpjoin/test/sim/api"
	simetcd "github.com/cpjoin/cpjoin/test/sim/etcd"
)

// Cluster is the simulated world: machines, etcd, the API, and the runs of cpjoin against them.
type Cluster struct {
	API   *api.Server
	Etcd  *simetcd.Cluster
	Nodes []*Node

	byName   map[string]*Node
	latency  Latency
	topology Topology
	seed     uint64
	began    time.Time
	trace    func(format string, args ...any)

	mutex   sync.Mutex
	stopped bool
	// changed means that the invariants must be looked at again.
	changed bool
	timers  int
	turns   int
	streams map[*stream]bool
	// podNodes names the node of each pod that a run has asked for.
	podNodes map[string]string
	// crashingImage is one whose containers keep exiting.
	crashingImage string
	// secrets is nil unless a scenario is about them.
	secrets storedSecrets
	runs    []*Run
	faults
	judge
}

// Node returns the machine of that name.
func (c *Cluster) Node(name string) *Node { return c.byName[name] }

// Do runs a function that reads or changes the model. It must not wait.
func (c *Cluster) Do(act func()) {
	c.mutex.Lock()
	defer c.unlock()
	act()
}

// unlock ends an event.
func (c *Cluster) unlock() {
	defer c.mutex.Unlock()
	c.actor, c.caller = simetcd.ByFault, nil
	if c.changed && !c.stopped {
		c.changed = false
		c.cutBrokenStreams()
		c.checkInvariants()
	}
}

// spread keeps two timers from firing at one instant, where the scheduler would choose their order.
func (c *Cluster) spread(wait time.Duration) time.Duration {
	c.timers++
	return wait + time.Duration(c.timers%9973)
}

func (c *Cluster) after(wait time.Duration, act func()) {
	time.AfterFunc(c.spread(wait), func() {
		c.Do(func() {
			if !c.stopped {
				act()
			}
		})
	})
}

func (c *Cluster) logf(format string, args ...any) {
	if c.trace != nil && !c.stopped {
		c.trace("%8.3f %s", time.Since(c.began).Seconds(), fmt.Sprintf(format, args...))
	}
}

// Close stops everything, so that the bubble can end.
func (c *Cluster) Close() {
	c.Do(func() {
		c.stopped = true
		for _, r := range c.runs {
			r.die()
		}
		for _, n := range c.Nodes {
			n.killProcesses(func(*process) bool { return true })
		}
		c.cutBrokenStreams()
		c.API.CloseWatches()
	})
	for _, r := range c.runs {
		<-r.ended
	}
	time.Sleep(100 * limbo)
}

// memo shares what is costly to make, and never changes, between clusters.
type memo[K comparable, V any] struct{ values sync.Map }

func (m *memo[K, V]) get(key K, build func() V) V {
	value, known := m.values.Load(key)
	if !known {
		value, _ = m.values.LoadOrStore(key, build())
	}
	return value.(V)
}

// must is for errors that only a mistake in the model can cause.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
