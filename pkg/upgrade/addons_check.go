package upgrade

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/cpjoin/cpjoin/pkg/addon"
	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/filter"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

// kube-proxy may be this many minors behind the API servers.
const maxProxySkew = 3

var addOnWorkloads = map[string]string{proxyName: "daemonset/" + proxyName, dnsName: "deployment/" + dnsName}

// checkAddOns judges a version step's plan. Only the first can be put to the API server, since the others build on it.
func (j *job) checkAddOns(ctx context.Context, v *versionStep, first bool) error {
	plan := j.addOns.plans[v]
	if !kubeadm.UpgradePhases.In(v.release.Minor) && slices.ContainsFunc(v.upgrades, (*nodeUpgrade).byKubeadm) {
		if err := j.checkUnskippable(ctx, v); err != nil {
			return err
		}
	}
	if !j.updatesAddOns(v) {
		return nil
	}
	for _, name := range plan.names {
		outcome := plan.outcomes[name]
		if v == j.lastStep() && !j.options.KeepVersions {
			j.Report(checkPin(name, outcome, v.version))
		}
		if err := j.checkMirror(ctx, plan, name); err != nil {
			return err
		}
	}
	for _, change := range filter.Where(plan.changes(), func(c addon.Change) bool {
		return first && c.Writes() && !j.onlyLooks
	}) {
		err := retry.For(ctx, addOnsAPITimeout, func(ctx context.Context) error {
			return plan.node.adminAPI(v).write(ctx, change, true)
		})
		var exit *host.ExitError
		if errors.As(err, &exit) {
			j.Report(check.AddOns.Block("", "the API server would refuse the new "+change.After.ID()+": "+exit.Stderr,
				"remove what refuses it, or leave that add-on alone with skipPhases in --config; "+
					"`upgrade diff` shows the change"))
		} else if err != nil {
			return err
		}
	}
	return nil
}

func checkPin(name string, outcome addon.Outcome, version string) check.Findings {
	if !outcome.Pinned {
		return nil
	}
	cure := fmt.Sprintf("`kubectl -n kube-system set image %s %s=", addOnWorkloads[name], name)
	if minor := kubeadm.MinorOf(kubeadm.TagOf(outcome.Image)); name == proxyName && minor > 0 &&
		minor+maxProxySkew < kubeadm.MinorOf(version) {
		return check.AddOns.Block("",
			fmt.Sprintf("kube-proxy is pinned to %s, more than %d minors behind %s", outcome.Image,
				maxProxySkew, version),
			"first give it the cluster's version, with "+cure+"IMAGE`")
	}
	return check.AddOns.Warn("",
		fmt.Sprintf("%s keeps the image %s, which is not the one that kubeadm gave it", name, outcome.Image),
		"nothing, if that is meant; otherwise run "+cure+outcome.DefaultImage+"` afterwards")
}

// checkMirror pulls a new image that is not kubeadm's, since nothing says that the admin's registry has it.
func (j *job) checkMirror(ctx context.Context, plan *addOnPlan, name string) error {
	outcome := plan.outcomes[name]
	if j.onlyLooks || outcome.Pinned || outcome.Image == outcome.DefaultImage ||
		outcome.Workload().Before.Image() == outcome.Image {
		return nil
	}
	failures, err := j.Session.Hosts.PullImages(ctx, plan.node.Object, []string{outcome.Image})
	return j.Note(check.PullFailures(plan.node.Name, failures), err)
}

// checkUnskippable refuses to let a kubeadm without phases restart the components,
// if it would overwrite the admin's work too.
func (j *job) checkUnskippable(ctx context.Context, v *versionStep) error {
	plan := j.addOns.plans[v]
	var lost []string
	for _, change := range plan.changes() {
		// kubeadm keeps these two by itself.
		for _, field := range filter.Where(change.Kept, func(field string) bool {
			return field != "spec.replicas" && field != "data.config.conf"
		}) {
			lost = append(lost, field+" of "+change.After.ID())
		}
	}
	// It installs any add-on whose ConfigMap exists.
	for _, name := range filter.Where([]string{proxyName, dnsName}, func(name string) bool {
		return !slices.Contains(plan.names, name)
	}) {
		if _, err := j.configMap(ctx, name); err == nil {
			lost = append(lost, name+", which is not kubeadm's to manage")
		} else if !apierrors.IsNotFound(err) {
			return err
		}
	}
	if len(lost) > 0 {
		j.Report(check.AddOns.Block("",
			fmt.Sprintf("`kubeadm upgrade apply` %s can skip nothing, and would overwrite %s",
				v.version, strings.Join(lost, "; ")),
			"leave out --strategy=kubeadm"))
	}
	return nil
}
