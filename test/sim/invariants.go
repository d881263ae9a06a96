package sim

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/test/sim/api"
	simetcd "github.com/cpjoin/cpjoin/test/sim/etcd"
)

// The rules that this package judges. Package etcd has those of the membership.
const (
	Unmodelled       = "unmodelled"
	ActedWithoutLock = "acted without the lock"
	StaleCall        = "changed something after losing the lock"
	LockBeforeGuard  = "lock expired before a guard"
	TimerOnMember    = "timer touched a member"
	VoterLostFiles   = "voter lost its files"
	DataUnderEtcd    = "data deleted under etcd"
	BackupOfRemoved  = "backup outlived the member"
	ServerOnLearner  = "API server on a learner"
	KubeletStranded  = "kubelet has no API server"
	KeyInArguments   = "a key on a command line"
	NoWayBack        = "a step has no undo and no commit point"
	NotConverged     = "did not converge"
	LeftBehind       = "left behind"
	FalseSuccess     = "success without the effect"
)

// Violation is a rule that was broken.
type Violation struct{ Rule, Detail string }

func (v Violation) String() string { return v.Rule + ": " + v.Detail }

// judge is the cluster's account of the rules.
type judge struct {
	violations []Violation
	// actor answers for what the model is doing.
	actor simetcd.Cause
	// caller is the run whose script is at work, if any, and owner the last run to have taken the lock.
	caller, owner *Run
	// judged counts the violations of package etcd that have been seen.
	judged int
	// restarting says what a window is doing while it stops a pod.
	restarting string
	// mishap is when a node last lost its power, or etcd last fell ill.
	mishap time.Time
}

func (c *Cluster) noteMishap() { c.mishap = time.Now() }

// unforeseeable is true just after a node has failed: no check can cover the moment between itself and the act.
// The time is shorter than consentTime, so a plan cannot lean on the checks that came before it.
func (c *Cluster) unforeseeable() bool { return time.Since(c.mishap) < 5*time.Second }

func (c *Cluster) violate(rule, format string, args ...any) {
	found := Violation{rule, fmt.Sprintf(format, args...)}
	if !c.stopped && !slices.Contains(c.violations, found) {
		c.logf("VIOLATION: %s", found)
		c.violations = append(c.violations, found)
	}
}

// Violations lists the rules that were broken so far.
func (c *Cluster) Violations() (found []Violation) {
	c.Do(func() { found = slices.Clone(c.violations) })
	return found
}

var memberFiles = []string{
	etcdManifest, etcdData, pkiDir + "/etcd/ca.crt", pkiDir + "/etcd/peer.crt", pkiDir + "/etcd/peer.key",
}

// checkInvariants follows every event that has changed something.
func (c *Cluster) checkInvariants() {
	c.judgeEtcd()
	c.checkSecrets()
	for _, n := range c.candidates() {
		member, isMember := n.member()
		for _, name := range memberFiles {
			if isMember && !member.Learner && !n.exists(name) {
				c.violate(VoterLostFiles, "%s votes, but has no %s", n.Name, name)
			}
		}
		for _, g := range n.guards {
			if !isMember && !c.topology.ExternalEtcd && g.wouldRestoreManifest() {
				c.violate(BackupOfRemoved, "%s is no member, but its guard %s could put a manifest back",
					n.Name, g.name)
			}
		}
		if k := n.kubelet; k != nil && k.local && !n.exists(apiServerManifest) {
			c.violate(KubeletStranded, "the kubelet on %s uses its own API server, whose manifest has gone", n.Name)
		}
	}
}

func (g *guard) wouldRestoreManifest() bool {
	return slices.ContainsFunc(g.backups, func(b backup) bool {
		return b.content != nil && within(b.path, kubeadm.ManifestsDir)
	})
}

// checkTouch follows each change of a file.
func (n *Node) checkTouch(name string) {
	c := n.cluster
	c.caller.checkOwner(name + " on " + n.Name)
	if name == etcdData && !n.exists(name) && n.container(kubeadm.Etcd) != nil {
		c.violate(DataUnderEtcd, "on %s", n.Name)
	}
	if c.actor != simetcd.ByTimer || !slices.Contains(memberFiles, name) {
		return
	}
	if _, isMember := n.member(); isMember {
		c.violate(TimerOnMember, "%s on %s", name, n.Name)
	}
}

// checkKubeletMove follows a restart that a run has asked for. A node that has lost its power has other excuses.
func (n *Node) checkKubeletMove(before *kubelet) {
	now := n.kubelet
	if before != nil && !before.local && now != nil && now.local && !n.healthy(kubeadm.APIServer) &&
		n.cluster.mishap.IsZero() {
		n.cluster.violate(KubeletStranded,
			"the kubelet on %s was pointed at its own API server, which is not ready", n.Name)
	}
}

func (c *Cluster) lock() (*coordinationv1.Lease, bool) {
	return api.Get[*coordinationv1.Lease](c.API, metav1.NamespaceSystem, "cpjoin")
}

// checkLock precedes each step and each undo.
func (r *Run) checkLock(step string) {
	if !r.acting {
		return
	}
	lease, exists := r.cluster.lock()
	if !exists || !strings.HasPrefix(*lease.Spec.HolderIdentity, fmt.Sprintf("%s (process %d,", r.admin, r.id)) {
		r.cluster.violate(ActedWithoutLock, "%s began %q", r.admin, step)
	}
}

// checkOwner follows a change that a run has made. r is nil for a change that a node has made by itself.
func (r *Run) checkOwner(changed string) {
	if r != nil && r.locked && !r.dead && r.cluster.owner != r {
		r.cluster.violate(StaleCall, "%s: %s", r.admin, changed)
	}
}

// checkTakeOver follows the taking of a lock. A reboot starts a timer afresh, and a job holds it up.
func (r *Run) checkTakeOver() {
	c := r.cluster
	c.owner, r.locked = r, true
	if !slices.Equal(c.struck, []Fault{Vanish}) {
		return
	}
	for _, n := range c.Nodes {
		for _, g := range n.guards {
			if g.state == armed && g.window == nil {
				c.violate(LockBeforeGuard, "%s has the lock while the timer of %s on %s still runs", r.admin,
					g.name, n.Name)
			}
		}
	}
}

// harmless matches the steps that leave a node's own files, pods and Node as they are.
var harmless = regexp.MustCompile(`journal|^pull its images|^renew a copy|^see that it is still|until its turn$|` +
	`stage its new files$|^start its helper pod$`)

// checkPlan sees that a failure in any step would be undone, by that step or an earlier one of its node, or else that
// the plan has told the user of a commit point.
func (c *Cluster) checkPlan(plan operation.Plan) {
	covered := map[string]bool{operation.WholeCluster: true}
	for _, step := range plan.Steps() {
		covered[step.Node] = covered[step.Node] || step.Commit || step.Undo != nil
		if !covered[step.Node] && !harmless.MatchString(step.Description) {
			c.violate(NoWayBack, "%s", step)
		}
	}
}
