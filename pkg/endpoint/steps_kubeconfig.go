package endpoint

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/internal/retry"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/guard"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

const (
	// Outlasts an exec that hangs because the kubelet has just restarted.
	endpointTimeout = 45 * time.Second
	stopTimeout     = 2 * time.Minute
	readyTimeout    = 2 * time.Minute
)

func (n *node) kubeconfigStep(g *guard.Guard) operation.Step {
	var names []string
	for _, edit := range n.kubeconfigs {
		names = append(names, path.Base(edit.path))
	}
	description, restarted := "point "+strings.Join(names, ", ")+" at the endpoint under a guard", n.restartedPods()
	if n.restartsKubelet() {
		restarted = append(restarted, "the kubelet")
	}
	if len(restarted) > 0 {
		description += ", and restart " + strings.Join(restarted, ", ")
	}
	return operation.Step{
		Node: n.Name, Description: description,
		Do: func(ctx context.Context) error {
			if err := n.awaitValid(ctx, n.route.to, endpointTimeout); err != nil {
				return err
			}
			if err := n.writeKubeconfigs(ctx, g); err != nil {
				return err
			}
			for _, component := range n.restartedPods() {
				if err := n.restartStaticPod(ctx, component); err != nil {
					return err
				}
			}
			if n.restartsKubelet() {
				return n.restartKubelet(ctx, g)
			}
			return nil
		},
		Undo: func(ctx context.Context) error { return n.restore(ctx, g) },
	}
}

func (n *node) kubelet(g *guard.Guard) controlplane.Kubelet {
	return controlplane.Kubelet{Client: n.session.Client, Host: n.host, Guard: g}
}

// restartKubelet waits for the Node too: a starting kubelet may report NotReady, which would block the user's next command.
func (n *node) restartKubelet(ctx context.Context, g *guard.Guard) error {
	if err := n.kubelet(g).RestartOnNewConfig(ctx); err != nil {
		return err
	}
	return retry.For(ctx, readyTimeout, func(ctx context.Context) error {
		now, err := retry.Value(ctx, func(ctx context.Context) (*corev1.Node, error) {
			return n.session.Client.CoreV1().Nodes().Get(ctx, n.Name, metav1.GetOptions{})
		})
		if err == nil && !(&cluster.Node{Node: now}).Ready() {
			return errors.New("the Node is not Ready")
		}
		return err
	})
}

func (n *node) restore(ctx context.Context, g *guard.Guard) error {
	if err := g.Restore(ctx); err != nil {
		return err
	}
	return n.kubelet(g).AwaitHealthy(ctx)
}

func (n *node) writeKubeconfigs(ctx context.Context, g *guard.Guard) error {
	var (
		paths []string
		files []host.File
	)
	for _, edit := range n.kubeconfigs {
		paths, files = append(paths, edit.path), append(files, host.NewFile(edit.path, edit.after, 0o600))
	}
	for _, component := range n.restartedPods() {
		paths = append(paths, kubeadm.ManifestPath(component))
	}
	if err := g.Arm(ctx, paths...); err != nil {
		return err
	}
	current, err := n.host.Read(ctx, 0, paths...)
	if err != nil {
		return err
	}
	for _, path := range paths {
		if !bytes.Equal(current[path].Data, n.files[path].Data) {
			return errChangedMeanwhile(path)
		}
	}
	return g.Write(ctx, files...)
}

const (
	// A rename keeps the file's owner, mode and label.
	renameScript = `[ ! -e "$1" ] || mv -fT -- "$1" "$2"`
	// The kubelet passes over names that begin with a dot. A guard restores through this one, and so leaves nothing behind.
	hiddenManifest = kubeadm.ManifestsDir + "/.cpjoin-new"
)

// restartStaticPod takes the manifest away until the pod has stopped, since a running one keeps the file that it mounted.
func (n *node) restartStaticPod(ctx context.Context, component string) error {
	file := n.files[kubeadm.ManifestPath(component)]
	manifest, err := controlplane.ParsePod(file.Data)
	if err != nil {
		return fmt.Errorf("reading %s: %w", file.Path, err)
	}
	pod := controlplane.StaticPod{Client: n.session.Client, Host: n.host, Manifest: manifest}
	if err := n.rename(ctx, file.Path, hiddenManifest); err != nil {
		return err
	}
	stopping, cancel := context.WithTimeout(ctx, stopTimeout)
	defer cancel()
	if err := pod.AwaitGone(stopping); err != nil {
		return err
	}
	if err := n.rename(ctx, hiddenManifest, file.Path); err != nil {
		return err
	}
	return pod.AwaitHealthy(ctx)
}

func (n *node) rename(ctx context.Context, from, to string) error {
	_, err := n.host.Run(ctx, host.Script{Name: "rename", Text: renameScript, Args: []string{from, to}})
	return err
}

func (n *node) keepStep(g *guard.Guard, what string) operation.Step {
	return operation.Step{
		Node: n.Name, Description: "keep " + what + ", and delete the backups", Commit: true,
		Do: func(ctx context.Context) error {
			err := g.Confirm(ctx)
			if errors.Is(err, guard.ErrFired) {
				return errors.Join(err, g.Restore(ctx))
			}
			return err
		},
	}
}

func errChangedMeanwhile(what string) error {
	return fmt.Errorf("%s has changed since the plan was made; run the command again", what)
}
