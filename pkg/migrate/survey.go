package migrate

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/guard"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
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
	guards  map[string]guard.State
	kubelet kubeletState

	socket  socketChange
	repairs []repair
	// manifests are as they will be after the repairs.
	manifests controlplane.Manifests
	// unfinished counts the parts of its work that are still to do: the socket, and each repair.
	unfinished int
	// obstacles keep work from being done, and so fail the run. notes only inform.
	obstacles, notes check.Findings
	outcome          *NodeResult
}

func (j *job) survey(ctx context.Context) error {
	err := j.session.Show("start helper pods and inspect the nodes", func() error {
		var group errgroup.Group
		group.SetLimit(max(surveyedAtOnce, j.options.Parallel))
		for _, n := range j.nodes {
			group.Go(func() error {
				if err := n.inspect(ctx); err != nil {
					n.leave(check.KubeletFiles.Block(n.Name, "it cannot be inspected: "+err.Error(), "see that its kubelet runs under systemd and answers the API server"))
				}
				return ctx.Err()
			})
		}
		return group.Wait()
	})
	if err != nil {
		return err
	}
	if err := j.designConfig(ctx); err != nil {
		return err
	}
	for _, n := range j.nodes {
		if n.host != nil {
			n.designSocket()
		}
	}
	return j.checkRestarts(ctx)
}

// leave gives up on the node for this run.
func (n *node) leave(why check.Findings) {
	n.host, n.socket, n.repairs, n.obstacles = nil, socketChange{}, nil, append(n.obstacles, why...)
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
	if n.host, n.machine, n.obstacles, err = n.session.Reach(ctx, n.state, n.Name); n.host == nil {
		return err
	}
	if minorOf(n.machine.KubeadmVersion) > kubeadm.NewestMinor {
		n.leave(check.UnsupportedVersion.Block(n.Name, fmt.Sprintf("its kubeadm %s is newer than this cpjoin knows", n.machine.KubeadmVersion), "update cpjoin"))
		return nil
	}
	if n.guards, err = guard.List(ctx, n.host); err != nil {
		return err
	}
	for name := range n.guards {
		if !strings.HasPrefix(name, guardPrefix) && !n.waives(check.InterruptedOperation.Block(n.Name,
			fmt.Sprintf("another cpjoin command has left its change %q unsettled there", name), "run that command again first")) {
			return nil
		}
	}
	if err := n.readKubelet(ctx); err != nil {
		return err
	}
	return n.findRepairs(ctx)
}

// waives reports whether the user chose to ignore the finding. If not, the node is left.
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
	n.kubelet.files, err = n.readSettled(ctx, kubeletGuard, kubeletFiles, paths)
	return err
}

// readSettled reads files as they were before an interrupted run changed them, since its guard may yet put them back.
func (n *node) readSettled(ctx context.Context, guardName string, guarded, paths []string) (host.Files, error) {
	if n.guards[guardName] == "" {
		return n.host.Read(ctx, dropInDepth, paths...)
	}
	before, err := originals(ctx, guard.New(n.host, guardName), guarded)
	if errors.Is(err, guard.ErrFired) {
		return n.host.Read(ctx, dropInDepth, paths...)
	} else if err != nil {
		return nil, err
	}
	files, err := n.host.Read(ctx, dropInDepth, paths...)
	if err != nil {
		return nil, err
	}
	for _, path := range guarded {
		if delete(files, path); before.Has(path) {
			files[path] = before[path]
		}
	}
	return files, nil
}

// originals returns those of a guard's files that existed when it was first armed.
func originals(ctx context.Context, g *guard.Guard, paths []string) (host.Files, error) {
	files := host.Files{}
	for _, path := range paths {
		var absent *host.ExitError
		if data, err := g.Original(ctx, path); err == nil {
			files[path] = host.NewFile(path, data, 0)
		} else if !errors.As(err, &absent) {
			return nil, err
		}
	}
	return files, nil
}

func (n *node) designSocket() {
	var err error
	if n.socket, err = planSocket(n.Node.Node, n.kubelet, n.socketSource(n.config.gates)); err != nil {
		n.leave(check.KubeletFiles.Block(n.Name, err.Error(), "repair the file; leave out a node that kubeadm did not join, with --selector"))
		return
	}
	n.outcome.CRISocket, n.notes = n.kubelet.socket, append(n.notes, n.socket.notes...)
	if n.restartsKubelet() || len(n.repairs) > 0 {
		n.waives(check.KubeletRestart(n.machine, n.Status.NodeInfo.KubeletVersion))
	}
}

func (n *node) socketSource(gates map[string]bool) socketSource {
	return judgeSocketSource(n.state.Config.KubernetesVersion, n.machine.KubeadmVersion, gates)
}
