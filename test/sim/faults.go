package sim

import (
	"errors"
	"time"

	realguard "github.com/cpjoin/cpjoin/pkg/guard"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// Fault is what goes wrong at a call.
type Fault string

// The faults.
const (
	// Fail refuses the call for good: a script exits 1, and the API and etcd answer with an error.
	Fail Fault = "fail"
	// Lose carries the call out, and loses its reply.
	Lose Fault = "lose"
	// Delay holds the call until its caller has given up, and carries it out then.
	Delay Fault = "delay"
	// Interrupt is Ctrl-C.
	Interrupt Fault = "interrupt"
	// Kill ends the run once the call is on its way. The same admin runs the command again at once.
	Kill Fault = "kill"
	// Vanish is Kill for a workstation that never comes back. A colleague takes over once the lock has expired.
	Vanish Fault = "vanish"
	// Cut takes the workstation's link away until the guards have fired.
	Cut Fault = "cut"
	// Reboot restarts the node that the call is for, or that the run last worked on.
	Reboot Fault = "reboot"
	// Outage takes another control-plane node away for minutes.
	Outage Fault = "outage"
	// Partition closes etcd's peer port for minutes, on the node that Reboot would take.
	Partition Fault = "partition"
	// Alarm fills etcd's database for minutes, so that the API takes no write.
	Alarm Fault = "alarm"
	// Rival is a second admin who starts the same command.
	Rival Fault = "rival"
	// Usurp cuts the link until the lock has expired and a second admin has taken it. The first run then comes back.
	Usurp Fault = "usurp"
)

// Faults lists them all.
var Faults = []Fault{Fail, Lose, Delay, Interrupt, Kill, Vanish, Cut, Reboot, Outage, Partition, Alarm, Rival, Usurp}

const (
	// lockExpiry is a little more than the lock lasts.
	lockExpiry = realguard.Timeout + 35*time.Second
	rebootTime = 20 * time.Second
	outageTime = 3 * time.Minute
	// silenceLimit is when a client closes a connection that has gone silent.
	silenceLimit = 10 * time.Second
	longestDelay = 6 * time.Minute
	// lateness lets the retry of a delayed call go first.
	lateness = 2 * time.Second
)

var errStruck = errors.New("struck by the simulator")

// Strike is a fault at the call named At or, if that is empty,
// at the call that comes After so many since the last strike.
type Strike struct {
	Fault Fault
	At    string
	After int
}

// faults is the cluster's account of calls and strikes.
type faults struct {
	calls []Call
	// sent counts calls by their name and origin, and arrived by their name.
	sent, arrived map[string]int
	strikes       []Strike
	struck        []Fault
	// sinceStrike counts calls. healed is when the last fault will be over.
	sinceStrike int
	healed      time.Time
	lastNode    string
	full        bool
	// nextAdmin is who runs the command again.
	nextAdmin string
}

func (c *Cluster) healsIn(wait time.Duration) {
	if end := time.Now().Add(wait); end.After(c.healed) {
		c.healed = end
	}
}

func (r *Run) strike(call Call) Fault {
	c := r.cluster
	c.arrived[call.Name]++
	call.Number = c.arrived[call.Name]
	c.calls = append(c.calls, call)
	c.sinceStrike++
	if call.Node != "" {
		c.lastNode = call.Node
	}
	r.logf("%s", call)
	if len(c.strikes) == 0 {
		return ""
	}
	next := c.strikes[0]
	if next.At == "" && c.sinceStrike < next.After || next.At != "" && next.At != call.String() {
		return ""
	}
	c.strikes, c.struck, c.sinceStrike = c.strikes[1:], append(c.struck, next.Fault), 0
	r.logf("STRIKE: %s at %s", next.Fault, call)
	r.cause(next.Fault, draw(c.seed, "strike "+call.String()))
	return next.Fault
}

// cause brings about the faults that concern more than the one call.
func (r *Run) cause(fault Fault, chance uint64) {
	c := r.cluster
	switch fault {
	case Interrupt:
		r.cancel(errors.New("interrupted by a signal"))
	case Cut:
		r.cutOff(realguard.Timeout + 15*time.Second)
	case Reboot:
		c.subject().reboot(rebootTime)
	case Outage:
		var others []*Node
		for _, n := range c.Nodes {
			if n != c.subject() && n.container(kubeadm.APIServer) != nil {
				others = append(others, n)
			}
		}
		if len(others) > 0 {
			others[chance%uint64(len(others))].reboot(outageTime)
		}
	case Partition:
		peerURL := c.subject().peerURL()
		c.afflict(func(on bool) { c.Etcd.Isolate(peerURL, on) })
	case Alarm:
		c.afflict(c.setFull)
	case Rival:
		c.start("rival", r.command)
	case Usurp:
		r.cutOff(lockExpiry + time.Duration(chance%uint64(20*time.Second)))
		c.after(lockExpiry, func() { c.start("usurper", r.command) })
	}
}

// afflict turns a trouble of etcd's on, and off again after an outage's time.
func (c *Cluster) afflict(set func(on bool)) {
	turn := func(on bool) {
		set(on)
		c.wakeKubelets()
		c.after(electionTime, c.wakeKubelets)
	}
	turn(true)
	c.noteMishap()
	c.after(outageTime, func() { turn(false) })
	c.healsIn(outageTime)
}

// setFull raises or clears the alarm of every member.
func (c *Cluster) setFull(full bool) {
	c.full = full
	for _, member := range c.Etcd.Members() {
		c.Etcd.SetAlarm(member.PeerURL, full)
	}
}

func (c *Cluster) subject() *Node {
	if n := c.Node(c.lastNode); n != nil {
		return n
	}
	return c.Nodes[0]
}

func (r *Run) cutOff(lasts time.Duration) {
	r.cutOffUntil, r.cluster.changed = time.Now().Add(lasts), true
	r.cluster.healsIn(lasts + time.Second)
	r.cluster.API.CloseWatches()
}

func (r *Run) killAndHang(fault Fault) error {
	r.cluster.Do(func() {
		r.die()
		if fault == Vanish {
			r.cluster.nextAdmin = r.admin + "'s colleague"
		}
	})
	return r.unlessDead(errKilled)
}
