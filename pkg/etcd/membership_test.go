package etcd_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cpjoin/cpjoin/pkg/etcd"
	simetcd "github.com/cpjoin/cpjoin/test/sim/etcd"
)

// fixture is a simulated cluster of members n1, n2 and so on, of which n1 leads, and a real Client of it.
type fixture struct {
	*testing.T
	*simetcd.Cluster
	ctx    context.Context
	client *etcd.Client
	disks  [10]simetcd.Disk
	// hook, if set, sees every call.
	hook simetcd.Hook
}

func peer(n int) string      { return fmt.Sprintf("https://10.0.0.%d:2380", n) }
func clientURL(n int) string { return fmt.Sprintf("https://10.0.0.%d:2379", n) }

// simulate runs a test in a bubble, and fails it if a rule was broken. Taking a snapshot first is for the verbs.
func simulate(t *testing.T, name string, members int, test func(*fixture)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			f := &fixture{T: t, Cluster: simetcd.New()}
			var processes []simetcd.Process
			for n := 1; n <= members; n++ {
				processes = append(processes, f.process(n))
			}
			seeds := []string{clientURL(1), clientURL(2), clientURL(3), clientURL(4), clientURL(5)}
			f.Bootstrap(processes...)
			credentials, err := simetcd.Credentials()
			f.succeeds(err)
			f.client, err = etcd.NewClient(credentials, seeds, nil)
			f.succeeds(err)
			defer f.client.Close()
			f.ctx = etcd.WithConnector(t.Context(),
				f.Connector(func(ctx context.Context, call simetcd.Call, serve func() error) error {
					if f.hook != nil {
						return f.hook(ctx, call, serve)
					}
					return serve()
				}))
			test(f)
			for _, violation := range f.Violations() {
				if violation.Rule != simetcd.NoSnapshot {
					t.Error(violation)
				}
			}
		})
	})
}

func (f *fixture) process(n int) simetcd.Process {
	return simetcd.Process{
		Name: fmt.Sprint("n", n), PeerURL: peer(n), ClientURL: clientURL(n), Version: "3.5.21",
		Disk: &f.disks[n], Existing: true,
	}
}

func (f *fixture) kill(members ...int) {
	for _, n := range members {
		f.Stop(peer(n), simetcd.ByFault)
	}
}

func (f *fixture) add(n int) error {
	_, err := f.client.AddLearner(f.ctx, peer(n))
	return err
}

func (f *fixture) startLearner(n int) {
	f.Helper()
	f.succeeds(f.add(n))
	f.succeeds(f.Start(f.process(n)))
	f.succeeds(f.client.AwaitCaughtUp(f.ctx, peer(n)))
}

func (f *fixture) succeeds(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) fails(err error, with string) {
	f.Helper()
	if err == nil || !strings.Contains(err.Error(), with) {
		f.Fatalf("got %v, want an error with %q", err, with)
	}
}

// did compares the changes that the client made, such as "Remove 3", with those wanted.
func (f *fixture) did(want ...string) {
	f.Helper()
	var got []string
	for _, act := range f.Acts() {
		if act.Cause == simetcd.ByRun {
			got = append(got,
				act.Kind+" "+strings.TrimSuffix(strings.TrimPrefix(act.PeerURL, "https://10.0.0."), ":2380"))
		}
	}
	if !slices.Equal(got, want) {
		f.Errorf("did %q, want %q", got, want)
	}
}

func TestGrowingToFiveAndShrinkingToOne(t *testing.T) {
	simulate(t, "leader first", 1, func(f *fixture) {
		for n := 2; n <= 5; n++ {
			f.startLearner(n)
			f.succeeds(f.client.Promote(f.ctx, peer(n)))
		}
		for n := 1; n <= 4; n++ {
			f.succeeds(f.client.Remove(f.ctx, peer(n)))
		}
		f.did("AddLearner 2", "Promote 2", "AddLearner 3", "Promote 3", "AddLearner 4", "Promote 4", "AddLearner 5",
			"Promote 5",
			"MoveLeader 2", "Remove 1", "MoveLeader 3", "Remove 2", "MoveLeader 4", "Remove 3",
			"MoveLeader 5", "Remove 4")
		f.fails(f.client.Remove(f.ctx, peer(5)), "only 0 of the 0 other etcd voters")
	})
}

// Each call of a join and of a leader's removal fails in turn, before or after it has taken effect.
func TestEachChangeIsMadeOnceWhateverCallFails(t *testing.T) {
	for _, served := range []bool{false, true} {
		for strike, struck := int32(1), true; struck; strike++ {
			struck = false
			simulate(t, fmt.Sprintf("call %d served %t", strike, served), 3, func(f *fixture) {
				var calls atomic.Int32
				f.hook = func(_ context.Context, _ simetcd.Call, serve func() error) error {
					if calls.Add(1) != strike {
						return serve()
					}
					if served {
						_ = serve()
					}
					return io.ErrUnexpectedEOF
				}
				f.startLearner(4)
				f.succeeds(f.client.Promote(f.ctx, peer(4)))
				f.succeeds(f.client.YieldForRemoval(f.ctx, peer(1)))
				f.succeeds(f.client.Remove(f.ctx, peer(1)))
				struck = calls.Load() >= strike
				// A follower that seems unhealthy is passed over as the successor.
				successor := f.Members()[slices.IndexFunc(f.Members(), func(m simetcd.Member) bool { return m.Leader })]
				f.did("AddLearner 4", "Promote 4", "MoveLeader "+successor.Name[1:], "Remove 1")
			})
		}
	}
}

func TestAddLearner(t *testing.T) {
	simulate(t, "not while a voter is down", 3, func(f *fixture) {
		f.kill(3)
		f.fails(f.add(4), "n3 is not healthy")
		f.did()
	})
	simulate(t, "not while an alarm is set", 3, func(f *fixture) {
		f.SetAlarm(peer(2), true)
		f.fails(f.add(4), "NOSPACE on n2")
		f.did()
	})
	simulate(t, "waits for a voter that comes back", 3, func(f *fixture) {
		f.kill(1)
		time.AfterFunc(20*time.Second, func() { _ = f.Start(f.process(1)) })
		f.succeeds(f.add(4))
		f.did("AddLearner 4")
	})
	simulate(t, "a second time returns the membership", 1, func(f *fixture) {
		for range 2 {
			status, err := f.client.AddLearner(f.ctx, peer(2))
			if member, found := status.ByPeerURL(peer(2)); err != nil || !found || !member.Learner ||
				len(status.Members) != 2 {
				f.Errorf("got %+v, %v", status, err)
			}
		}
		f.did("AddLearner 2")
	})
	simulate(t, "an interrupt waits for the answer", 1, func(f *fixture) {
		var interrupt context.CancelFunc
		f.ctx, interrupt = context.WithCancel(f.ctx)
		defer interrupt()
		f.hook = func(ctx context.Context, call simetcd.Call, serve func() error) error {
			if call.Writes() {
				interrupt()
				time.Sleep(3 * time.Second)
				f.succeeds(ctx.Err())
			}
			return serve()
		}
		f.succeeds(f.add(2))
		f.did("AddLearner 2")
	})
}

func TestAwaitCaughtUp(t *testing.T) {
	simulate(t, "waits out a long copy", 3, func(f *fixture) {
		f.CatchUp = 3 * time.Minute
		began := time.Now()
		f.startLearner(4)
		if took := time.Since(began); took < f.CatchUp || took > f.CatchUp+time.Second {
			f.Errorf("it took %s", took)
		}
	})
	simulate(t, "says how far a learner is that is cut off", 1, func(f *fixture) {
		f.startLearner(2)
		f.Isolate(peer(2), true)
		ctx, cancel := context.WithTimeout(f.ctx, 10*time.Second)
		defer cancel()
		f.fails(f.client.AwaitCaughtUp(ctx, peer(2)), "n2 has applied")
	})
	simulate(t, "gives up on a stranger", 1, func(f *fixture) {
		f.fails(f.client.AwaitCaughtUp(f.ctx, peer(2)), "no member at")
	})
}

// etcd itself would promote most of these, and a cluster of one would lose its quorum.
func TestPromoteRefuses(t *testing.T) {
	for problem, spoil := range map[string]func(*fixture){
		"the learner is not healthy": func(f *fixture) { f.kill(4) },
		"see that its peer port":     func(f *fixture) { f.Isolate(peer(4), true) },
		"n2 is not healthy":          func(f *fixture) { f.kill(2) },
		"has an alarm":               func(f *fixture) { f.SetAlarm(peer(1), true) },
		"no etcd member answers":     func(f *fixture) { f.kill(1, 2) },
	} {
		simulate(t, problem, 3, func(f *fixture) {
			f.startLearner(4)
			spoil(f)
			f.fails(f.client.Promote(f.ctx, peer(4)), problem)
			f.did("AddLearner 4")
		})
	}
	simulate(t, "a learner that never started", 1, func(f *fixture) {
		f.succeeds(f.add(2))
		f.fails(f.client.Promote(f.ctx, peer(2)), "it has never started")
		f.fails(f.client.Promote(f.ctx, peer(3)), "no member at")
		f.succeeds(f.client.Remove(f.ctx, peer(2)))
		f.did("AddLearner 2", "Remove 2")
	})
}

func TestRemoveKeepsTheQuorum(t *testing.T) {
	for _, c := range []struct {
		members, remove int
		dead            []int
		refusal         string
	}{
		{members: 2, remove: 2},
		{members: 2, remove: 2, dead: []int{2}, refusal: "no etcd member answers"},
		{members: 3, remove: 3, dead: []int{3}},
		{members: 3, remove: 1, dead: []int{1}},
		{members: 3, remove: 2, dead: []int{3}, refusal: "only 1 of the 2 other"},
		{members: 4, remove: 2, dead: []int{4}},
		{members: 5, remove: 2, dead: []int{5}},
		{members: 5, remove: 5, dead: []int{4, 5}},
		{members: 5, remove: 2, dead: []int{4, 5}, refusal: "only 2 of the 4 other"},
	} {
		simulate(t, fmt.Sprintf("n%d of %d with %v dead", c.remove, c.members, c.dead), c.members, func(f *fixture) {
			f.kill(c.dead...)
			if c.refusal != "" {
				f.fails(f.client.YieldForRemoval(f.ctx, peer(c.remove)), c.refusal)
				f.fails(f.client.Remove(f.ctx, peer(c.remove)), c.refusal)
				f.did()
				return
			}
			f.succeeds(f.client.Remove(f.ctx, peer(c.remove)))
			f.succeeds(f.client.Remove(f.ctx, peer(c.remove)))
			f.did(fmt.Sprint("Remove ", c.remove))
		})
	}
}

func TestYielding(t *testing.T) {
	simulate(t, "for a removal passes over a dead successor", 5, func(f *fixture) {
		f.kill(2)
		f.succeeds(f.client.YieldForRemoval(f.ctx, peer(1)))
		f.did("MoveLeader 3")
	})
	simulate(t, "moves only a leader", 3, func(f *fixture) {
		f.succeeds(f.client.YieldLeadership(f.ctx, peer(3)))
		f.did()
		f.succeeds(f.client.YieldLeadership(f.ctx, peer(1)))
		f.did("MoveLeader 2")
		f.fails(f.client.YieldLeadership(f.ctx, peer(4)), "no member has the peer URL")
	})
	simulate(t, "an only voter has no successor in a learner", 1, func(f *fixture) {
		f.startLearner(2)
		f.succeeds(f.client.YieldLeadership(f.ctx, peer(1)))
		f.did("AddLearner 2")
	})
	simulate(t, "no restart while another voter is cut off", 5, func(f *fixture) {
		f.Isolate(peer(5), true)
		f.fails(f.client.YieldLeadership(f.ctx, peer(2)), "n5 is not healthy: it has no leader")
	})
	simulate(t, "no restart while an alarm is set", 1, func(f *fixture) {
		f.SetAlarm(peer(1), true)
		f.fails(f.client.YieldLeadership(f.ctx, peer(1)), "NOSPACE on n1")
	})
}

func TestStatusAsksEachMember(t *testing.T) {
	simulate(t, "a voter that cannot read", 3, func(f *fixture) {
		f.hook = func(_ context.Context, call simetcd.Call, serve func() error) error {
			if call == (simetcd.Call{Method: "Read", URL: clientURL(2)}) {
				return errors.New("request timed out")
			}
			return serve()
		}
		status, err := f.client.Status(f.ctx)
		f.succeeds(err)
		f.fails(status.Healthy(), "n2 is not healthy: request timed out")
	})
}
