//go:build linux

package rescue

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/filter"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// spareRoom is for the new member's log, of which etcd keeps two files of 64 MB from the start.
const spareRoom = 192 << 20

const stopThere = "as root there, run `kubectl-cpjoin rescue --stop`, or power the machine off"

const stopOne = "if the cluster has gone on without this machine, run `kubectl-cpjoin rescue --stop` here. " +
	"To go on from here instead, run that on the others, or power them off"

func (p peer) String() string { return cmp.Or(p.Name, p.URL) }

func (f *facts) etcdServes() bool { return f.etcd.status != nil || !f.config.StackedEtcd() }

func (e *etcdFacts) voters(states ...peerState) []peer {
	return filter.Where(e.peers, func(p peer) bool {
		return !p.Learner && !p.Former && (len(states) == 0 || slices.Contains(states, p.State))
	})
}

func (e *etcdFacts) quorum() int { return (len(e.voters())+1)/2 + 1 }

func names(peers []peer) string {
	var all []string
	for _, p := range peers {
		all = append(all, p.String())
	}
	return strings.Join(all, ", ")
}

// judgeEtcd says whether etcd's data must be replaced, and what forbids that.
func judgeEtcd(f *facts) (remedy, check.Findings) {
	e := &f.etcd
	runs, near := f.failing[kubeadm.Etcd] == "", e.voters(peerAnswers, peerUp)
	switch {
	case f.source != nil && e.dataDir == "":
		return none, check.EtcdDataDir.Block(f.node, kubeadm.ManifestPath(kubeadm.Etcd)+" names no data directory",
			"give it --data-dir, on a hostPath volume")
	case f.source != nil && e.elsewhere != "":
		return restoreSnapshot, append(e.checkOthersStopped(), check.MemberAnswers.Block("",
			"the cluster still serves at "+e.elsewhere, "on every other control-plane machine: "+stopThere)...)
	case f.source != nil:
		return restoreSnapshot, slices.Concat(e.checkOthersStopped(), e.checkRoomToRestore(f.source.record.Bytes))
	case e.dataDir == "" || e.status != nil || f.apiReady():
		return none, nil
	case e.dataProblem != "" && len(e.voters(peerAnswers)) >= e.quorum():
		return none, check.EtcdDataDir.Block(f.node, e.dataProblem+", but "+names(near)+" can hold a quorum",
			"from a workstation, `kubectl cpjoin remove` this node, and add it again with `kubectl cpjoin node`")
	case e.dataProblem != "":
		return none, check.EtcdDataDir.Block(f.node, e.dataProblem,
			"run rescue on a machine whose data is sound, or here with --snapshot FILE")
	case !runs && e.dataDisk.free < spareRoom/3:
		return none, check.DiskSpace.Block(f.node, "the disk of "+e.dataDir+" is full",
			"free some space there, but not in that directory")
	case e.uninspected:
		return none, check.NoRoom.Block("",
			fmt.Sprintf("etcd has no quorum, and to inspect its data needs %s free in %s",
				check.Megabytes(e.databaseBytes+spareRoom), e.dataDir), "free that much there")
	case 1+len(near) >= e.quorum() && (!runs || e.alone()), e.unapplied > 0 && f.kubeletLog != "":
		return none, nil // a start may be all that it needs, and applies its log
	case e.elsewhere != "":
		return none, check.MemberAnswers.Block("",
			"the cluster serves at "+e.elsewhere+", but this member has no quorum",
			"see that it reaches the other members' peer ports; or, "+stopOne)
	case 1+len(near) >= e.quorum() && len(e.voters(peerAnswers)) > 0:
		return none, check.EtcdQuorum.Block("",
			fmt.Sprintf("etcd has no quorum, but one can still be had: it needs %d voters, and has this one and %s",
				e.quorum(), names(near)),
			"run `kubectl-cpjoin rescue` there too, and see that the members reach each other's peer ports. "+
				"Otherwise, "+stopOne)
	}
	findings := slices.Concat(e.checkOthersStopped(), e.checkRoomToRestore(e.databaseBytes), e.checkBehind())
	return goOnAlone, append(findings, check.EtcdQuorum.Warn("",
		fmt.Sprintf("etcd has lost its quorum: it needs %d of %d voters", e.quorum(), len(e.voters())+1),
		"if enough of the others can come back with their disks, bring them back instead, which loses nothing")...)
}

// checkOthersStopped keeps two clusters from serving at one endpoint, and API servers from serving their old caches.
func (e *etcdFacts) checkOthersStopped() (findings check.Findings) {
	for _, p := range e.peers {
		switch {
		case p.State == peerAnswers && p.Former:
			findings = append(findings, check.MemberMayStart.Block(p.Name,
				"something answers at "+p.URL+", where the snapshot has member "+p.String(),
				stopThere+"; waive this check if that address is another cluster's by now")...)
		case p.State == peerAnswers:
			findings = append(findings,
				check.MemberAnswers.Block(p.Name, "etcd member "+p.String()+" answers at "+p.URL, stopThere)...)
		case p.Former:
		case p.State == peerUp:
			findings = append(findings, check.MemberMayStart.Block(p.Name,
				"the machine of etcd member "+p.String()+" is up, so that member may yet start, and give a quorum",
				"as root there, run `kubectl-cpjoin rescue`, which tries that. If its data is lost, "+
					"or it was stopped and has rebooted, "+
					"run `kubectl-cpjoin rescue --stop` there. If it is no member any more, waive this check")...)
		case p.State == peerGone:
			findings = append(findings, check.MemberMayStart.Warn(p.Name,
				"etcd member "+p.String()+" cannot be reached at "+p.URL+", and is left out for good",
				"be sure that its machine is off, and not just cut off from this one. If it ever comes back, "+
					"run `kubectl-cpjoin rescue --stop` there at once")...)
		}
	}
	if e.endpointProblem != nil {
		findings = append(findings, check.MemberMayStart.Block("",
			"cannot tell whether the cluster still serves at its endpoint: "+e.endpointProblem.Error(),
			"fix that, or waive this check once you have seen that it does not")...)
	}
	return append(findings, checkAsked(e.peers)...)
}

// checkAsked does not take a member that could not be asked for a dead one.
func checkAsked(peers []peer) (findings check.Findings) {
	for _, p := range peers {
		if p.State == peerUnknown && !p.Former {
			findings = append(findings, check.MemberMayStart.Block(p.Name,
				"cannot tell whether etcd member "+p.String()+" runs at "+p.URL+": "+p.Problem,
				"fix that, or waive this check once you have seen that its machine is off")...)
		}
	}
	return findings
}

func (e *etcdFacts) checkBehind() (findings check.Findings) {
	for _, p := range e.peers {
		if p.State == peerStopped && p.Revision > e.data.Revision {
			findings = append(findings, check.MemberBehind.Block(p.Name,
				fmt.Sprintf("%s has %d writes that this member lacks", p, p.Revision-e.data.Revision),
				"go on from that one: run `rescue --stop` here, and `rescue` there")...)
		}
	}
	if e.unapplied > 0 {
		findings = append(findings, check.MemberBehind.Block("",
			fmt.Sprintf("this member does not run, and its log has %d entries that its database lacks", e.unapplied),
			"start it, which applies them even without a quorum; if it cannot start, waive this check")...)
	}
	return findings
}

func (e *etcdFacts) checkRoomToRestore(size int64) check.Findings {
	return e.checkRoom(size+spareRoom, e.bytesToMoveAside())
}

// bytesToMoveAside is zero where a rename does it.
func (e *etcdFacts) bytesToMoveAside() int64 {
	if e.dataDisk.device == e.homeDisk.device && e.dataDisk.mount == e.homeDisk.mount {
		return 0
	}
	return e.allBytes
}

func (e *etcdFacts) checkRoom(inData, inHome int64) (findings check.Findings) {
	if e.dataDisk.device == e.homeDisk.device {
		inData, inHome = inData+inHome, 0
	}
	for dir, lacking := range map[string]int64{e.dataDir: inData - e.dataDisk.free, home: inHome - e.homeDisk.free} {
		if lacking > 0 {
			findings = append(findings, check.NoRoom.Block("",
				fmt.Sprintf("the disk of %s lacks %s, since nothing that is replaced is deleted", dir,
					check.Megabytes(lacking)), "free that much there")...)
		}
	}
	return findings
}

func decideStop(f *facts) (d decision) {
	d.remedy = stopMachine
	switch {
	case f.stopped != nil:
	case !f.isControlPlane():
		d.report(check.BeyondRescue.Block("", "this machine has no control plane to stop", "nothing"))
	case f.etcd.dataDir == "":
		d.report(check.BeyondRescue.Block("", kubeadm.ManifestPath(kubeadm.Etcd)+" is missing, or names no data",
			"nothing, if etcd is external; otherwise correct it, or power the machine off"))
	case f.etcd.status != nil:
		d.report(check.EtcdQuorum.Warn("", "etcd has a quorum, which this may cost it",
			"nothing, if you are about to restore a snapshot; otherwise use `kubectl cpjoin remove`"))
		fallthrough
	default:
		d.report(f.etcd.checkRoom(0, f.etcd.bytesToMoveAside()))
	}
	return d
}

// decidePutBack lets a stopped machine be the one that goes on after all.
func decidePutBack(f *facts) (d decision) {
	d.remedy = putBack
	d.report(checkAsked(f.etcd.peers))
	running := filter.Where(f.etcd.peers, func(p peer) bool { return p.State == peerAnswers && !p.counts })
	if len(running) > 0 {
		d.report(check.MemberAnswers.Block("",
			"this machine was stopped, and etcd runs on "+names(running)+", which may have gone on without it",
			fmt.Sprintf("once that one is rescued, run `kubectl cpjoin remove %s` and `kubectl cpjoin node %[1]s`. "+
				"To go on from here instead: %s", f.node, stopThere)))
	}
	return d
}
