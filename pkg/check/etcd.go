package check

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/etcd"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// EtcdProblems reports what makes a change of membership unsafe. ours holds the peer URLs of members that an
// interrupted run of this same command added.
func EtcdProblems(status etcd.Status, nodes []*cluster.Node, ours []string) Findings {
	var findings Findings
	for _, alarm := range status.Alarms {
		findings = append(findings, Alarm(alarm)...)
	}
	for _, member := range status.Members {
		node := nodeOf(member, nodes)
		removal := fmt.Sprintf("`kubectl cpjoin remove %s`", cmp.Or(node, member.Name, fmt.Sprintf("%x", member.ID)))
		resumed := slices.ContainsFunc(member.PeerURLs, func(url string) bool { return slices.Contains(ours, url) })
		switch {
		case resumed:
			// The run finishes or removes it, whatever its health.
		case member.Learner:
			findings = append(findings, EtcdLearner.Block(node,
				fmt.Sprintf("etcd has a learner, %s, left by a join that did not finish; it allows only one", member),
				"finish that join, or run "+removal)...)
		case node == "":
			findings = append(findings, EtcdOrphanMember.Block("",
				fmt.Sprintf("etcd member %s counts towards quorum, but no Node runs it", member),
				"if its machine is gone for good, run "+removal+
					"; otherwise restart its kubelet, so that it registers again")...)
		}
		if member.Problem != "" && !member.Learner && !resumed {
			findings = append(findings,
				EtcdHealth.Block(node, fmt.Sprintf("etcd member %s is not healthy: %s", member, member.Problem),
					"bring it back, or if it is gone for good, run "+removal)...)
		}
	}
	return findings
}

// Alarm reports an etcd alarm, under which etcd refuses writes.
func Alarm(alarm string) Findings {
	cure := "replace the member whose data is corrupt, or restore a snapshot; then run `etcdctl alarm disarm`"
	if strings.Contains(alarm, "NOSPACE") {
		cure = "as root on a control-plane machine, run `kubectl-cpjoin rescue`, which makes room"
	}
	return EtcdAlarm.Block("", "etcd has raised the alarm "+alarm, cure)
}

// NearQuota reports a member whose file nears the size at which etcd stops taking writes.
func NearQuota(node string, member etcd.Member, quota int64) Findings {
	const warnAt, blockAt = 60, 85
	if quota == 0 || member.DBSize*100 < quota*warnAt {
		return nil
	}
	problem := fmt.Sprintf("the database of etcd member %s has %s, which is %d%% of its quota; %s of it are in use",
		member, Megabytes(member.DBSize), member.DBSize*100/quota, Megabytes(member.DBSizeInUse))
	cure := "run `kubectl cpjoin etcd defrag`"
	if member.DBSizeInUse*100 >= quota*warnAt {
		cure = "delete objects, or raise etcd's quota-backend-bytes, as `kubectl cpjoin config edit` can"
	}
	if member.DBSize*100 < quota*blockAt {
		return EtcdQuota.Warn(node, problem, cure)
	}
	return EtcdQuota.Block(node, problem, cure)
}

// Megabytes gives a size as etcd's own tools do, in powers of ten.
func Megabytes(bytes int64) string { return fmt.Sprintf("%.1f MB", float64(bytes)/1e6) }

func nodeOf(member etcd.Member, nodes []*cluster.Node) string {
	for _, node := range nodes {
		if slices.ContainsFunc(node.EtcdPeerURLs(), func(url string) bool {
			return slices.Contains(member.PeerURLs, url)
		}) {
			return node.Name
		}
	}
	for _, node := range nodes {
		if node.Name == member.Name {
			return node.Name
		}
	}
	return ""
}

// MemberConflict reports a member whose name or peer URL, as patches and edits have left them, is not its own.
// earlierURL is the one that an interrupted run used, if there was one.
func MemberConflict(machine cluster.Machine, member etcd.Member, earlierURL string, others []etcd.Member) Findings {
	url, problem := member.PeerURLs[0], ""
	address, notAnAddress := netip.ParseAddr(kubeadm.URLHost(url))
	twin := slices.IndexFunc(others, func(other etcd.Member) bool {
		return other.Name == member.Name || slices.Contains(other.PeerURLs, url)
	})
	switch {
	case twin >= 0:
		problem = fmt.Sprintf("its etcd would be %s at %s, but member %s has that name or address", member.Name,
			url, others[twin])
	case len(member.PeerURLs) > 1 || kubeadm.URLHost(url) == "":
		problem = fmt.Sprintf("its etcd must advertise exactly one peer URL, not %q",
			strings.Join(member.PeerURLs, ","))
	case notAnAddress == nil && machine.Addresses[address] == "":
		problem = fmt.Sprintf("its etcd would advertise %s, which is on none of its interfaces", url)
	case earlierURL != "" && earlierURL != url:
		problem = fmt.Sprintf("its etcd would advertise %s, but its interrupted promotion used %s", url, earlierURL)
	default:
		return nil
	}
	return EtcdIdentity.Block(machine.Name, problem,
		"correct the patch that sets --name or --initial-advertise-peer-urls; such a patch fits only one node")
}

// EvenMemberCount warns of a number of voters that survives no more failures than one fewer would.
func EvenMemberCount(voters int) Findings {
	if voters%2 == 1 {
		return nil
	}
	problem := fmt.Sprintf("etcd will have %d members: an even number survives no more failures than %d",
		voters, voters-1)
	if voters == 2 {
		problem = "etcd will have 2 members, an even number: the loss of either stops the cluster"
	}
	return EtcdEvenMembers.Warn("", problem, "promote one more node")
}

// ExternalEtcdUnreachable reports endpoints of an external etcd that a node cannot connect to.
func ExternalEtcdUnreachable(node string, unreachable map[string]string) Findings {
	var findings Findings
	for address, reason := range unreachable {
		findings = append(findings,
			EtcdExternal.Block(node, fmt.Sprintf("it cannot reach the external etcd at %s: %s", address, reason),
				"bring that member back, or let this node through its firewall")...)
	}
	return findings
}

// DataDirNotEmpty reports old data, from which etcd would start as a member of another cluster.
func DataDirNotEmpty(node, dir string, entries []host.File) Findings {
	var names []string
	for _, entry := range entries {
		if name := strings.TrimPrefix(entry.Path, dir+"/"); name != "lost+found" {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	return EtcdDataDir.Block(node,
		fmt.Sprintf("etcd's data directory %s is not empty: it holds %s", dir, strings.Join(names, ", ")),
		"if nothing needs that data, move it away")
}
