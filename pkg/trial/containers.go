package trial

import (
	"cmp"
	"context"
	_ "embed"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/host"
)

//go:embed end.sh
var endScript string

// withContainers runs containers on the node for as long as use takes. It ends the containers itself.
// The kubelet would take some seconds, in which the node would seem to run a second API server.
func (n Node) withContainers(
	ctx context.Context, containers []corev1.Container, volumes []corev1.Volume,
	use func(map[string]host.Outcome) error,
) error {
	return n.Hosts.WithContainers(ctx, n.Node.Name, containers, volumes, func(outcomes map[string]host.Outcome) error {
		err := use(outcomes)
		end := host.Script{Name: "end-trial", Text: endScript}
		for _, outcome := range outcomes {
			if outcome.ID != "" {
				end.Args = append(end.Args, outcome.ID)
			}
		}
		_, ending := n.Host.Run(ctx, end)
		return cmp.Or(err, ending)
	})
}

// unpulled reports the images that could not be tried, which a later pull would let into the cluster untried.
func (n Node) unpulled(containers []corev1.Container, outcomes map[string]host.Outcome) check.Findings {
	failures := map[string]string{}
	for _, container := range containers {
		if reason := outcomes[container.Name].Unpulled; reason != "" {
			failures[container.Image] = reason
		}
	}
	return check.PullFailures(n.Node.Name, failures)
}
