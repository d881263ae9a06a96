// Package etcd is an etcd cluster in memory, for tests under testing/synctest.
//
// It models what the membership rules see: voters and learners, the leader, the quorum, etcd's own refusals and the
// cluster's version. It holds no keys and starts no goroutine. test/contract holds it to a real etcd's answers.
package etcd

import (
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/version"
)

const (
	// etcd refuses a change until its peers have been connected for this long.
	healthInterval = 5 * time.Second
	electionTime   = 1500 * time.Millisecond
)

// Cluster is one etcd cluster. Its members are known by their peer URLs.
type Cluster struct {
	// Values, if set, gives what is stored under a prefix.
	Values func(prefix string) map[string][]byte

	// CatchUp is how long a new member takes to copy the data. Set it before the member starts.
	CatchUp time.Duration

	mutex     sync.Mutex
	members   []*member
	processes map[string]*process
	isolated  map[string]bool
	lastID    uint64
	leader    *member
	// electedAt is when the election that is under way ends.
	electedAt time.Time
	index     uint64
	version   *version.Version
	// raftSnapshot is every member's newest, and unsnapshotted counts the entries since.
	raftSnapshot  RaftSnapshot
	unsnapshotted int
	// changed is closed and replaced whenever a waiting call should look again.
	changed    chan struct{}
	acts       []Act
	violations []Violation
}

type member struct {
	id                           uint64
	name, peerURL, clientURL     string
	learner, alarm, defragmented bool
	applied                      uint64
}

// Member is what is true of a member, whatever a client would be told.
type Member struct {
	ID uint64
	// Name is empty until the member has served clients.
	Name, PeerURL string
	// Version is empty unless it is Running.
	Version                  string
	Learner, Leader, Running bool
}

// New returns a cluster that has yet to be bootstrapped.
func New() *Cluster {
	return &Cluster{
		CatchUp: 300 * time.Millisecond, processes: map[string]*process{}, isolated: map[string]bool{},
		lastID: 0xe7cd00, index: 1000, changed: make(chan struct{}),
	}
}

// Bootstrap makes the processes voters that have run for a long time. The first one leads.
func (c *Cluster) Bootstrap(processes ...Process) {
	defer c.edit()()
	for _, p := range processes {
		m := c.addMember(p.PeerURL)
		m.learner = false
		c.run(p, m.id).since = time.Now().Add(-time.Hour)
	}
	c.leader, c.version = c.members[0], c.lowestMinor()
}

// Members lists the membership in the order of joining.
func (c *Cluster) Members() []Member {
	defer c.look()()
	var members []Member
	for _, m := range c.members {
		fact := Member{ID: m.id, Name: m.name, PeerURL: m.peerURL, Learner: m.learner, Leader: m == c.leader}
		if p := c.processOf(m); p != nil {
			fact.Running, fact.Version = true, p.Version
		}
		members = append(members, fact)
	}
	return members
}

// HasQuorum reports whether most voters run and reach each other. An election is no loss of the quorum.
func (c *Cluster) HasQuorum() bool {
	defer c.look()()
	return c.quorate()
}

// Serves reports whether an API server could use the member: it is a voter, and part of a quorum.
func (c *Cluster) Serves(peerURL string) bool {
	defer c.look()()
	m := c.byPeerURL(peerURL)
	return m != nil && !m.learner && c.connected(m) && c.quorate()
}

// Version is the cluster's version, such as "3.5". It rises as soon as all members run a newer minor.
func (c *Cluster) Version() string {
	defer c.look()()
	return c.version.String()
}

// Isolate cuts a member off from its peers, or ends that. Clients still reach it.
func (c *Cluster) Isolate(peerURL string, isolated bool) {
	defer c.edit()()
	if p := c.processes[peerURL]; p != nil && c.isolated[peerURL] {
		p.since = time.Now()
	}
	c.isolated[peerURL] = isolated
}

// SetAlarm raises or clears a member's NOSPACE alarm.
func (c *Cluster) SetAlarm(peerURL string, raised bool) {
	defer c.edit()()
	c.byPeerURL(peerURL).alarm = raised
}

// SetLeader has a voter win an election.
func (c *Cluster) SetLeader(peerURL string) {
	defer c.edit()()
	c.leader = c.byPeerURL(peerURL)
}

// look locks the cluster and brings it up to the present. It returns the unlock.
func (c *Cluster) look() func() {
	c.mutex.Lock()
	c.advance()
	return c.mutex.Unlock
}

// edit is look for a change, whose consequences follow at the unlock.
func (c *Cluster) edit() func() {
	unlock := c.look()
	return func() {
		c.announce()
		unlock()
	}
}

func (c *Cluster) announce() {
	c.advance()
	close(c.changed)
	c.changed = make(chan struct{})
}

func (c *Cluster) addMember(peerURL string) *member {
	c.lastID++
	c.members = append(c.members, &member{id: c.lastID, peerURL: peerURL, learner: true})
	return c.members[len(c.members)-1]
}

func (c *Cluster) find(matches func(*member) bool) *member {
	index := slices.IndexFunc(c.members, matches)
	if index < 0 {
		return nil
	}
	return c.members[index]
}

func (c *Cluster) byID(id uint64) *member { return c.find(func(m *member) bool { return m.id == id }) }

func (c *Cluster) byPeerURL(url string) *member {
	return c.find(func(m *member) bool { return m.peerURL == url })
}
