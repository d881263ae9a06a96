package upgrade

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/filter"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/redact"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

// editsCure is the cure for hand edits.
// It lacks the name of a ConfigMap, a change to which cannot be told from a hand edit.
const editsCure = "--keep-edits stores them as this node's patches, and --discard-edits drops them; " +
	"pass the latter if the difference comes from your own change to ConfigMap kube-system/"

var configFields = map[string]string{
	kubeadm.APIServer: "apiServer", kubeadm.ControllerManager: "controllerManager", kubeadm.Scheduler: "scheduler",
	kubeadm.Etcd: "etcd.local",
}

// renderKeepingEdits renders each version step, and deals with the hand edits that it would erase. The first version
// step counts as much as the last, since --config may hold an edit but applies only at the last.
func (n *node) renderKeepingEdits(ctx context.Context, steps []*versionStep) (map[*versionStep]rendering, error) {
	var origin, first rendering
	group, both := errgroup.WithContext(ctx)
	group.Go(func() (err error) { origin, err = n.renderOrigin(both); return err })
	group.Go(func() (err error) { first, err = n.renderVersion(both, steps[0]); return err })
	if err := group.Wait(); err != nil {
		return nil, err
	}
	renderings := map[*versionStep]rendering{steps[0]: first}
	render := func(v *versionStep) (err error) {
		if _, done := renderings[v]; !done {
			renderings[v], err = n.renderVersion(ctx, v)
		}
		return err
	}
	for _, v := range filter.Where(steps, func(v *versionStep) bool {
		return !n.job.options.DiscardEdits && (v == steps[0] || v == n.job.lastStep())
	}) {
		if err := render(v); err != nil {
			return nil, err
		}
		if kept, err := n.judgeEdits(origin, renderings[v]); err != nil {
			return nil, err
		} else if kept {
			clear(renderings)
		}
	}
	for _, v := range steps {
		if err := render(v); err != nil {
			return nil, err
		}
	}
	return renderings, nil
}

// renderOrigin gives the manifests as their own release would make them from the stored configuration.
// It is empty if there is no need for that.
func (n *node) renderOrigin(ctx context.Context) (rendering, error) {
	if !n.needsOrigin() {
		return rendering{}, nil
	}
	version := n.apiVersion()
	_, config, err := configAt(n.job.stored.Cluster, version)
	if err == nil {
		config, err = withoutArgs(config, n.pendingArgs())
	}
	if err != nil {
		return rendering{}, err
	}
	binary := n.installed.Binaries["kubeadm"]
	if n.Machine.KubeadmVersion != version && slices.Contains(n.staged, version) {
		binary = n.binary("kubeadm", version)
	}
	return n.render(ctx, controlplane.Rendering{Kubeadm: binary, Config: config, Patches: n.remembered})
}

func (n *node) needsOrigin() bool {
	return !n.job.options.DiscardEdits && len(n.modifiedComponents()) > 0
}

func (n *node) modifiedComponents() []string {
	return filter.Where(slices.Sorted(maps.Keys(n.Manifests)), func(component string) bool {
		return !n.written.matches(n.Files[kubeadm.ManifestPath(component)])
	})
}

// judgeEdits reports the hand edits that the next rendering would erase, or with --keep-edits makes patches of them.
// It returns whether it has added any.
func (n *node) judgeEdits(origin, next rendering) (kept bool, err error) {
	for _, component := range n.modifiedComponents() {
		path := kubeadm.ManifestPath(component)
		if !n.remakes(path) {
			continue
		}
		if n.leavesAlone(component, origin, next) {
			continue
		}
		n.judgeImage(component, origin, next)
		edits, err := n.editsErasedBy(component, origin, next)
		if err != nil {
			return false, fmt.Errorf("comparing %s on %s: %w", path, n.Name, err)
		}
		if edits.Empty() {
			continue
		}
		problem := "hand edits to " + path + ": " + strings.Join(edits.Describe(), "; ")
		n.handEdits = append(n.handEdits, HandEdit{
			Path: path, Edits: strings.Join(edits.Describe(), "; "), ToKeep: toKeep(waysToKeep(component, edits)),
		})
		if !n.job.options.KeepEdits {
			n.job.Report(check.HandEdits.Block(n.Name, n.job.noun()+" would erase "+problem,
				editsCure+kubeadm.ConfigMapName+waysToKeep(component, edits)))
		} else if patches, err := n.patches.Keep(edits); err != nil {
			n.job.Report(check.HandEdits.Block(n.Name, problem+"; "+err.Error(),
				"write a patch of your own and pass it with --patches, or pass --discard-edits"))
		} else {
			n.patches, kept = patches, true
			n.job.Report(check.HandEdits.Warn(n.Name, n.job.noun()+" keeps "+problem,
				"nothing: they become patches in "+staticpod.PatchesDir))
		}
	}
	keptKubelet, err := n.judgeKubeletEdits(next)
	return kept || keptKubelet, err
}

// leavesAlone reports a manifest that the change does not reach, and that differs from what kubeadm would write.
func (n *node) leavesAlone(component string, origin, next rendering) bool {
	if !n.job.options.onlyWhatIsAsked() {
		return false
	}
	asked, askedErr := staticpod.Diff(component, origin.manifests[component], next.manifests[component])
	edits, editsErr := staticpod.Diff(component, next.manifests[component],
		staticpod.WithoutInterimEncryption(n.Manifests[component]))
	if askedErr != nil || editsErr != nil || !asked.Empty() || edits.Empty() {
		return false
	}
	if described := edits.Describe(); len(described) > 0 {
		n.leave(kubeadm.ManifestPath(component), strings.Join(described, "; "))
	}
	n.untouched = append(n.untouched, kubeadm.ManifestPath(component))
	return true
}

func (n *node) leave(path, edits string) {
	n.job.Report(check.HandEdits.Warn(n.Name, path+" is left as it is, with its hand edits: "+edits,
		"nothing; --discard-edits makes it what the configuration says, and `config view` shows how to keep the edits"))
}

// toKeep makes the ways to keep an edit stand alone, rather than continue a cure.
func toKeep(ways string) string {
	ways = strings.Replace(ways, "\n    or, for every node,", "\n    to keep them on every node,", 1)
	if rest, first := strings.CutPrefix(ways, "\n    or pass"); first {
		return "\n    to keep them, pass" + rest
	}
	return ways
}

func (n *node) editsErasedBy(component string, origin, next rendering) (staticpod.Edits, error) {
	drift := staticpod.Drift{
		Component: component, Rendered: origin.manifests[component],
		Live: staticpod.WithoutInterimEncryption(n.Manifests[component]),

		Configured: n.job.State.Config.Component(component),
	}
	edits, err := drift.ErasedBy(next.manifests[component])
	if replaced := n.replacedDefaults(component, edits); err == nil && len(replaced) > 0 {
		n.job.Report(check.HandEdits.Warn(n.Name,
			"the stored configuration replaces kubeadm's defaults in "+kubeadm.ManifestPath(component)+": "+
				strings.Join(replaced, "; "),
			"nothing, if the configuration was changed; --keep-edits keeps the present values"))
	}
	return edits, err
}

func waysToKeep(component string, edits staticpod.Edits) string {
	var ways string
	if flags := edits.Flags(); len(flags) > 0 {
		ways = "\n    or, for every node, add to the ClusterConfiguration's " + configFields[component] + ".extraArgs:"
		for _, flag := range flags {
			_, value, _ := strings.Cut(staticpod.DescribeFlag(flag), "=")
			if len(flag.Words) == 1 && !strings.Contains(flag.Words[0], "=") {
				value = "true"
			}
			ways += fmt.Sprintf("\n      - {name: %s, value: %q}", flag.Name, value)
		}
	}
	if patch, err := edits.Patch(); err == nil && patch != nil {
		ways += showPatch(component+".yaml", patch)
	}
	return ways
}

func showPatch(name string, patch []byte) string {
	return "\n    or pass this as " + name + " in --patches:\n      " +
		strings.ReplaceAll(strings.TrimSpace(redact.Text(string(patch))), "\n", "\n      ")
}
