package join

import (
	"context"
	"fmt"
	"slices"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/haproxy"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

// balancer is an haproxy static pod, and the edit that makes it list the whole control plane.
type balancer struct {
	pod  *haproxy.Pod
	edit haproxy.Edit
}

// chooseBalancers plans for the haproxy pods of the peers and of the new nodes, be they copied or their own.
func (j *job) chooseBalancers(ctx context.Context) error {
	last := j.candidates[len(j.candidates)-1]
	if last.record.Committed || j.State.EndpointAddress() == "" ||
		slices.ContainsFunc(j.candidates, func(c *candidate) bool { return c.planned == nil }) {
		return nil
	}
	for _, p := range j.reachedPeers() {
		if err := j.considerBalancersOn(ctx, p.Host, p.Files, nil); err != nil {
			return err
		}
	}
	for _, c := range j.candidates {
		if err := j.considerBalancersOn(ctx, c.Host, c.Files, c); err != nil {
			return err
		}
	}
	return nil
}

func (j *job) considerBalancersOn(ctx context.Context, on *host.Host, files host.Files, c *candidate) error {
	pods, err := haproxy.Find(ctx, j.Session.Client, on, files)
	if err != nil {
		return err
	}
	running := len(pods)
	if c != nil {
		copied, err := c.copiedBalancers(ctx)
		if err != nil {
			return err
		}
		// What an interrupted run started may go with its guard, so it counts as not there yet.
		pods = slices.DeleteFunc(pods, func(own *haproxy.Pod) bool {
			return slices.ContainsFunc(copied, func(pod *haproxy.Pod) bool {
				return pod.Manifest.Name == own.Manifest.Name
			})
		})
		running, pods = len(pods), append(pods, copied...)
	}
	for i, pod := range pods {
		if err := j.considerBalancer(ctx, pod, i < running); err != nil {
			return err
		}
	}
	return nil
}

// copiedBalancers returns the haproxy pods that the node gets from its peers, each with the files that it will have.
func (c *candidate) copiedBalancers(ctx context.Context) ([]*haproxy.Pod, error) {
	var pods []*haproxy.Pod
	for _, extra := range c.endpointPods {
		found, err := haproxy.Find(ctx, c.job.Session.Client, c.Host, host.Files{extra.file.Path: extra.file})
		if err != nil {
			return nil, err
		}
		for _, pod := range found {
			files := slices.DeleteFunc(pod.Configs, func(own host.File) bool {
				return slices.ContainsFunc(c.writes, func(file host.File) bool { return file.Path == own.Path })
			})
			pods = append(pods, haproxy.New(c.job.Session.Client, c.Host, pod.Manifest, append(files, c.writes...)))
		}
	}
	return pods, nil
}

// considerBalancer plans the edit of one haproxy pod, or reports why there can be none.
// Only a pod that runs can validate it: a copy's original does, and the step validates each once more.
func (j *job) considerBalancer(ctx context.Context, pod *haproxy.Pod, runs bool) error {
	present, all, err := j.servers(ctx, pod)
	if err != nil {
		return err
	}
	edit, node := haproxy.With(present, all), pod.Host.Node
	changes, err := pod.Changes(edit)
	if err == nil && runs {
		err = pod.Validate(ctx, edit)
	}
	if err != nil {
		j.Report(check.HAProxyBackends.Block(node,
			fmt.Sprintf("its static pod %s cannot be given the new API servers: %v", pod.Manifest.Name, err),
			fmt.Sprintf("list them in that file yourself; --ignore-checks=%s leaves it as it is",
				check.HAProxyBackends)))
		return ctx.Err()
	}
	// An interrupted run may have written the file, and not got to the restart.
	if len(changes) > 0 ||
		len(pod.Configs) > 0 && slices.ContainsFunc(j.candidates, func(c *candidate) bool { return c.resumed }) {
		// Some nodes never reach the endpoint, which must not then be held against the restart.
		unreachable, err := pod.Host.Unreachable(ctx, j.State.EndpointAddress())
		if err != nil {
			return err
		} else if len(unreachable) == 0 {
			pod.Endpoint = j.State.EndpointAddress()
		}
		j.balancers = append(j.balancers, balancer{pod: pod, edit: edit})
	}
	for _, change := range changes {
		j.result.Backends = append(j.result.Backends, Backend{Node: node, Path: change.Path, Line: change.Line})
	}
	return nil
}

// servers lists the peers' API servers, and all that there will be, each with the names that the pod has for it.
func (j *job) servers(ctx context.Context, pod *haproxy.Pod) (present, all []haproxy.Server, err error) {
	for _, p := range j.reachedPeers() {
		all = append(all, server(p.Node, p.identity))
	}
	for _, c := range j.candidates {
		all = append(all, server(c.Node, c.identity))
	}
	for _, name := range pod.Names() {
		addresses, err := cluster.Resolve(ctx, pod.Host, name)
		if err != nil {
			return nil, nil, err
		}
		for i := range all {
			if slices.Contains(addresses, all[i].Endpoint.Addr()) {
				all[i].Aliases = append(all[i].Aliases, name)
			}
		}
	}
	return all[:len(j.reachedPeers())], all, nil
}

func server(node *cluster.Node, identity kubeadm.NodeIdentity) haproxy.Server {
	server := haproxy.Server{Name: node.Name, Endpoint: identity.Endpoint}
	for _, address := range node.OwnAddresses() {
		server.Aliases = append(server.Aliases, address.String())
	}
	return server
}

// balancerSteps returns the steps that add the new API servers to the haproxy pods.
// They belong to the last node, so that each pod restarts once, when every server that it is given answers.
func (c *candidate) balancerSteps() []operation.Step {
	if c != c.job.candidates[len(c.job.candidates)-1] {
		return nil
	}
	var steps []operation.Step
	for _, b := range c.job.balancers {
		steps = append(steps, operation.Step{
			Node: c.Name,
			Description: fmt.Sprintf("list the new API servers in %s on %s, and restart it",
				b.pod.Manifest.Name, b.pod.Host.Node),
			Effect: operation.Effect{Restarts: []string{"every haproxy static pod"}},
			Do:     func(ctx context.Context) error { return b.pod.Apply(ctx, b.edit) },
			Undo: func(ctx context.Context) error {
				return b.pod.Apply(ctx, haproxy.WithoutAdded(server(c.Node, c.identity)))
			},
		})
	}
	return steps
}

func (j *job) balancerSummary() []operation.Section {
	if len(j.result.Backends) == 0 {
		return nil
	}
	section := operation.Section{
		Title: "Extend haproxy",
	}
	for _, backend := range j.result.Backends {
		section.Lines = append(section.Lines, fmt.Sprintf("%s: %s: + %s", backend.Node, backend.Path, backend.Line))
	}
	return []operation.Section{section}
}
