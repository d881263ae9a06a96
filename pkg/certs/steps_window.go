package certs

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cpjoin/cpjoin/internal/retry"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/guard"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

const (
	// kubeadm waits as long for a component.
	windowLimit   = 4 * time.Minute
	servedTimeout = time.Minute
)

// turn is one node's renewal.
type turn struct {
	*node
	renewal  *renewal
	identity kubeadm.NodeIdentity
	// old are the certificates that it replaces.
	old []Certificate

	window controlplane.Window
	guard  *guard.Guard
	// output is the window's, once it has ended well.
	output                     string
	opened, failedVerification bool
}

func (t *turn) step(description string, do func(context.Context) error) operation.Step {
	return operation.Step{Node: t.Name, Description: description, Do: do}
}

func (t *turn) leads() bool {
	member, _ := t.renewal.etcdStatus.ByPeerURL(t.manifests.EtcdPeerURL())
	return member.Leader
}

func (t *turn) windowSteps() []operation.Step {
	open, keep := t.step("open its window, which restarts its control plane and the kubelet", t.open), t.step("keep the new certificates", t.keep)
	open.Undo, keep.Commit = t.rollBack, true
	return append([]operation.Step{open, t.step("wait for the node to judge itself", t.awaitVerdict), t.step("verify it, and what it serves", t.verify), keep},
		t.readerSteps()...)
}

func (t *turn) stage(ctx context.Context) error {
	config := t.renewal.state.Config
	t.window = controlplane.Window{
		Node: t.Name, Expected: map[string][]byte{}, Limit: windowLimit, Before: t.manifests, After: t.manifests,
		Endpoint: t.identity.Endpoint, Stop: config.Components(), Kubectl: t.machine.Kubectl,
	}
	var paths []string
	for _, c := range t.old {
		paths, t.window.Expected[c.Path] = append(paths, c.Path), t.files[c.Path].Data
		if base, hasKey := strings.CutSuffix(c.Path, ".crt"); hasKey {
			paths = append(paths, base+".key")
		}
	}
	staged, err := controlplane.StageRenewal(ctx, t.host, t.kubeadm, config, t.identity, homeDir+"/"+verb, paths)
	if t.window.Files = staged.Files; err != nil || !staged.NeedsKubeletBinding {
		return err
	}
	return cluster.BindKubeletClient(ctx, t.renewal.session.Client)
}

func (t *turn) open(ctx context.Context) error {
	t.guard = guard.New(t.host, verb)
	if err := t.guard.Arm(ctx, slices.Sorted(maps.Keys(t.window.Files))...); err != nil {
		return err
	}
	if err := t.renewal.peers().AwaitStandIns(ctx, t.Name, t.renewal.etcd); err != nil {
		return err
	}
	t.opened, t.result.Status = true, statusUnfinished
	return t.guard.Start(ctx, t.window.Job())
}

func (t *turn) awaitVerdict(ctx context.Context) (err error) {
	t.output, err = t.guard.Await(ctx, t.window.Job().Limit)
	if t.renewal.etcd != nil {
		// A connection that the restart has cut would otherwise wait out its back-off.
		t.renewal.etcd.Close()
	}
	return err
}

// verify looks from the workstation at a node whose window has ended.
func (t *turn) verify(ctx context.Context) (err error) {
	defer func() { t.failedVerification = err != nil && ctx.Err() == nil }()
	stopped, _ := controlplane.WindowTimes(t.output)
	kubelet := controlplane.Kubelet{Client: t.renewal.session.Client, Host: t.host}
	group, checking := errgroup.WithContext(ctx)
	group.Go(func() error { return kubelet.AwaitHeartbeat(checking, stopped) })
	after := *t.node
	group.Go(func() error {
		return retry.For(checking, servedTimeout, func(ctx context.Context) error { return t.usesNewCertificates(ctx, &after) })
	})
	if t.renewal.etcd != nil {
		group.Go(func() error { return controlplane.AwaitEtcd(checking, t.renewal.etcd) })
	}
	if err = group.Wait(); err == nil {
		t.result = after.result
	}
	return err
}

// usesNewCertificates reads the node anew, into after.
func (t *turn) usesNewCertificates(ctx context.Context, after *node) error {
	if err := t.renewal.read(ctx, after); err != nil {
		return err
	}
	for _, old := range t.old {
		if now, _ := cluster.CertificateIn(after.files, old.Path); now == nil || now.Equal(old.parsed) {
			return retry.Permanent(fmt.Errorf("kubeadm has not renewed %s", old.Path))
		}
		for _, port := range where(after.result.Served, func(port Served) bool { return port.Path == old.Path }) {
			if port.parsed == nil {
				return fmt.Errorf("%s at %s does not answer: %s", port.Name, port.Address, port.Error)
			} else if old.parsed.Equal(port.parsed) {
				return fmt.Errorf("%s at %s still serves the old %s", port.Name, port.Address, old.Path)
			}
		}
	}
	return nil
}

func (t *turn) keep(ctx context.Context) error {
	err := t.guard.Confirm(ctx)
	if errors.Is(err, guard.ErrFired) {
		t.result.Status = statusRolledBack
	} else if err == nil {
		t.result.Status = statusRenewed
	}
	if stopped, ready := controlplane.WindowTimes(t.output); ready.After(stopped) {
		t.result.OutageSeconds = ready.Sub(stopped).Seconds()
	}
	return err
}

// rollBack lets the node finish its window. One that ends well is kept, since undoing it would be a second outage.
func (t *turn) rollBack(ctx context.Context) error {
	if !t.opened {
		return t.guard.Restore(ctx)
	}
	verdict := t.awaitVerdict(ctx)
	if verdict == nil && !t.failedVerification && t.verify(ctx) == nil {
		return t.keep(ctx)
	}
	if err := controlplane.UndoWindow(ctx, t.guard, verdict, t.othersHoldQuorum); err != nil {
		return err
	}
	t.result.Status = statusRolledBack
	return controlplane.AwaitAllServing(ctx, t.host, t.manifests, windowLimit)
}

func (t *turn) othersHoldQuorum(ctx context.Context) error {
	if t.renewal.etcd == nil {
		return nil
	}
	if err := controlplane.OthersHoldQuorum(ctx, t.renewal.etcd, t.manifests.EtcdPeerURL()); err != nil {
		return fmt.Errorf("it is left on its new certificates, since %w", err)
	}
	return nil
}
