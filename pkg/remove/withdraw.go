package remove

import (
	"bytes"
	"context"
	"errors"

	"sigs.k8s.io/yaml"

	"github.com/cpjoin/cpjoin/pkg/change"
	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/guard"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

// designWithdrawal plans for a load balancer to let go of the API server before its port closes. Only a server with
// a shutdown delay fails /readyz while it still serves, so it is first restarted with one, unnoticed.
func (j *job) designWithdrawal(ctx context.Context) error {
	if !j.behindBalancer || len(j.record.EndpointPods) > 0 {
		return nil
	}
	if controlplane.HasShutdownDelay(j.target.Manifests) {
		return nil
	}
	delayed := controlplane.WithShutdownDelay(j.target.Manifests)
	if delayed == nil {
		j.Report(check.NoWithdrawal(j.options.Name, "its API server is started through another program"))
		return nil
	}
	obstacle, err := j.restart().Obstacle(ctx)
	if err != nil || obstacle != "" {
		j.Report(check.NoWithdrawal(j.options.Name, obstacle))
		return err
	}
	j.delayedManifest, err = yaml.Marshal(delayed)
	return err
}

func (j *job) restart() change.Restart {
	own, _ := j.target.AsRun().APIEndpoint()
	return change.Restart{
		Target: j.Target(j.target), ControlPlane: &j.ControlPlane, Server: j.target.Manifests[kubeadm.APIServer],
		Endpoint: own, Kubectl: j.target.Machine.Kubectl,
	}
}

func (j *job) retirement() controlplane.Retirement {
	return controlplane.Retirement{
		Client: j.Session.Client, Host: j.target.Host, Guard: j.guard, Running: j.target.Manifests,
		Endpoint: j.State.EndpointAddress(), Servers: len(j.peers) + 1,
	}
}

// addShutdownDelay restarts the API server with the delay. One that does not come back is no reason to keep the node.
func (j *job) addShutdownDelay(ctx context.Context) error {
	if err := j.awaitAnyPeerReady(ctx); err != nil {
		return err
	}
	steering, err := j.restart().Steering(ctx)
	if err != nil || !steering.Mode.ReachesPeer() {
		return err
	}
	j.withdrawal = &steering
	return j.replaceServer(ctx, j.delayedManifest)
}

// dropShutdownDelay brings the first API server back unnoticed, which putting its manifest back would not.
// Whatever fails here, the undo that follows does that.
func (j *job) dropShutdownDelay(ctx context.Context) error {
	if j.withdrawal == nil {
		return nil
	}
	path := kubeadm.ManifestPath(kubeadm.APIServer)
	original, err := j.guard.Original(ctx, path)
	files, unread := j.target.Host.Read(ctx, 0, path)
	if err == nil && unread == nil && !bytes.Equal(files[path].Data, original) {
		_ = j.replaceServer(ctx, original)
	}
	return ctx.Err()
}

func (j *job) replaceServer(ctx context.Context, manifest []byte) error {
	err := j.guard.UnlessFired(ctx, func(ctx context.Context) error {
		return j.retirement().Replace(ctx, *j.withdrawal, manifest)
	})
	if errors.Is(err, guard.ErrFired) {
		return err
	}
	// It may run even if the call has failed.
	j.target.Manifests[kubeadm.APIServer], _ = staticpod.ParsePod(manifest)
	return err
}

func (j *job) stopServing(ctx context.Context) error {
	if err := j.awaitAnyPeerReady(ctx); err != nil {
		return err
	}
	var refusal controlplane.Steering
	if j.target.Manifests[kubeadm.APIServer] != nil {
		refusal = j.restart().Refusal()
	}
	return j.retirement().StopServing(ctx, refusal)
}
