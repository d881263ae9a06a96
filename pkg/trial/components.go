package trial

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

// Each program takes some 100 MB as it starts, on a live control-plane node.
const programsAtOnce = 4

var configSections = map[string]string{
	kubeadm.APIServer: "apiServer", kubeadm.ControllerManager: "controllerManager", kubeadm.Scheduler: "scheduler",
}

// candidate is a command line that one or more nodes would run.
type candidate struct {
	component, image, container string
	flags                       kubeadm.Flags
	nodes                       []string
}

// Components reports the flags, feature gates and admission plugins that the API server, controller manager
// and scheduler would reject. The manifests are by node name, and all are tried on the one node.
func Components(ctx context.Context, on Node, manifests map[string]staticpod.Manifests) (check.Findings, error) {
	candidates, containers, findings := candidatesIn(manifests)
	if len(candidates) == 0 {
		return findings, nil
	}
	results := make([]check.Findings, 2*len(candidates))
	err := on.withContainers(ctx, containers, nil, func(outcomes map[string]host.Outcome) error {
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(programsAtOnce)
		for i, candidate := range candidates {
			switch outcome := outcomes[candidate.container]; {
			case outcome.ID != "":
				group.Go(func() (err error) {
					results[2*i], err = candidate.tryFlags(ctx, on, outcome.ID)
					return err
				})
				group.Go(func() (err error) {
					results[2*i+1], err = candidate.tryPlugins(ctx, on, outcome.ID)
					return err
				})
			case outcome.Failure != "":
				results[2*i] = check.RejectedFlags.Block(on.Node.Name,
					fmt.Sprintf("%s does not start, so its flags were not tried: %s",
						candidate.image, shorten(outcome.Failure)),
					"see that the image holds "+candidate.component+" for this node's architecture")
			}
		}
		findings = append(findings, on.unpulled(containers, outcomes)...)
		return group.Wait()
	})
	return append(findings, slices.Concat(results...)...), err
}

// candidatesIn returns the distinct command lines, and a container for each distinct program.
func candidatesIn(
	manifests map[string]staticpod.Manifests,
) (candidates []*candidate, containers []corev1.Container, untried check.Findings) {
	seen := map[string]*candidate{}
	for _, node := range slices.Sorted(maps.Keys(manifests)) {
		for _, component := range slices.Sorted(maps.Keys(configSections)) {
			if manifests[node][component] == nil {
				continue
			}
			container := kubeadm.ComponentContainer(manifests[node][component], component)
			program, flags := commandOf(container, component)
			if program == "" {
				untried = append(untried, check.RejectedFlags.Warn(node,
					component+" is started through another program, so its flags were not tried",
					"compare them with the new release's --help")...)
				continue
			}
			index := slices.IndexFunc(containers, func(c corev1.Container) bool {
				return c.Image == container.Image && c.Command[0] == program
			})
			if index < 0 {
				index = len(containers)
				containers = append(containers,
					idleContainer(fmt.Sprintf("image-%d", index), component, container.Image, program))
			}
			key := fmt.Sprintf("%d %q", index, sharedWords(component, flags))
			if seen[key] == nil {
				seen[key] = &candidate{
					component: component, image: container.Image, container: containers[index].Name, flags: flags,
				}
				candidates = append(candidates, seen[key])
			}
			seen[key].nodes = append(seen[key].nodes, node)
		}
	}
	return candidates, containers, untried
}

// sharedWords returns a component's flags as words, to compare between nodes.
// It leaves out the node's own address, which does not make its flags another case.
func sharedWords(component string, flags kubeadm.Flags) []string {
	var words []string
	for _, flag := range flags {
		if kubeadm.IsNodeFlag(component, flag.Name) {
			flag = newFlag(flag.Name, "")
		}
		words = append(words, flag.Words...)
	}
	return words
}

func (c *candidate) tryFlags(ctx context.Context, on Node, container string) (check.Findings, error) {
	found, err := rejections(c.flags, func(args []string) (string, error) {
		// First, or a flag that lacks its value would take this for it.
		output, accepted, err := on.run(ctx, "component", container, nil, append([]string{"--version"}, args...))
		if accepted || err != nil {
			return "", err
		}
		return complaintIn(output), nil
	})
	return c.report(found), err
}

func (c *candidate) tryPlugins(ctx context.Context, on Node, container string) (check.Findings, error) {
	wanted := pluginsIn(c.flags)
	if c.component != kubeadm.APIServer || len(wanted) == 0 {
		return nil, nil
	}
	help, _, err := on.run(ctx, "component", container, nil, []string{"--help"})
	if err != nil {
		return nil, err
	}
	known := knownPlugins(help)
	if len(known) == 0 {
		return check.RejectedFlags.Warn(on.Node.Name,
			"the --help of "+c.image+" lists no admission plugins, so they were not checked",
			"compare them with the new release's documentation"), nil
	}
	var found []rejection
	for _, plugin := range wanted {
		if !slices.Contains(known, plugin) {
			found = append(found, rejection{
				problem: "does not know the admission plugin " + plugin, fix: "take the plugin out of",
			})
		}
	}
	return c.report(found), nil
}

func (c *candidate) report(found []rejection) check.Findings {
	var findings check.Findings
	for _, node := range c.nodes {
		for _, rejected := range found {
			findings = append(findings, check.RejectedFlags.Block(node, c.image+" "+rejected.problem,
				fmt.Sprintf("%s %s.extraArgs (kubectl -n kube-system edit configmap kubeadm-config), "+
					"or the patch or hand edit of %s that sets it",
					rejected.fix, configSections[c.component], kubeadm.ManifestPath(c.component)))...)
		}
	}
	return findings
}
