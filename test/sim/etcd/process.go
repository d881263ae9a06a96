package etcd

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/version"
)

// Process is an etcd program with its flags.
type Process struct {
	Name, PeerURL, ClientURL string
	// Version is such as "3.5.21".
	Version string
	Disk    *Disk
	// InitialCluster has the peer URLs of --initial-cluster. It is not checked if it is nil.
	InitialCluster []string
	// Existing is --initial-cluster-state=existing. Like InitialCluster, it counts only with an empty Disk.
	Existing bool
}

// Disk is a data directory. The zero value is empty.
type Disk struct {
	id      uint64
	founder bool
}

// Empty reports whether no member has run on the disk.
func (d *Disk) Empty() bool { return d.id == 0 }

type process struct {
	Process
	id    uint64
	minor *version.Version
	// since is when its peers last got in touch with it.
	since time.Time
	// serving comes with its first quorum. Until then it answers no client.
	serving bool
	// lastLeader is the ID of the last that it heard from.
	lastLeader uint64
	// founder means that it has begun a cluster of its own.
	founder bool
}

// Cause says who stopped a member.
type Cause string

// The causes. Only a fault may break the rules.
const (
	ByRun   Cause = "the run"
	ByTimer Cause = "a timer"
	ByFault Cause = "a fault"
)

// Start runs a process. An error means that it has exited.
func (c *Cluster) Start(p Process) error {
	defer c.edit()()
	switch {
	case c.processes[p.PeerURL] != nil:
		return errors.New("bind: address already in use")
	case p.Disk.founder:
		c.run(p, p.Disk.id).serving = true
		return nil
	case p.Disk.Empty() && !p.Existing:
		return c.found(p)
	case p.Disk.Empty():
		return c.join(p)
	case c.byID(p.Disk.id) == nil:
		return errors.New("the member has been permanently removed from the cluster")
	case minorOf(p.Version).LessThan(c.version):
		c.violate(MinorLowered, "%s was started on %s in a cluster of %s", p.Name, p.Version, c.version)
		return errors.New("invalid downgrade; server version is lower than determined cluster version")
	}
	c.run(p, p.Disk.id)
	return nil
}

func (c *Cluster) join(p Process) error {
	m := c.byPeerURL(p.PeerURL)
	unlisted := func(other *member) bool { return !slices.Contains(p.InitialCluster, other.peerURL) }
	switch {
	case c.isolated[p.PeerURL] || c.find(func(other *member) bool { return other != m && c.connected(other) }) == nil:
		return errors.New("cannot fetch cluster info from peer urls")
	case m == nil || p.InitialCluster != nil && (len(p.InitialCluster) != len(c.members) || c.find(unlisted) != nil):
		return errors.New("error validating peerURLs: member count is unequal")
	case minorOf(p.Version).LessThan(c.version):
		return errors.New("incompatible with current running cluster")
	case m.applied > 0:
		return errors.New("tocommit is out of range. Was the raft log corrupted, truncated, or lost?")
	}
	c.run(p, m.id)
	return nil
}

// found begins a new cluster, unless a peer that the process asks knows better.
func (c *Cluster) found(p Process) error {
	asked := c.find(func(m *member) bool { return slices.Contains(p.InitialCluster, m.peerURL) && c.connected(m) })
	if m := c.byPeerURL(p.PeerURL); asked != nil && m != nil && m.name != "" {
		return fmt.Errorf("member %x has already been bootstrapped", m.id)
	}
	c.violate(EmptyCluster, "%s was started with no data and began a new cluster", p.Name)
	c.lastID++
	p.Disk.founder = true
	c.run(p, c.lastID).serving = true
	return nil
}

func (c *Cluster) run(p Process, id uint64) *process {
	if p.Disk == nil {
		p.Disk = &Disk{}
	}
	p.Disk.id = id
	c.processes[p.PeerURL] = &process{
		Process: p, id: id, minor: minorOf(p.Version), since: time.Now(), founder: p.Disk.founder,
	}
	return c.processes[p.PeerURL]
}

// Stop ends a process, if it runs. Unless a fault kills it, a leader hands over first, as etcd does on SIGTERM.
func (c *Cluster) Stop(peerURL string, cause Cause) {
	defer c.edit()()
	m := c.byPeerURL(peerURL)
	if m == nil || c.processOf(m) == nil {
		delete(c.processes, peerURL)
		return
	}
	c.act(Act{Kind: "Stop", Cause: cause}, m, func() {
		delete(c.processes, peerURL)
		if m == c.leader && cause != ByFault {
			c.leader = c.find(func(other *member) bool { return !other.learner && c.connected(other) })
		}
	})
}

// Running reports whether a process is there. That of a removed member exits.
func (c *Cluster) Running(peerURL string) bool {
	defer c.look()()
	return c.processes[peerURL] != nil
}

func minorOf(release string) *version.Version {
	parsed := version.MustParseGeneric(release)
	return version.MajorMinor(parsed.Major(), parsed.Minor())
}
