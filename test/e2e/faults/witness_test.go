//go:build e2e && linux

package faults

import (
	"context"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/cpjoin/cpjoin/test/harness"
)

const (
	keyPrefix = "/cpjoin-faults/"
	callLimit = time.Second
	interval  = 100 * time.Millisecond
	// An election takes a second or two, and on a busy machine there can be several.
	stallLimit = 20 * time.Second
)

// witness writes numbered keys straight to etcd, and watches its quorum. No case takes down a member that the
// cluster needs, so any loss is cpjoin's doing.
type witness struct {
	rig     *harness.Rig
	clients map[int]*clientv3.Client

	mutex        sync.Mutex
	acknowledged []int
	longestStall time.Duration
	losses       []string
}

func newWitness(t *testing.T, rig *harness.Rig) *witness {
	t.Helper()
	w := &witness{rig: rig, clients: map[int]*clientv3.Client{}}
	for _, node := range rig.Nodes() {
		w.clients[node] = rig.EtcdAs(t, 1, node)
	}
	var watching sync.WaitGroup
	watching.Go(func() { w.write(t.Context()) })
	watching.Go(func() { w.watchQuorum(t.Context()) })
	t.Cleanup(watching.Wait)
	return w
}

func (w *witness) write(ctx context.Context) {
	nodes, turn, last := w.rig.Nodes(), 0, time.Now()
	for number := 1; ctx.Err() == nil; number++ {
		call, cancel := context.WithTimeout(ctx, callLimit)
		_, err := w.client(nodes[turn%len(nodes)]).Put(call, keyPrefix+strconv.Itoa(number), strconv.Itoa(number))
		cancel()
		w.mutex.Lock()
		w.longestStall = max(w.longestStall, time.Since(last))
		if err == nil {
			w.acknowledged, last = append(w.acknowledged, number), time.Now()
		} else {
			turn++
		}
		w.mutex.Unlock()
		time.Sleep(interval)
	}
}

// client does not wait out the back-off from a time when the node had no member.
func (w *witness) client(node int) *clientv3.Client {
	w.clients[node].ActiveConnection().ResetConnectBackoff()
	return w.clients[node]
}

// watchQuorum catches a loss too short to stall the writer for long:
// fewer than a majority of the voters have a process.
func (w *witness) watchQuorum(ctx context.Context) {
	var voters []netip.Addr
	for short := 0; ctx.Err() == nil; time.Sleep(interval) {
		running := slices.DeleteFunc(w.rig.Nodes(), func(node int) bool { return !w.listens(ctx, node) })
		if listed := w.voters(ctx, running); listed != nil {
			voters = listed
		}
		up := slices.DeleteFunc(running, func(node int) bool {
			return !slices.Contains(voters, w.rig.Node(node).Address)
		})
		// One look can fall between a member's removal and the others' knowing of it.
		short++
		if voters == nil || len(up) > len(voters)/2 {
			short = 0
		} else if short == 3 && ctx.Err() == nil {
			w.mutex.Lock()
			w.losses = append(w.losses, fmt.Sprintf("at %s the voters were %v, and only nodes %v ran one",
				time.Now().Format(time.TimeOnly), voters, up))
			w.mutex.Unlock()
		}
	}
}

func (w *witness) listens(ctx context.Context, node int) bool {
	ctx, cancel := context.WithTimeout(ctx, callLimit/2)
	defer cancel()
	conn, err := w.rig.Dial(ctx, "tcp", netip.AddrPortFrom(w.rig.Node(node).Address, 2379).String())
	if err == nil {
		conn.Close()
	}
	return err == nil
}

// voters asks for a member's own view, which it gives without a quorum too.
func (w *witness) voters(ctx context.Context, running []int) (voters []netip.Addr) {
	for _, node := range running {
		call, cancel := context.WithTimeout(ctx, callLimit)
		list, err := w.client(node).MemberList(call, clientv3.WithSerializable())
		cancel()
		if err != nil {
			continue
		}
		for _, member := range list.Members {
			if peer, err := url.Parse(member.PeerURLs[0]); err == nil && !member.IsLearner {
				voters = append(voters, netip.MustParseAddr(peer.Hostname()))
			}
		}
		return voters
	}
	return nil
}

func (w *witness) written() []int {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return slices.Clone(w.acknowledged)
}

// expectNothingLost reads every key so far from each member.
func (w *witness) expectNothingLost(t *testing.T, members []int, writtenBefore int) {
	t.Helper()
	acknowledged := w.written()
	w.mutex.Lock()
	stall, losses := w.longestStall, w.losses
	w.longestStall, w.losses = 0, nil
	w.mutex.Unlock()
	t.Logf("%d writes were acknowledged, and the longest wait for one was %s",
		len(acknowledged)-writtenBefore, stall.Round(interval))
	if len(acknowledged) == writtenBefore || stall > stallLimit {
		t.Error("etcd stopped taking writes")
	}
	for _, loss := range losses {
		t.Errorf("etcd lost its quorum: %s", loss)
	}
	for _, node := range members {
		stored := map[string]string{}
		harness.Eventually(t, func() error {
			ctx, cancel := context.WithTimeout(t.Context(), 10*callLimit)
			defer cancel()
			reply, err := w.client(node).Get(ctx, keyPrefix, clientv3.WithPrefix())
			if err != nil {
				return fmt.Errorf("reading from n%d: %w", node, err)
			}
			for _, pair := range reply.Kvs {
				stored[string(pair.Key)] = string(pair.Value)
			}
			return nil
		})
		lost := slices.DeleteFunc(slices.Clone(acknowledged), func(number int) bool {
			return stored[keyPrefix+strconv.Itoa(number)] == strconv.Itoa(number)
		})
		if len(lost) > 0 {
			t.Errorf("n%d lacks these acknowledged writes: %v", node, lost)
		}
	}
}
