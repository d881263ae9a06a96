// Package defrag gives the free pages of etcd's files back to the disks, one member at a time.
//
// A member serves nothing while it rewrites its file, and kubeadm's API server uses only its own node's member. So for
// all but a small database that API server is stopped meanwhile, in a window, and its clients go to a peer.
package defrag

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/cpjoin/cpjoin/pkg/await"
	"github.com/cpjoin/cpjoin/pkg/change"
	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/etcd"
	"github.com/cpjoin/cpjoin/pkg/filter"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
	"github.com/cpjoin/cpjoin/pkg/survey"
)

const (
	guardName = "defrag"
	// briefSize is rewritten in about a second even by a slow disk, so requests only wait.
	briefSize = 32 << 20
	// slowestRewrite, in bytes a second, sets how long a window may last.
	slowestRewrite = 2 << 20
)

// Options is what the user asked for.
type Options struct{ SnapshotPath string }

type job struct {
	*survey.Survey
	options Options
	peers   controlplane.Peers
	client  *etcd.Client
	members []*member
	result  Result
}

type member struct {
	etcd.Member
	// node is nil for a member of an external etcd, and window for one that is defragmented while it is in use.
	node   *cluster.Node
	window *change.Change
	result *MemberResult
}

// Propose checks etcd, and plans the defragmentation of each member that would gain from it.
func Propose(ctx context.Context, session *operation.Session, options Options) (*operation.Proposal, error) {
	observed, err := survey.Begin(ctx, session)
	if err != nil {
		return nil, err
	}
	j := &job{Survey: observed, options: options, result: Result{Members: []*MemberResult{}}}
	return j.Propose(ctx, survey.Verb{
		Phases: []survey.Phase{j.enter, j.askEtcd, j.checkMembers}, Plan: j.plan, Describe: j.describe,
		Again: func(ctx context.Context) (*operation.Proposal, error) { return Propose(ctx, session, options) },
	})
}

func (j *job) enter(ctx context.Context) error {
	// An unfinished upgrade may be waiting for just this space.
	journal, err := operation.EntriesOf[struct{}](j.Session.Journal, guardName)
	if err != nil {
		return err
	}
	j.Report(journal.Others().AsWarnings())
	j.peers = j.State.ControlPlane()
	return j.Session.Show(ctx, "start helper pods and inspect the nodes", func(ctx context.Context) error {
		return await.Each(ctx, 0, j.peers, func(node *cluster.Node, ctx context.Context) error {
			if err := j.Note(j.EnterWithManifests(ctx, node)); err != nil || node.Host == nil {
				return err
			}
			if len(node.Manifests) < len(j.State.Config.Components()) {
				j.Report(check.ManifestMissing.Block(node.Name, "a manifest of its control plane is missing or broken",
					"`kubectl cpjoin status --deep` shows which"))
			}
			_, findings, err := j.Leftovers.Find(ctx, j.Target(node), guardName)
			return j.Note(findings, err)
		})
	})
}

func (j *job) askEtcd(ctx context.Context) error {
	if len(j.peers) == 0 {
		return fmt.Errorf("no node runs %s", kubeadm.APIServer)
	}
	if err := j.Note(j.ControlPlane.ConnectForRestart(ctx, j.State.Config, j.peers)); err != nil || j.Blocked() {
		return err
	}
	status := j.ControlPlane.EtcdStatus
	if j.client = j.ControlPlane.Etcd; j.client == nil {
		var err error
		if j.client, err = j.DialEtcd(ctx, j.peers); err != nil {
			return err
		}
		j.OnClose(func(context.Context) { j.client.Close() })
		if status, err = j.client.Status(ctx); cmp.Or(err, status.Healthy()) != nil {
			j.Report(check.EtcdHealth.Block("", cmp.Or(err, status.Healthy()).Error(), "repair the external etcd"))
		}
	}
	for _, found := range status.Members {
		m := &member{Member: found, result: resultOf(found)}
		if index := slices.IndexFunc(j.peers, func(node *cluster.Node) bool {
			return slices.Contains(found.PeerURLs, node.Manifests.EtcdPeerURL())
		}); index >= 0 {
			m.node = j.peers[index]
		}
		j.result.Members = append(j.result.Members, m.result)
		if gains(found) {
			m.result.Status, j.members = statusPlanned, append(j.members, m)
		}
	}
	j.members = filter.Last(j.members, func(m *member) bool { return m.Leader })
	return nil
}

// gains passes over a file of which less than a twentieth is free, as is that of a member which has just been done.
func gains(m etcd.Member) bool { return m.DBSize-m.DBSizeInUse > max(m.DBSize/20, 1<<20) }

func (j *job) checkMembers(ctx context.Context) error {
	return j.Session.Show(ctx, "check each member", func(ctx context.Context) error {
		return await.Each(ctx, 0, j.members, func(m *member, ctx context.Context) error {
			if err := j.Note(checkRoom(ctx, m)); err != nil {
				return err
			}
			if m.DBSizeInUse <= briefSize {
				return nil
			}
			reason := "an external etcd's member serves every API server"
			if m.node != nil {
				reason = check.UnavoidableOutage(j.State.Config, len(j.peers), 0)
			}
			if reason == "" {
				return j.designWindow(ctx, m)
			}
			j.Report(check.RestartOutage.Warn("",
				"requests wait while a member is defragmented, and some may time out, because "+reason,
				"choose a quiet time"))
			return nil
		})
	})
}

// checkRoom sees that the new file fits beside the old one, with room for etcd's next logs.
func checkRoom(ctx context.Context, m *member) (check.Findings, error) {
	needed := m.DBSizeInUse + 128<<20
	cure := "see that the disk of its data has " + check.Megabytes(needed) + " free"
	if m.node == nil {
		return check.DiskSpace.Warn("",
			"the room for the new file of member "+m.String()+" is not checked, since it runs on no node", cure), nil
	}
	inside, set := m.node.Manifests.Flags(kubeadm.Etcd).Get("data-dir")
	dir, mounted := staticpod.HostPath(m.node.Manifests[kubeadm.Etcd], inside)
	if !set || !mounted {
		return check.DiskSpace.Block(m.node.Name,
			"the room for the new file cannot be checked, since etcd's manifest has no --data-dir on a hostPath volume",
			cure+", and waive this check"), nil
	}
	free, err := m.node.Host.FreeBytes(ctx, dir)
	if err == nil && free < needed {
		return check.DiskSpace.Block(m.node.Name,
			fmt.Sprintf("%s has %s free, and the new file needs %s", dir, check.Megabytes(free),
				check.Megabytes(needed)), "free some space on that disk"), nil
	}
	return nil, err
}

func (j *job) designWindow(ctx context.Context, m *member) error {
	endpoint, _ := m.node.AsRun().APIEndpoint()
	limit := 4*time.Minute + time.Duration(m.DBSizeInUse/slowestRewrite)*time.Second
	m.window = j.NewChange(m.node, guardName)
	m.window.Kubelet, m.window.Limit = &change.Kubelet{}, limit
	m.window.Pods = &change.Pods{
		Before: m.node.Manifests, After: m.node.Manifests, Restart: []string{kubeadm.APIServer}, Endpoint: endpoint,
		ControlPlane: &j.ControlPlane, Meanwhile: j.gatewayCall(m, "defragment", limit),
	}
	if err := j.Note(m.window.Check(ctx)); err != nil || m.node.Machine.Kubectl == "" {
		return err
	}
	if _, err := m.node.Host.Command(ctx, j.gatewayCall(m, "status", 10*time.Second)...); err != nil {
		m.window = nil
		j.Report(check.APIForwarding.Block(m.node.Name,
			"it cannot defragment its member while its API server is stopped, since etcd's HTTP gateway fails: "+
				err.Error(),
			"leave etcd's enable-grpc-gateway on; waiving this check lets that API server's requests wait"))
	}
	return ctx.Err()
}

// gatewayCall is a command with which the node itself asks its member, since nothing reaches it during a window.
// kubectl is the one HTTP client that every such node has.
func (j *job) gatewayCall(m *member, method string, limit time.Duration) []string {
	ca, cert, key := j.State.Config.StackedEtcdClientFiles()
	return []string{
		m.node.Machine.Kubectl, "--kubeconfig=/dev/null", "--server=" + m.ClientURLs[0],
		"--certificate-authority=" + ca, "--client-certificate=" + cert, "--client-key=" + key,
		fmt.Sprintf("--request-timeout=%.0fs", limit.Seconds()),
		"create", "--raw=/v3/maintenance/" + method, "--filename=/dev/null",
	}
}
