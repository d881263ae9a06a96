package migrate

import (
	"context"
	_ "embed"
	"fmt"
	"slices"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/change"
	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
	"github.com/cpjoin/cpjoin/pkg/survey"
)

//go:embed kubelet_command.sh
var kubeletCommandScript string

const dropInDepth = 4

// node is a chosen node.
type node struct {
	*cluster.Node
	job       *job
	journaled bool
	// left means that this run has given up on the node.
	left    bool
	kubelet kubeletState

	socket  socketChange
	repairs []repair
	// repaired holds the node's manifests as they will be after the repairs.
	repaired staticpod.Manifests
	// kubeletChange moves the CRI socket, and repairChange repairs the manifests. Each is nil if there is no such work.
	kubeletChange, repairChange *change.Change

	// obstacles keep work from being done, and so fail the run. notes only inform.
	obstacles, notes check.Findings
	outcome          *NodeResult
}

func (n *node) changeable() bool { return n.Host != nil && !n.left }

func (j *job) inspect(ctx context.Context) error {
	j.inspected = true
	return j.Session.Show(ctx, "start helper pods and inspect the nodes", func(ctx context.Context) error {
		return j.onEach(ctx, (*node).inspect)
	})
}

func (j *job) rehearse(ctx context.Context) error {
	return j.Session.Show(ctx, "rehearse the restarts", func(ctx context.Context) error {
		if err := j.onEach(ctx, (*node).designSocket); err != nil {
			return err
		}
		return j.checkRestarts(ctx)
	})
}

// onEach works on the nodes side by side. One that fails is left, and does not stop the others.
func (j *job) onEach(ctx context.Context, work func(*node, context.Context) error) error {
	return survey.EachNode(ctx, j.options.Parallel, j.nodes, func(n *node, ctx context.Context) error {
		if err := work(n, ctx); err != nil {
			n.leave(check.KubeletFiles.Block(n.Name, "it cannot be inspected: "+err.Error(),
				"see that its kubelet runs under systemd and answers the API server"))
		}
		return ctx.Err()
	})
}

// leave gives up on the node for this run.
func (n *node) leave(why check.Findings) {
	n.left, n.socket, n.kubeletChange, n.repairs, n.obstacles = true, socketChange{}, nil, nil,
		append(n.obstacles, why...)
}

func (n *node) inspect(ctx context.Context) (err error) {
	if n.RunsWindows() {
		n.outcome.Status = Skipped
		n.notes = check.NodeOS.Warn(n.Name, "it runs Windows, where no helper pod can run",
			"nothing: `kubeadm upgrade node` moves its CRI socket from Kubernetes 1.34 on")
		return nil
	}
	n.obstacles, err = n.job.Enter(ctx, n.Node)
	if n.Host == nil {
		return err
	}
	if kubeadm.MinorOf(n.Machine.KubeadmVersion) > kubeadm.NewestMinor {
		n.leave(check.UnsupportedVersion.Block(n.Name,
			fmt.Sprintf("its kubeadm %s is newer than this cpjoin knows", n.Machine.KubeadmVersion), "update cpjoin"))
		return nil
	}
	unsettled, findings, err := n.job.Leftovers.Find(ctx, n.job.Target(n.Node), guardNames...)
	if err != nil || !n.waives(findings) || unsettled {
		return err
	}
	if err := n.readKubelet(ctx); err != nil {
		return err
	}
	return n.findRepairs(ctx)
}

// waives reports whether no finding blocks, or the user chose to ignore those that do. If not, the node is left.
func (n *node) waives(finding check.Findings) bool {
	if n.job.Blocks(finding) {
		n.leave(finding)
		return false
	}
	n.notes = append(n.notes, finding...)
	return true
}

func (n *node) readKubelet(ctx context.Context) error {
	settings, err := cluster.ReadKubeletSettings(ctx, n.job.Session.Client, n.Name)
	if err != nil {
		return err
	}
	command, err := n.Host.Run(ctx, host.Script{Name: "kubelet-command", Text: kubeletCommandScript})
	if err != nil {
		return err
	}
	n.kubelet.socket = kubeadm.SocketURL(settings.ContainerRuntimeEndpoint)
	_, n.kubelet.flags = kubeadm.ParseFlags(strings.Split(strings.TrimSuffix(string(command), "\x00"), "\x00"))
	paths := slices.Concat(kubeletFiles, extraArgsFiles)
	if dir, _ := n.kubelet.flags.Get("config-dir"); dir != "" {
		paths = append(paths, dir)
	}
	n.kubelet.files, err = n.Host.Read(ctx, dropInDepth, paths...)
	return err
}

func (n *node) designSocket(ctx context.Context) (err error) {
	if !n.changeable() {
		return nil
	}
	var unusable error
	n.socket, unusable = planSocket(n.Object, n.kubelet, n.socketSource(n.job.config.gates))
	if unusable != nil {
		n.leave(check.KubeletFiles.Block(n.Name, unusable.Error(),
			"repair the file; leave out a node that kubeadm did not join, with --selector"))
		return ctx.Err()
	}
	n.outcome.CRISocket, n.notes = n.kubelet.socket, append(n.notes, n.socket.notes...)
	n.kubeletChange = n.designKubeletChange()
	if n.kubeletChange == nil {
		return nil
	}
	findings, err := n.kubeletChange.Check(ctx)
	n.waives(findings)
	return err
}

func (n *node) socketSource(gates map[string]bool) socketSource {
	return judgeSocketSource(n.job.State.Config.KubernetesVersion, n.Machine.KubeadmVersion, gates)
}
