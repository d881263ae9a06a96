package certs

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cpjoin/cpjoin/pkg/await"
	"github.com/cpjoin/cpjoin/pkg/filter"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/renewal"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

//go:embed clear.sh
var clearScript string

const (
	homeDir      = "/var/lib/cpjoin"
	clearTimeout = 20 * time.Second

	statusPlanned        = "planned"
	statusRenewed        = "renewed"
	statusAlreadyRenewed = "already-renewed"
	statusSkipped        = "skipped"
	statusRolledBack     = "rolled-back"
	statusUnfinished     = "unfinished"
)

func (r *renewRun) plan() operation.Plan {
	var (
		staging operation.Stage
		steps   []operation.Step
	)
	// Before the windows: it disturbs nothing, and must not depend on their success.
	if r.issuer != nil {
		steps = append(steps, r.kubeconfigStep())
	}
	if r.ControlPlane.Etcd != nil && r.asked.SnapshotPath != "" {
		steps = append(steps, r.SnapshotStep(r.ControlPlane.Etcd, r.asked.SnapshotPath, &r.result.Snapshot))
	}
	if len(r.renewals) > 0 {
		steps = append(steps, r.noteStep())
	}
	if r.needsBinding() {
		steps = append(steps, renewal.BindingStep(r.Session))
	}
	for _, nr := range r.renewals {
		staging.Lanes = append(staging.Lanes, []operation.Step{nr.stageStep()})
		steps = append(steps, nr.windowSteps()...)
	}
	if (r.resumed || len(r.renewals) > 0) && !r.leavesWork() {
		steps = append(steps, r.journal.Close(operation.WholeCluster, "drop the renewal from the journal"))
	}
	return operation.Plan{staging, operation.InOrder(steps...)}
}

// clearWorkDirs deletes the work directory on each node, and ignores failures.
// What it misses is cleared by the next run.
func (r *renewRun) clearWorkDirs(ctx context.Context) {
	ctx, cancel := retry.Within(ctx, clearTimeout)
	defer cancel()
	_ = await.Each(ctx, 0, filter.Where(r.nodes, func(n *node) bool { return n.Host != nil }),
		func(n *node, ctx context.Context) error {
			_, _ = n.Host.Run(ctx, host.Script{
				Name: "clear-work-dir", Text: clearScript, Args: []string{homeDir, verb},
			})
			return nil
		})
}

func firstExpiry(certificates []Certificate) string {
	if len(certificates) == 0 {
		return "-"
	}
	return date(
		slices.MinFunc(certificates, func(a, b Certificate) int { return a.NotAfter.Compare(b.NotAfter) }).NotAfter)
}

func (r *renewRun) headline() string {
	var names, parts []string
	for _, nr := range r.renewals {
		names = append(names, nr.Name)
	}
	if len(names) > 0 {
		parts = append(parts, "the certificates of "+operation.SomeOf(names))
	}
	if r.issuer != nil {
		parts = append(parts, "your own, in "+r.asked.Kubeconfig.Path)
	}
	return "renew " + cmp.Or(operation.And(parts), "nothing more, and close the interrupted run")
}

func (r *renewRun) summary() []operation.Section {
	if len(r.result.Nodes) == 0 {
		return nil
	}
	rows := []string{"NAME\tRENEWABLE\tFIRST EXPIRY\tSTATUS"}
	for _, n := range r.controlPlaneNodes() {
		renewable := n.certificatesOf(kindRenewable)
		rows = append(rows,
			fmt.Sprintf("%s\t%d\t%s\t%s", n.Name, len(renewable), firstExpiry(renewable), n.result.Status))
	}
	return []operation.Section{operation.NodeTable("Nodes", rows)}
}

func (r *renewRun) conclusion() []string {
	var lines []string
	names := map[string][]string{}
	for _, n := range r.controlPlaneNodes() {
		name := n.Name
		if status := n.result.Status; status == statusRenewed || status == statusAlreadyRenewed {
			name += " (until " + firstExpiry(n.certificatesOf(kindRenewable)) + ")"
		}
		names[n.result.Status] = append(names[n.result.Status], name)
		if n.result.OutageSeconds > 0 && r.ControlPlane.Noticeable(n.Name) {
			lines = append(lines,
				fmt.Sprintf("The API server on %s was down for %.1f s.", n.Name, n.result.OutageSeconds))
		}
	}
	for _, group := range []struct{ status, title string }{
		{statusAlreadyRenewed, "Renewed by the interrupted run"}, {statusRenewed, "Renewed"},
		{statusSkipped, "Skipped"},
		{statusRolledBack, "Rolled back"}, {statusUnfinished, "Unfinished, until the same command is run again"},
	} {
		if listed := names[group.status]; len(listed) > 0 {
			lines = append(lines, group.title+": "+strings.Join(listed, ", "))
		}
	}
	lines = append(lines, operation.SnapshotNotice(r.result.Snapshot)...)
	if written := r.result.Kubeconfig; written != nil {
		lines = append(lines, fmt.Sprintf("%s has a certificate for %s, until %s.",
			written.Path, written.Subject, date(written.NotAfter)))
	} else if own := r.result.Workstation; own != nil && len(names[statusRenewed]) > 0 {
		lines = append(lines,
			fmt.Sprintf("Your own client certificate still %s; %s renews it.", ends(own.NotAfter, r.now), renewOwn))
	}
	return lines
}
