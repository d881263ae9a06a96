package contract

import (
	"path/filepath"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/cpjoin/cpjoin/pkg/etcd"
)

// etcdContract is what cpjoin believes of etcd. TestSimulatedEtcd and TestMatrixRealEtcd both run it.
var etcdContract = map[string]func(etcdRig){
	"a learner that has not started": func(r etcdRig) {
		ids := r.form(1)
		r.gives(r.at(1).Remove(r.ctx(), ids[1]), rpctypes.ErrMemberNotEnoughStarted)
		r.start(2, r.version, []int{1, 2}, true)
		r.awaitExit(2)
		r.wipe(2)
		r.gives(r.add(2), nil)
		learner := r.member(2)
		if learner.Name != "" || len(learner.ClientURLs) > 0 || !learner.IsLearner || !r.reads(1) {
			r.Errorf("it is listed as %v", learner)
		}
		time.Sleep(time.Second) // etcd makes an ID of the URL and the second, and would refuse that first
		r.gives(r.add(2), rpctypes.ErrPeerURLExist)
		r.gives(r.add(3), rpctypes.ErrTooManyLearners)
		r.gives(r.at(1).Promote(r.ctx(), learner.ID), rpctypes.ErrMemberLearnerNotReady)
		r.gives(r.at(1).MoveLeader(r.ctx(), learner.ID), rpctypes.ErrBadLeaderTransferee)
		r.gives(r.at(1).Remove(r.ctx(), learner.ID), nil)
		r.gives(r.at(1).Remove(r.ctx(), learner.ID), rpctypes.ErrMemberNotFound)
	},
	"a learner becomes a voter": func(r etcdRig) {
		r.form(1)
		began := time.Now()
		id := r.startLearner()
		_, err := r.at(2).Members(r.ctx())
		r.gives(err, rpctypes.Error(rpctypes.ErrGRPCNotSupportedForLearner))
		before := r.status(2).RaftAppliedIndex
		_, err = r.at(1).Alarms(r.ctx())
		r.gives(err, nil)
		r.eventually("listing the alarms adds an entry", func() bool { return r.status(2).RaftAppliedIndex > before })
		r.gives(r.at(1).Promote(r.ctx(), id), nil)
		r.awaitReads(2)
		r.gives(r.at(1).Promote(r.ctx(), id), rpctypes.ErrMemberNotLearner)
		r.gives(r.at(2).MoveLeader(r.ctx(), id), rpctypes.ErrNotLeader)
		r.eventually("another can be added", func() bool { return r.add(3) == nil })
		if took := time.Since(began); took < 5*time.Second {
			r.Errorf("etcd took another member after %s", took)
		}
		r.gives(r.at(1).MoveLeader(r.ctx(), id), nil)
		if leader := r.status(1).Leader; leader != id {
			r.Errorf("%x leads", leader)
		}
	},
	"proposing nothing changes no revision": func(r etcdRig) {
		r.form(1)
		before := r.status(1).Header.Revision
		r.gives(r.at(1).ProposeNothing(r.ctx(), 100), nil)
		if after := r.status(1).Header.Revision; after != before {
			r.Errorf("the revision went from %d to %d", before, after)
		}
	},
	"a dead learner is promoted, which costs the quorum": func(r etcdRig) {
		r.form(1)
		id := r.startLearner()
		r.kill(2)
		r.gives(r.at(1).Promote(r.ctx(), id), nil)
		r.eventually("n1 has no leader", func() bool { return r.status(1).Leader == 0 })
		if _, err := r.at(1).Members(r.within(2 * time.Second)); err == nil || r.reads(1) {
			r.Error("it answers without a quorum")
		}
		r.start(2, r.version, []int{1, 2}, true)
		r.awaitReads(1, 2)
	},
	"a learner that is alone still names a leader": func(r etcdRig) {
		ids := r.form(1)
		r.startLearner()
		r.kill(1)
		time.Sleep(4 * time.Second)
		if leader := r.status(2).Leader; leader != ids[1] {
			r.Errorf("it names %x", leader)
		}
	},
	"of three with one dead, only that one can go": func(r etcdRig) {
		ids := r.form(3)
		r.kill(3)
		time.Sleep(6 * time.Second)
		r.gives(r.add(4), rpctypes.ErrUnhealthy)
		r.gives(r.at(1).Remove(r.ctx(), ids[2]), rpctypes.ErrUnhealthy)
		r.gives(r.at(1).Remove(r.ctx(), ids[3]), nil)
		r.start(3, r.version, []int{1, 2, 3}, true)
		r.awaitExit(3)
		r.gives(r.at(1).Remove(r.ctx(), ids[2]), nil)
		r.awaitExit(2)
		r.awaitReads(1)
	},
	"a dead leader is replaced, and cannot return without its data": func(r etcdRig) {
		ids := r.form(3)
		r.kill(1)
		r.awaitReads(2, 3)
		if leader := r.status(2).Leader; leader != ids[2] && leader != ids[3] {
			r.Errorf("%x leads", leader)
		}
		r.wipe(1)
		r.start(1, r.version, []int{1, 2, 3}, false)
		r.awaitExit(1)
		r.wipe(1)
		r.start(1, r.version, []int{1}, false)
		r.awaitReads(1)
		if members, err := r.at(1).Members(r.ctx()); len(members) != 1 {
			r.Errorf("the first node's manifest began no cluster of its own: %v, %v", members, err)
		}
	},
	"a minor can be undone until the last member has it": func(r etcdRig) {
		r.version = oldEtcd
		r.form(2)
		restart := func(n int, version string) {
			r.kill(n)
			r.start(n, version, []int{1, 2}, true)
		}
		for _, version := range []string{newEtcd, oldEtcd, newEtcd} {
			restart(2, version)
			r.awaitReads(1, 2)
			if got, cluster := r.status(2).Version, r.clusterVersion(2); got != version || cluster != "3.5" {
				r.Errorf("it runs %s in a cluster of %s", got, cluster)
			}
		}
		restart(1, newEtcd)
		r.eventually("the cluster's version rises", func() bool { return r.clusterVersion(1) == "3.6" })
		time.Sleep(time.Second) // until that is on disk
		restart(1, oldEtcd)
		r.awaitExit(1)
		restart(1, newEtcd)
		r.awaitReads(1, 2)
	},
	"a client sees an alarm, and takes a snapshot": func(r etcdRig) {
		ids := r.form(1)
		r.raiseAlarm(1, ids[1])
		client, err := etcd.NewClient(r.credentials, []string{r.clientURL(1)}, r.dial)
		r.gives(err, nil)
		defer client.Close()
		ctx := etcd.WithConnector(r.ctx(), r.connector())
		status, err := client.Status(ctx)
		if err != nil || !slices.Equal(status.Alarms, []string{"NOSPACE on n1"}) || status.Members[0].Problem != "" ||
			!status.Members[0].Leader {
			r.Errorf("got %+v, %v", status, err)
		}
		_, unsaved := client.Snapshot(ctx, filepath.Join(r.TempDir(), "etcd.db"))
		r.gives(unsaved, nil)
	},
}
