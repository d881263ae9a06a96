package upgrade

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cpjoin/cpjoin/pkg/addon"
	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/filter"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/retry"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
	"github.com/cpjoin/cpjoin/pkg/survey"
)

// addOnPlan is what one version step does to the add-ons.
type addOnPlan struct {
	// node renders and writes them.
	node *node
	// from is the ClusterConfiguration, with its version, that they have before.
	from               string
	names              []string
	updates            map[string]addon.Update
	outcomes           map[string]addon.Outcome
	bindsKubeletClient bool
	// rollouts follows the add-ons' new pods, and is filled as they are written.
	rollouts []*rollout
}

func (p *addOnPlan) changes() []addon.Change {
	if p == nil {
		return nil
	}
	return slices.Concat(p.outcomes[proxyName].Changes, p.outcomes[dnsName].Changes)
}

func (p *addOnPlan) wanted() addon.Objects {
	return slices.Concat(p.updates[proxyName].Wanted, p.updates[dnsName].Wanted)
}

func (p *addOnPlan) apply(live addon.Objects) (map[string]addon.Outcome, error) {
	outcomes := map[string]addon.Outcome{}
	for name, update := range p.updates {
		outcome, err := update.Apply(live)
		if err != nil {
			return nil, err
		}
		outcomes[name] = outcome
	}
	return outcomes, nil
}

// planAddOns merges the add-ons for each version step, and asks the API server whether it would take the result.
func (j *job) planAddOns(ctx context.Context) error {
	versionSteps := filter.Where(j.kubernetesSteps(), func(v *versionStep) bool { return len(j.runners(v)) > 0 })
	if len(versionSteps) == 0 {
		return nil
	}
	err := j.Session.Show(ctx, "merge the add-ons with their new defaults", func(ctx context.Context) error {
		from, previous := j.addOnsOrigin(), (*addOnPlan)(nil)
		for _, v := range versionSteps {
			plan, err := j.planAddOnsAt(ctx, v, from, previous)
			if err != nil {
				return err
			}
			j.addOns.plans[v], from, previous = plan, v.config, plan
			if err := j.checkAddOns(ctx, v, v == versionSteps[0]); err != nil {
				return err
			}
		}
		return nil
	})
	var exit *host.ExitError
	if errors.As(err, &exit) && exit.Script == "render-add-ons" {
		return cmp.Or(j.unlessRejected(err), survey.ErrEnough)
	} else if exit != nil {
		j.Report(check.AddOns.Block(exit.Node,
			"the add-ons cannot be read with "+kubeadm.AdminKubeconfig+", which kubeadm needs too: "+exit.Stderr,
			"repair that file; `kubectl cpjoin certs renew` renews an expired one"))
		return cmp.Or(ctx.Err(), survey.ErrEnough)
	}
	return err
}

// addOnsOrigin is the configuration and the version that the add-ons were made from.
func (j *job) addOnsOrigin() kubeadm.ClusterConfiguration {
	entry, interrupted := j.journal.Left[operation.WholeCluster]
	if config, err := kubeadm.ParseClusterConfiguration(entry.AddOnsFrom); err == nil {
		return config
	}
	config := j.State.Config
	config.KubernetesVersion = j.result.From
	// kubeadm stores the new version before it comes to the add-ons.
	if tag := kubeadm.TagOf(j.addOns.proxy); interrupted && !entry.NewConfig &&
		kubeadm.MinorOf(tag) >= kubeadm.OldestMinor && kubeadm.Older(tag, j.result.From) {
		config.KubernetesVersion = tag
	}
	return config
}

func (j *job) planAddOnsAt(
	ctx context.Context, v *versionStep, from kubeadm.ClusterConfiguration, previous *addOnPlan,
) (*addOnPlan, error) {
	runners := j.runners(v)
	n := runners[max(0, slices.IndexFunc(runners, func(n *node) bool { return len(addOnPatches(n.patches)) > 0 }))]
	_, origin, err := configAt(from.Text, from.KubernetesVersion)
	if err != nil {
		return nil, err
	}
	plan := &addOnPlan{node: n, from: origin.Text, names: j.addOns.namesAt(v), updates: map[string]addon.Update{}}
	old, next, wanted, err := n.renderThreeWays(ctx, v, origin, plan.names, previous == nil)
	plan.bindsKubeletClient = wanted.bindsKubeletClient
	if err != nil || len(plan.names) == 0 {
		return plan, err
	}
	for _, name := range plan.names {
		update := addon.Update{Old: old.byName[name], New: next.byName[name], Wanted: wanted.byName[name]}
		update.NewRelease = origin.KubernetesVersion != v.version
		// Without these, the tag of another patch release's kubeadm stays.
		if !j.options.KeepVersions {
			update.StockTags = slices.Concat(addon.StockTags(name, origin.KubernetesVersion),
				addon.StockTags(name, j.result.From))
		}
		if name == proxyName {
			update.ProxyConfig = j.next.Proxy
		}
		update.Restart = previous == nil && slices.Contains(j.journal.Left[operation.WholeCluster].Restarts, name)
		update.LostCorefile, update.RestartedAt = j.journal.Left[operation.WholeCluster].Corefile,
			time.Now().Format(time.RFC3339)
		plan.updates[name] = update
	}
	var live addon.Objects
	if previous != nil {
		live = slices.Concat(previous.outcomes[proxyName].Objects(), previous.outcomes[dnsName].Objects())
	} else {
		err = retry.For(ctx, addOnsAPITimeout, func(ctx context.Context) (err error) {
			live, err = n.adminAPI(v).read(ctx, plan.wanted())
			return err
		})
	}
	if err == nil {
		plan.outcomes, err = plan.apply(live)
	}
	// kube-proxy reads its configuration once. CoreDNS reloads its own.
	if update := plan.updates[proxyName]; err == nil && plan.outcomes[proxyName].LeavesPodsStale() {
		update.Restart = true
		plan.updates[proxyName] = update
		plan.outcomes, err = plan.apply(live)
	}
	if err != nil {
		return nil, fmt.Errorf("merging the add-ons: %w", err)
	}
	return plan, nil
}

// renderThreeWays gives the defaults that addon.Update needs.
func (n *node) renderThreeWays(
	ctx context.Context, v *versionStep, origin kubeadm.ClusterConfiguration, names []string, first bool,
) (old, next, wanted addOnDefaults, err error) {
	binary, patches := n.binary("kubeadm", v.version), addOnPatches(n.patches)
	wanted, err = n.renderAddOns(ctx, binary, v.config, n.identity, patches, names)
	if err != nil || len(names) == 0 {
		return old, next, wanted, err
	}
	applied := patches
	if first {
		// An interrupted run has the node remember a patch before the add-on has it.
		applied = addOnPatches(n.remembered)
		maps.DeleteFunc(applied, func(name string, content []byte) bool {
			return bytes.Equal(n.job.options.Patches[name], content)
		})
	}
	_, config, err := configAt(origin.Text, v.version)
	next = wanted
	if err == nil && (config.Text != v.config.Text || !maps.EqualFunc(applied, patches, bytes.Equal)) {
		next, err = n.renderAddOns(ctx, binary, config, n.identity, applied, names)
	}
	version := origin.KubernetesVersion
	if err != nil || version == v.version {
		return next, next, wanted, err
	}
	for _, holder := range n.job.controlPlaneNodes() {
		if slices.Contains(holder.staged, version) || holder.Machine.KubeadmVersion == version {
			old, err = holder.renderAddOns(ctx, holder.binary("kubeadm", version), origin, n.identity,
				knownAt(applied, version), names)
			return old, next, wanted, err
		}
	}
	old.byName = map[string]addon.Objects{}
	for name, objects := range next.byName {
		old.byName[name] = addon.Earlier(objects, kubeadm.MinorOf(version))
	}
	return old, next, wanted, nil
}

// addOnPatchTargets are the targets of kubeadm's patches that are add-ons.
var addOnPatchTargets = map[string]kubeadm.Feature{
	"corednsdeployment": kubeadm.CoreDNSPatches, "kubeproxydaemonset": kubeadm.KubeProxyPatches,
}

func addOnPatches(all staticpod.Patches) staticpod.Patches {
	return knownAt(all, fmt.Sprint("v1.", kubeadm.NewestMinor))
}

// knownAt returns the add-ons' patches that a version's kubeadm applies.
func knownAt(all staticpod.Patches, version string) staticpod.Patches {
	patches := staticpod.Patches{}
	for name, content := range all {
		for target, known := range addOnPatchTargets {
			if strings.HasPrefix(name, target) && known.In(kubeadm.MinorOf(version)) {
				patches[name] = content
			}
		}
	}
	return patches
}
