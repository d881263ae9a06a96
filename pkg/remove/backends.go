package remove

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/haproxy"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

// backendEdit takes the node's API server out of one haproxy static pod.
type backendEdit struct {
	pod     *haproxy.Pod
	edit    haproxy.Edit
	changes []haproxy.Change
}

// checkBackends plans to take the node's API server out of the haproxy pods that stay: the peers', and the node's own
// if that serves its loopback.
func (j *job) checkBackends(ctx context.Context) error {
	if !j.record.Endpoint.IsValid() {
		return nil
	}
	machines := j.peers
	if j.target != nil {
		machines = append(slices.Clone(machines), j.target)
	}
	for _, m := range machines {
		pods, err := haproxy.Find(ctx, j.Session.Client, m.Host, m.Files)
		if err != nil {
			return err
		}
		for _, pod := range pods {
			if m == j.target && slices.Contains(j.stoppedPods(), pod.Manifest.Name) {
				continue
			}
			if err := j.designBackendEdit(ctx, pod); err != nil {
				return err
			}
		}
	}
	return nil
}

func (j *job) designBackendEdit(ctx context.Context, pod *haproxy.Pod) error {
	server := haproxy.Server{Name: j.options.Name, Endpoint: j.record.Endpoint}
	for _, own := range j.ownAddresses() {
		server.Aliases = append(server.Aliases, own.String())
	}
	if pod.Host.Node == j.options.Name {
		server.Aliases = append(server.Aliases, loopbackHosts...)
	}
	for _, name := range pod.Names() {
		addresses, err := cluster.Resolve(ctx, pod.Host, name)
		if err != nil {
			return err
		}
		if allAmong(addresses, j.ownAddresses()) {
			server.Aliases = append(server.Aliases, name)
		}
	}
	edit := haproxy.Without(server)
	changes, err := pod.Changes(edit)
	if err != nil {
		report := check.AddressStillNeeded.Warn
		if j.alive && !j.record.Committed {
			report = check.AddressStillNeeded.Block
		}
		j.Report(report(j.options.Name, fmt.Sprintf("haproxy on %s has no other backend: %v", pod.Host.Node, err),
			"list the other control-plane nodes there, and restart that pod"))
		return nil
	}
	if len(changes) == 0 {
		return nil
	}
	// A backend that is gone only fails its health check, which is no reason to keep the node.
	if err := pod.Validate(ctx, edit); err != nil {
		j.Report(check.AddressStillNeeded.Warn(j.options.Name,
			fmt.Sprintf("haproxy on %s keeps it as a backend: %v", pod.Host.Node, err),
			"drop it there yourself"))
		return ctx.Err()
	}
	if j.alive {
		pod.Endpoint = j.State.EndpointAddress()
	}
	j.result.backendEdits = append(j.result.backendEdits, backendEdit{pod: pod, edit: edit, changes: changes})
	return nil
}

// stoppedPods names the node's static pods that the removal stops.
func (j *job) stoppedPods() []string {
	stopped := j.State.Config.Components()
	for file, pod := range staticpod.In(j.target.Files) {
		if slices.Contains(j.record.EndpointPods, file.Path) {
			stopped = append(stopped, pod.Name)
		}
	}
	return stopped
}

func (e backendEdit) step() operation.Step {
	var lines []string
	for _, change := range e.changes {
		lines = append(lines, fmt.Sprintf("%q from %s", change.Line, change.Path))
	}
	return operation.Step{
		Description: fmt.Sprintf("on %s, drop %s, and restart that haproxy",
			e.pod.Host.Node, strings.Join(lines, ", ")),
		Do:     func(ctx context.Context) error { return e.pod.Apply(ctx, e.edit) },
		Effect: operation.Effect{Restarts: []string{"haproxy on each node that has one"}},
	}
}
