package etcd

import (
	"time"

	"k8s.io/apimachinery/pkg/util/version"
)

// advance does what the members would have done by now: exit if removed, elect a leader, replicate, raise the version.
func (c *Cluster) advance() {
	for peerURL, p := range c.processes {
		if !p.founder && c.byID(p.id) == nil && !c.isolated[peerURL] {
			delete(c.processes, peerURL)
		}
	}
	c.elect()
	if c.leader == nil {
		return
	}
	for _, m := range c.members {
		p := c.processOf(m)
		if !c.connected(m) || m.applied == 0 && time.Since(p.since) < c.CatchUp {
			continue
		}
		p.serving, p.lastLeader = true, c.leader.id
		m.name, m.clientURL, m.applied = p.Name, p.ClientURL, c.index
	}
	if c.find(func(m *member) bool { return !c.connected(m) || !c.processOf(m).serving }) == nil &&
		c.version.LessThan(c.lowestMinor()) {
		c.version = c.lowestMinor()
	}
}

func (c *Cluster) elect() {
	switch {
	case !c.quorate():
		c.leader, c.electedAt = nil, time.Time{}
	case c.leader != nil && c.byID(c.leader.id) != nil && c.connected(c.leader):
		c.electedAt = time.Time{}
	case c.electedAt.IsZero():
		c.leader, c.electedAt = nil, time.Now().Add(electionTime)
	case !time.Now().Before(c.electedAt):
		c.leader, c.electedAt = c.find(func(m *member) bool { return !m.learner && c.connected(m) }), time.Time{}
	}
}

// processOf returns nil unless the member runs.
func (c *Cluster) processOf(m *member) *process {
	if p := c.processes[m.peerURL]; p != nil && p.id == m.id {
		return p
	}
	return nil
}

// connected reports whether a member runs and is in touch with the voters. An only voter needs nobody.
func (c *Cluster) connected(m *member) bool {
	if c.processOf(m) == nil {
		return false
	}
	if c.voters(anyone) == 1 && m.learner {
		return !c.isolated[m.peerURL] && c.voters(func(voter *member) bool { return c.isolated[voter.peerURL] }) == 0
	}
	return !c.isolated[m.peerURL] || c.voters(anyone) == 1
}

func anyone(*member) bool { return true }

func (c *Cluster) voters(matches func(*member) bool) (count int) {
	for _, m := range c.members {
		if !m.learner && matches(m) {
			count++
		}
	}
	return count
}

func (c *Cluster) quorate() bool { return c.voters(c.connected) > c.voters(anyone)/2 }

// steadyVoters counts self and the voters that it has been connected to for the health interval.
func (c *Cluster) steadyVoters(self *member) int {
	steady := func(m *member) bool { return c.connected(m) && time.Since(c.processOf(m).since) >= healthInterval }
	return c.voters(func(m *member) bool { return m == self || steady(self) && steady(m) })
}

func (c *Cluster) lowestMinor() (lowest *version.Version) {
	for _, m := range c.members {
		if p := c.processOf(m); p != nil && (lowest == nil || p.minor.LessThan(lowest)) {
			lowest = p.minor
		}
	}
	return lowest
}

// RaftSnapshot is where the replay of the log begins. It is zero in a young cluster.
type RaftSnapshot struct {
	Index   uint64
	Version string
}

// RaftSnapshot returns the newest.
func (c *Cluster) RaftSnapshot() RaftSnapshot {
	defer c.look()()
	return c.raftSnapshot
}

func (c *Cluster) lengthenLog(entries int) {
	const kubeadmsSnapshotCount = 10_000
	c.unsnapshotted += entries
	if c.unsnapshotted >= kubeadmsSnapshotCount {
		c.unsnapshotted = 0
		c.raftSnapshot = RaftSnapshot{c.raftSnapshot.Index + kubeadmsSnapshotCount, c.version.String()}
	}
}
