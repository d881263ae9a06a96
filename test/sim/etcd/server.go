package etcd

import (
	"slices"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
)

// The refusals here are those of etcd's server.go with --strict-reconfig-check, its default, in the same order.

var errLearner = rpctypes.Error(rpctypes.ErrGRPCNotSupportedForLearner)

// voter returns the member that a process is, if it takes more than Status.
func (c *Cluster) voter(p *process) (*member, error) {
	switch m := c.byID(p.id); {
	case m == nil:
		return nil, errWait
	case m.learner:
		return nil, errLearner
	default:
		return m, nil
	}
}

func (c *Cluster) throughRaft(p *process) error {
	if p.founder {
		return nil
	}
	m, err := c.voter(p)
	if err == nil && (c.leader == nil || !c.connected(m)) {
		return errWait
	}
	return err
}

func (c *Cluster) listMembers(p *process) ([]*etcdserverpb.Member, error) {
	if p.founder {
		return []*etcdserverpb.Member{
			{ID: p.id, Name: p.Name, PeerURLs: []string{p.PeerURL}, ClientURLs: []string{p.ClientURL}},
		}, nil
	}
	return c.membership(), c.throughRaft(p)
}

func (c *Cluster) membership() (list []*etcdserverpb.Member) {
	for _, m := range c.members {
		listed := &etcdserverpb.Member{ID: m.id, Name: m.name, PeerURLs: []string{m.peerURL}, IsLearner: m.learner}
		if m.clientURL != "" {
			listed.ClientURLs = []string{m.clientURL}
		}
		list = append(list, listed)
	}
	return list
}

// listAlarms adds an entry to the log, as in etcd.
func (c *Cluster) listAlarms(p *process) (alarms []*etcdserverpb.AlarmMember, err error) {
	if err := c.throughRaft(p); err != nil || p.founder {
		return nil, err
	}
	c.index++
	for _, m := range c.members {
		if m.alarm {
			alarms = append(alarms, &etcdserverpb.AlarmMember{MemberID: m.id, Alarm: etcdserverpb.AlarmType_NOSPACE})
		}
	}
	return alarms, nil
}

func (c *Cluster) status(p *process) (*etcdserverpb.StatusResponse, error) {
	reply := &etcdserverpb.StatusResponse{
		Header: &etcdserverpb.ResponseHeader{MemberId: p.id}, Version: p.Version, DbSize: 4 << 20, DbSizeInUse: 2 << 20,
	}
	if m := c.byID(p.id); m != nil && m.defragmented {
		reply.DbSize = reply.DbSizeInUse
	}
	m := c.byID(p.id)
	if p.founder {
		reply.Leader = p.id
	}
	if m == nil {
		return reply, nil
	}
	reply.IsLearner, reply.RaftAppliedIndex = m.learner, m.applied
	// A learner never campaigns, so it goes on naming a leader when it is cut off.
	if m.learner || c.leader != nil && c.connected(m) {
		reply.Leader = p.lastLeader
	}
	return reply, nil
}

// commit makes a change that a client has asked for.
func (c *Cluster) commit(kind string, m *member, change func()) {
	c.index++
	c.act(Act{Kind: kind, Cause: ByRun}, m, change)
}

func (c *Cluster) addLearner(p *process, peerURL string) ([]*etcdserverpb.Member, error) {
	self, err := c.voter(p)
	switch {
	case err != nil:
		return nil, err
	case c.steadyVoters(self) < c.voters(anyone):
		return nil, rpctypes.ErrUnhealthy
	case c.leader == nil:
		return nil, errWait
	case c.byPeerURL(peerURL) != nil:
		return nil, rpctypes.ErrPeerURLExist
	case c.voters(anyone) < len(c.members):
		return nil, rpctypes.ErrTooManyLearners
	}
	c.commit("AddLearner", c.addMember(peerURL), func() {})
	return c.membership(), nil
}

// promote does not ask whether the learner still runs, and neither does etcd.
func (c *Cluster) promote(p *process, id uint64) error {
	m := c.byID(id)
	switch _, err := c.voter(p); {
	case err != nil:
		return err
	case c.throughRaft(p) != nil || p.founder:
		return errWait
	case m == nil:
		return rpctypes.ErrMemberNotFound
	case m.applied*10 < c.index*9:
		return rpctypes.ErrMemberLearnerNotReady
	case !m.learner:
		return rpctypes.ErrMemberNotLearner
	}
	c.commit("Promote", m, func() { m.learner = false })
	return nil
}

func (c *Cluster) remove(p *process, id uint64) error {
	self, err := c.voter(p)
	if err != nil {
		return err
	}
	m, others := c.byID(id), c.voters(anyone)-1
	switch voter := m != nil && !m.learner; {
	case voter && others == 0:
		return rpctypes.ErrMemberNotEnoughStarted
	case voter && (m == self || c.connected(m) && c.connected(self)) && c.steadyVoters(self)-1 <= others/2:
		return rpctypes.ErrUnhealthy
	case c.throughRaft(p) != nil:
		return errWait
	case m == nil:
		return rpctypes.ErrMemberNotFound
	}
	c.commit("Remove", m, func() {
		c.members = slices.DeleteFunc(c.members, func(other *member) bool { return other == m })
	})
	return nil
}

func (c *Cluster) moveLeader(p *process, to uint64) error {
	self, err := c.voter(p)
	switch m := c.byID(to); {
	case err != nil:
		return err
	case self != c.leader:
		return rpctypes.ErrNotLeader
	case m == nil || m.learner:
		return rpctypes.ErrBadLeaderTransferee
	case !c.connected(m):
		return errWait
	default:
		c.commit("MoveLeader", m, func() { c.leader = m })
		return nil
	}
}

func (c *Cluster) defragment(p *process) error {
	if m := c.byID(p.id); m != nil {
		m.defragmented = true
	}
	return nil
}

// Defragmented counts the members whose files have no free pages.
func (c *Cluster) Defragmented() (count int) {
	defer c.look()()
	for _, m := range c.members {
		if m.defragmented {
			count++
		}
	}
	return count
}
