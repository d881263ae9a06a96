package remove

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/cpjoin/cpjoin/pkg/change"
	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/guard"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/kubeconfig"
	"github.com/cpjoin/cpjoin/pkg/retry"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

const (
	// Shorter than a guard's timer, so that we are the ones who undo while we still can.
	takeOverTimeout = time.Minute
	comeBackTimeout = 4 * time.Minute
)

var servingComponents = []string{kubeadm.APIServer, kubeadm.ControllerManager, kubeadm.Scheduler}

// arm starts the guard over the manifests that the removal deletes, and the kubelet's kubeconfig.
// It leaves etcd's manifest out: no timer ever touches a voting member.
func (j *job) arm(ctx context.Context) error {
	if err := j.holdPromotion(ctx); err != nil {
		return err
	}
	paths := slices.Clone(j.record.EndpointPods)
	for _, component := range servingComponents {
		paths = append(paths, kubeadm.ManifestPath(component))
	}
	return j.kubeletMove.Arm(ctx, paths...)
}

// holdPromotion stops the timers of a promotion that is being given up.
// They watch the same files and the same kubelet as ours.
func (j *job) holdPromotion(ctx context.Context) error {
	if !j.halfPromoted {
		return nil
	}
	for _, name := range j.foreignGuards {
		if err := guard.New(j.target.Host, name).Hold(ctx); err != nil && !errors.Is(err, guard.ErrFired) {
			return err
		}
	}
	return nil
}

func (j *job) restore(ctx context.Context) error {
	if err := j.guard.Restore(ctx); err != nil {
		return err
	}
	files, err := j.target.Host.Read(ctx, 1, kubeadm.ManifestsDir)
	if err != nil {
		return err
	}
	for file := range staticpod.In(j.target.Files) {
		if !files.Has(file.Path) {
			return fmt.Errorf("%s has not come back", file.Path)
		}
	}
	manifests, incomplete := staticpod.ParseManifests(files, servingComponents)
	// A node that was no working control-plane node before will not become one.
	if incomplete == nil && (j.member != nil || !j.State.Config.StackedEtcd()) {
		err = controlplane.AwaitAllServing(ctx, j.target.Host, manifests, comeBackTimeout)
	}
	return errors.Join(err, controlplane.FinishSteering(ctx, j.target.Host))
}

func (j *job) endpointPodFiles() []string {
	var names []string
	for _, file := range j.record.EndpointPods {
		names = append(names, path.Base(file))
	}
	return names
}

// stopEndpointPods stops the node's static pods that serve the endpoint.
// The kubelet still uses its local API server by then, so the move of the address does not cut it off.
func (j *job) stopEndpointPods(ctx context.Context) error {
	on := j.target.Host
	if err := j.guard.Delete(ctx, j.record.EndpointPods...); err != nil {
		return err
	}
	ctx, cancel := retry.Within(ctx, takeOverTimeout)
	defer cancel()
	for file, pod := range staticpod.In(j.target.Files) {
		if slices.Contains(j.record.EndpointPods, file.Path) {
			if err := (controlplane.StaticPod{
				Client: j.Session.Client, Host: on, Manifest: pod,
			}).AwaitGone(ctx); err != nil {
				return err
			}
		}
	}
	return retry.Until(ctx, func(ctx context.Context) error {
		now, err := cluster.InspectMachine(ctx, on)
		if err != nil {
			return err
		}
		if now.Addresses[j.result.VirtualAddress] != "" && j.result.VirtualAddress.IsValid() {
			return fmt.Errorf("it still holds %s", j.result.VirtualAddress)
		}
		_, err = controlplane.ServedCertificate(ctx, on.Dial, j.State.EndpointAddress())
		return err
	})
}

// designKubeletMove plans to point the kubelet at the endpoint, and shows that it would start there.
// Even if its file is right, an interrupted run may not have got to the restart.
func (j *job) designKubeletMove(ctx context.Context) error {
	// A cluster with no endpoint is a finding already.
	if j.target == nil || j.record.Committed || j.State.EndpointAddress() == "" {
		return nil
	}
	files, err := j.target.Host.Read(ctx, 0, kubeadm.KubeletKubeconfig)
	if err != nil {
		return err
	}
	changed, unusable := kubeconfig.WithServer(files[kubeadm.KubeletKubeconfig].Data,
		"https://"+j.State.EndpointAddress())
	if unusable != nil {
		j.Report(check.KubeletFiles.Block(j.options.Name,
			kubeadm.KubeletKubeconfig+" cannot be changed: "+unusable.Error(), "repair that file"))
		return ctx.Err()
	}
	j.kubeletMove = &change.Change{
		Target: j.Target(j.target), Guard: j.guard,
		Write: []host.File{host.NewFile(kubeadm.KubeletKubeconfig, changed, 0o600)},
		// While the node serves the endpoint itself, whether another will is for the endpoint's own checks.
		Kubelet: &change.Kubelet{ServerComesLater: len(j.record.EndpointPods) > 0},
	}
	return j.Note(j.kubeletMove.Check(ctx))
}

func (j *job) useEndpoint(ctx context.Context) error { return j.kubeletMove.Make(ctx) }

func (j *job) yieldLeadership(ctx context.Context) error {
	// The node's own API server still has clients.
	j.ControlPlane.Etcd.AroundHandOver = append(slices.Clone(j.peers), j.target).InLull
	return j.ControlPlane.Etcd.YieldForRemoval(ctx, j.record.EtcdPeerURL)
}

// awaitAnyPeerReady waits until any other API server is ready.
func (j *job) awaitAnyPeerReady(ctx context.Context) error {
	ctx, cancel := retry.Within(ctx, takeOverTimeout)
	defer cancel()
	answers := make(chan error, len(j.peers))
	for _, peer := range j.peers {
		go func() { answers <- controlplane.AwaitServing(ctx, peer.Host, peer.Manifests[kubeadm.APIServer]) }()
	}
	failures := []error{errors.New("no other API server is ready")}
	for range j.peers {
		err := <-answers
		if err == nil {
			return nil
		}
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}

// disarm stops the guard's timer, once the kubelet is seen to work without its own API server. It takes the mirror
// pods' deletion as proof: only the node's kubelet does that, and only through another API server.
// With no mirror pod, it waits for the kubelet's next heartbeat.
func (j *job) disarm(ctx context.Context) error {
	if err := j.guard.UnlessFired(ctx,
		func(ctx context.Context) error { return j.awaitGone(ctx, servingComponents...) }); err != nil {
		return err
	}
	if j.node.Pods[kubeadm.APIServer] == nil {
		if err := j.kubeletMove.AwaitHeartbeat(ctx, time.Now().Add(j.target.Machine.ClockAheadMax)); err != nil {
			return err
		}
	}
	// The last moment at which a member that has failed meanwhile can still lead to an undo.
	if j.member != nil {
		if err := j.yieldLeadership(ctx); err != nil {
			return err
		}
	}
	return j.guard.Hold(ctx)
}
