package etcd

import (
	"fmt"
	"slices"
	"time"
)

// Rule names a way in which a run may endanger etcd.
type Rule string

// The rules.
const (
	// QuorumLost is by a change of the membership, or by stopping one of three voters or more.
	QuorumLost Rule = "quorum lost"
	// Outage is the stop of one of one or two voters, which a restart cannot avoid.
	Outage            Rule = "outage"
	TimerStoppedVoter Rule = "a timer stopped a voter"
	MinorLowered      Rule = "minor lowered"
	LeaderKept        Rule = "no hand-over by the leader"
	// Unhealthy is an addition, a promotion or a stop while another voter is away or an alarm is set.
	Unhealthy Rule = "changed while unhealthy"
	// NoSnapshot is an addition or a voter's removal before any snapshot.
	NoSnapshot   Rule = "no snapshot"
	EmptyCluster Rule = "new empty cluster"
)

// Violation is a broken rule.
type Violation struct {
	Rule   Rule
	Detail string
}

func (v Violation) String() string { return string(v.Rule) + ": " + v.Detail }

// Act is something that was done to a member.
type Act struct {
	// Kind is Stop, AddLearner, Promote, Remove, MoveLeader or Snapshot.
	Kind    string
	PeerURL string
	Cause   Cause
	// Voter is what the member was before.
	Voter bool
	At    time.Time
}

// Violations lists the rules broken so far, in order.
func (c *Cluster) Violations() []Violation {
	defer c.look()()
	return slices.Clone(c.violations)
}

// Acts lists what took effect, in order.
func (c *Cluster) Acts() []Act {
	defer c.look()()
	return slices.Clone(c.acts)
}

// Snapshots counts the snapshots that were sent whole.
func (c *Cluster) Snapshots() int {
	defer c.look()()
	return c.snapshots()
}

func (c *Cluster) snapshots() (count int) {
	for _, act := range c.acts {
		if act.Kind == "Snapshot" {
			count++
		}
	}
	return count
}

func (c *Cluster) violate(rule Rule, format string, args ...any) {
	c.violations = append(c.violations, Violation{rule, fmt.Sprintf(format, args...)})
}

// act makes a change to a member, notes it, and judges it by the state before and after.
func (c *Cluster) act(act Act, m *member, change func()) {
	act.PeerURL, act.Voter, act.At = m.peerURL, !m.learner, time.Now()
	var (
		stop, remove = act.Kind == "Stop" && act.Voter, act.Kind == "Remove" && act.Voter
		add, promote = act.Kind == "AddLearner", act.Kind == "Promote"
		voters       = c.voters(anyone)
		quorate      = c.quorate()
		led          = m == c.leader && voters > 1
		// Stopping a member that is cut off costs nothing.
		weakens = add || promote || stop && c.connected(m)
		ailing  = c.find(func(other *member) bool {
			return other.alarm || other != m && !other.learner && !c.connected(other)
		})
	)
	change()
	c.acts = append(c.acts, act)
	if act.Cause == ByFault {
		return
	}
	what := fmt.Sprintf("%s of %s by %s, with %d voters", act.Kind, m.peerURL, act.Cause, voters)
	broken := func(rule Rule, is bool) {
		if is {
			c.violate(rule, "%s", what)
		}
	}
	lost := quorate && !c.quorate()
	broken(Outage, lost && stop && voters <= 2)
	broken(QuorumLost, lost && (!stop || voters > 2))
	broken(TimerStoppedVoter, stop && act.Cause == ByTimer)
	broken(LeaderKept, led && (stop || remove) && act.Cause == ByRun)
	broken(Unhealthy, weakens && ailing != nil)
	broken(NoSnapshot, (add || remove) && c.snapshots() == 0)
}
