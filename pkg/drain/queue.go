package drain

import (
	"context"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/intstr"
)

// passable is how many prepared nodes may wait for a budget before the queue stops looking behind them.
const passable = 32

// Queue decides when each of many nodes is prepared, and when it is taken out of service. Nodes that are out at once
// share a zone, and their drains together ask no budget for more than it allows. A slot that frees is filled at once.
//
// A node joins, prepares, awaits its slot, is drained, and leaves. It is safe for concurrent use.
type Queue struct {
	// Slots is how many nodes are out at once, and Ahead how many more are prepared meanwhile.
	Slots, Ahead int

	mutex sync.Mutex
	// turns are the nodes that have joined and not left, in order.
	turns []*Turn
	// evicting counts, by budget, the pods of the drains that are under way.
	evicting map[string]int
	// room is closed once another node may join.
	room chan struct{}
}

// Slots is how many of so many workers --max-unavailable lets out at once.
// It rounds down, as a Deployment does, but never to none.
func Slots(maxUnavailable intstr.IntOrString, workers int) int {
	count, _ := intstr.GetScaledValueFromIntOrPercent(&maxUnavailable, workers, false) // the command has checked it
	return max(1, count)
}

// Entrant describes a node to the queue.
type Entrant struct {
	Zone string
	// Slow means that its preparation takes long, so nodes behind it may go first.
	Slow bool
	// Out means that it is out of service already.
	Out bool
}

// Turn is one node's place in a queue.
type Turn struct {
	Entrant
	queue    *Queue
	prepared bool
	demand   Demand
	granted  chan struct{}
}

// Join returns once it is time to prepare the next node. Nodes join one at a time, zone by zone.
func (q *Queue) Join(ctx context.Context, entrant Entrant) (*Turn, error) {
	room := make(chan struct{})
	q.update(func() { q.room = room })
	if err := wait(ctx, room); err != nil {
		return nil, err
	}
	turn := &Turn{Entrant: entrant, queue: q, granted: make(chan struct{})}
	if turn.Out {
		close(turn.granted)
	}
	q.update(func() { q.turns = append(q.turns, turn) })
	return turn, nil
}

// Await returns once the node may be taken out of service.
func (t *Turn) Await(ctx context.Context, demand Demand) error {
	t.queue.update(func() {
		t.prepared, t.demand = true, demand
		if t.Out {
			t.queue.count(demand, 1)
		}
	})
	return wait(ctx, t.granted)
}

// Drained lets others draw on the node's budgets. The node keeps its slot.
func (t *Turn) Drained() {
	t.queue.update(func() {
		if t.Out {
			t.queue.count(t.demand, -1)
			t.demand = nil
		}
	})
}

// Leave gives up the node's slot, or its place in the queue.
func (t *Turn) Leave() {
	t.Drained()
	t.queue.update(func() {
		t.queue.turns = slices.DeleteFunc(t.queue.turns, func(other *Turn) bool { return other == t })
	})
}

func wait(ctx context.Context, until <-chan struct{}) error {
	select {
	case <-until:
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

// update makes a change, and lets go on whoever now may.
func (q *Queue) update(change func()) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	change()
	q.fillSlots()
	if q.room != nil && q.hasRoom() {
		close(q.room)
		q.room = nil
	}
}

func (q *Queue) fillSlots() {
	free := q.Slots
	for _, t := range q.turns {
		if t.Out {
			free--
		}
	}
	for _, t := range q.turns {
		switch {
		case free <= 0, t.Zone != q.turns[0].Zone, !t.Out && !t.prepared && !t.Slow:
			return
		case !t.Out && t.prepared && q.fits(t.demand):
			t.Out = true
			free--
			q.count(t.demand, 1)
			close(t.granted)
		}
	}
}

// hasRoom does not count a node that waits for a budget as one that is ready for the next slot.
func (q *Queue) hasRoom() bool {
	var ahead, blocked int
	for _, t := range q.turns {
		switch {
		case t.Out:
		case t.prepared && !q.fits(t.demand):
			blocked++
		default:
			ahead++
		}
	}
	return ahead < q.Ahead && ahead+blocked < q.Ahead+passable
}

// fits lets a drain have a budget to itself however many pods it evicts, since the API then paces it.
func (q *Queue) fits(demand Demand) bool {
	for name, share := range demand {
		if others := q.evicting[name]; others > 0 && others+share.Pods > share.Allowed {
			return false
		}
	}
	return true
}

func (q *Queue) count(demand Demand, sign int) {
	if q.evicting == nil {
		q.evicting = map[string]int{}
	}
	for name, share := range demand {
		q.evicting[name] += sign * share.Pods
	}
}
