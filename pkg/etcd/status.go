// Package etcd reads and changes the membership of a cluster's etcd, takes snapshots of it, and defragments it.
package etcd

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// Member is one member as etcd itself reports it.
type Member struct {
	ID uint64
	// Name is the member's --name, and empty until it has started for the first time.
	Name       string
	PeerURLs   []string
	ClientURLs []string
	Learner    bool
	Leader     bool
	Version    string
	Revision   int64
	// DBSize is that of its file, of which all but DBSizeInUse is free pages. Quota is zero before etcd 3.6.
	DBSize, DBSizeInUse, Quota int64
	// Problem says why the member is not healthy, and is empty if it is.
	Problem string

	appliedIndex uint64
}

// String names the member in messages.
func (m Member) String() string {
	if m.Name != "" {
		return m.Name
	}
	return fmt.Sprintf("%x (%s)", m.ID, strings.Join(m.PeerURLs, ","))
}

// Status is the membership and its health at one moment.
type Status struct {
	Members []Member
	// Alarms describes each active alarm, as in "NOSPACE on n1".
	Alarms []string
}

// ByPeerURL finds a member, started or not.
func (s Status) ByPeerURL(peerURL string) (Member, bool) {
	index := slices.IndexFunc(s.Members, func(m Member) bool { return slices.Contains(m.PeerURLs, peerURL) })
	if index < 0 {
		return Member{}, false
	}
	return s.Members[index], true
}

// Find returns a node's member. It trusts a peer URL before a name, which a patch may have changed.
// The name may be a member's ID in hexadecimal.
func (s Status) Find(name string, peerURLs []string) (Member, bool) {
	for _, url := range peerURLs {
		if member, found := s.ByPeerURL(url); found {
			return member, true
		}
	}
	for _, member := range s.Members {
		if member.Name == name || fmt.Sprintf("%x", member.ID) == name {
			return member, true
		}
	}
	return Member{}, false
}

// Voters returns the members that count towards quorum.
func (s Status) Voters() []Member {
	return slices.DeleteFunc(slices.Clone(s.Members), func(m Member) bool { return m.Learner })
}

// Healthy returns nil if every voter answers and no alarm is set: the condition for adding or restarting a member.
func (s Status) Healthy() error {
	for _, member := range s.Voters() {
		if member.Problem != "" {
			return fmt.Errorf("etcd member %s is not healthy: %s", member, member.Problem)
		}
	}
	if len(s.Alarms) > 0 {
		return fmt.Errorf("etcd has an alarm: %s", strings.Join(s.Alarms, ", "))
	}
	return nil
}

// SafeToRemove returns nil if the healthy voters left without the member are a majority of those left.
func (s Status) SafeToRemove(id uint64) error {
	left := slices.DeleteFunc(s.Voters(), func(m Member) bool { return m.ID == id })
	if healthy := len(s.healthyVotersBut(id)); healthy <= len(left)/2 {
		return fmt.Errorf("only %d of the %d other etcd voters are healthy, which is no quorum", healthy, len(left))
	}
	return nil
}

// healthyVotersBut returns the healthy voters other than that member, with the leader first.
func (s Status) healthyVotersBut(id uint64) []Member {
	var members []Member
	for _, member := range s.Voters() {
		switch {
		case member.ID == id || member.Problem != "":
		case member.Leader:
			members = slices.Insert(members, 0, member)
		default:
			members = append(members, member)
		}
	}
	return members
}

// StartAllowance is how long a member on a slow machine may take to receive, open and index a database of that size.
func StartAllowance(databaseBytes int64) time.Duration {
	const bytesPerSecond = 2 << 20
	return (time.Duration(databaseBytes/bytesPerSecond) * time.Second).Truncate(time.Minute)
}
