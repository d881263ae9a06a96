package migrate

import (
	"context"
	_ "embed"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/change"
	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

//go:embed kubelet_command.sh
var kubeletCommandScript string

const (
	surveyedAtOnce = 16
	dropInDepth    = 4
)

// node is a chosen node.
type node struct {
	*job
	*cluster.Node
	journaled bool

	// host is nil if nothing can be done on the node.
	host    *host.Host
	machine cluster.Machine
	kubelet kubeletState

	socket  socketChange
	repairs []repair
	// manifests are as they will be after the repairs.
	manifests staticpod.Manifests
	// kubeletChange and repairChange are nil if there is no such work.
	kubeletChange, repairChange *change.Change
	// unfinished counts the parts of its work that are still to do: the socket, and the repairs.
	unfinished int
	// obstacles keep work from being done, and so fail the run. notes only inform.
	obstacles, notes check.Findings
	outcome          *NodeResult
}

func (j *job) survey(ctx context.Context) error {
	err := j.session.Show("start helper pods and inspect the nodes", func() error { return j.onEach(ctx, (*node).inspect) })
	if err != nil || j.leftovers.Any() {
		return err
	}
	if err := j.designConfig(ctx); err != nil {
		return err
	}
	return j.session.Show("rehearse the restarts", func() error {
		if err := j.onEach(ctx, (*node).designSocket); err != nil {
			return err
		}
		return j.checkRestarts(ctx)
	})
}

// onEach works on the nodes side by side. One that fails is left, and does not stop the others.
func (j *job) onEach(ctx context.Context, work func(*node, context.Context) error) error {
	var group errgroup.Group
	group.SetLimit(max(surveyedAtOnce, j.options.Parallel))
	for _, n := range j.nodes {
		group.Go(func() error {
			if err := work(n, ctx); err != nil {
				n.leave(check.KubeletFiles.Block(n.Name, "it cannot be inspected: "+err.Error(), "see that its kubelet runs under systemd and answers the API server"))
			}
			return ctx.Err()
		})
	}
	return group.Wait()
}

// leave gives up on the node for this run.
func (n *node) leave(why check.Findings) {
	n.host, n.socket, n.kubeletChange, n.repairs, n.obstacles = nil, socketChange{}, nil, nil, append(n.obstacles, why...)
}

func runsWindows(node *cluster.Node) bool {
	return node.Status.NodeInfo.OperatingSystem == "windows" || node.Labels[corev1.LabelOSStable] == "windows"
}

func (n *node) inspect(ctx context.Context) (err error) {
	if runsWindows(n.Node) {
		n.outcome.Status = Skipped
		n.notes = check.NodeOS.Warn(n.Name, "it runs Windows, which cpjoin cannot enter", "nothing: `kubeadm upgrade node` moves its CRI socket from Kubernetes 1.34 on")
		return nil
	}
	n.host, n.machine, n.obstacles, err = n.session.Reach(ctx, n.state, n.Name)
	if n.host == nil {
		return err
	}
	if minorOf(n.machine.KubeadmVersion) > kubeadm.NewestMinor {
		n.leave(check.UnsupportedVersion.Block(n.Name, fmt.Sprintf("its kubeadm %s is newer than this cpjoin knows", n.machine.KubeadmVersion), "update cpjoin"))
		return nil
	}
	unsettled, findings, err := n.leftovers.Find(ctx, n.entered(), guardNames...)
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
	if n.session.Waivers.Apply(finding).Blocking() > 0 {
		n.leave(finding)
		return false
	}
	n.notes = append(n.notes, finding...)
	return true
}

func (n *node) readKubelet(ctx context.Context) error {
	settings, err := cluster.ReadKubeletSettings(ctx, n.session.Client, n.Name)
	if err != nil {
		return err
	}
	command, err := n.host.Run(ctx, host.Script{Name: "kubelet-command", Text: kubeletCommandScript})
	if err != nil {
		return err
	}
	n.kubelet.socket = withScheme(settings.ContainerRuntimeEndpoint)
	_, n.kubelet.flags = kubeadm.ParseFlags(strings.Split(strings.TrimSuffix(string(command), "\x00"), "\x00"))
	paths := slices.Concat(kubeletFiles, extraArgsFiles)
	if dir, _ := n.kubelet.flags.Get("config-dir"); dir != "" {
		paths = append(paths, dir)
	}
	n.kubelet.files, err = n.host.Read(ctx, dropInDepth, paths...)
	return err
}

func (n *node) designSocket(ctx context.Context) (err error) {
	if n.host == nil {
		return nil
	}
	var unusable error
	n.socket, unusable = planSocket(n.Node.Node, n.kubelet, n.socketSource(n.config.gates))
	if unusable != nil {
		n.leave(check.KubeletFiles.Block(n.Name, unusable.Error(), "repair the file; leave out a node that kubeadm did not join, with --selector"))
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
	return judgeSocketSource(n.state.Config.KubernetesVersion, n.machine.KubeadmVersion, gates)
}
