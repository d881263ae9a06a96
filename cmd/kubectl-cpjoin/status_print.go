package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/screen"
	"github.com/cpjoin/cpjoin/pkg/status"
)

// unseenCell stands for what the report's last section explains.
const unseenCell = "?"

func printStatus(out io.Writer, report *status.Report, now time.Time) {
	headline := "Kubernetes " + cmp.Or(report.KubernetesVersion, unseenCell)
	if report.ControlPlaneEndpoint != "" {
		headline += " at " + report.ControlPlaneEndpoint
	}
	if report.ExternalEtcd {
		headline += ", with external etcd"
	}
	fmt.Fprintln(out, headline)
	printTable(out, nodeRows(report, now))
	printTable(out, componentRows(report))
	printTable(out, etcdRows(report))
	fmt.Fprintf(out, "\nSurvives:   %s\nOperation:  %s\n",
		describeTolerance(report), describeOperation(report.Operation))
	if len(report.Findings) == 0 {
		fmt.Fprint(out, "Findings:   none\n\n")
	} else {
		fmt.Fprintln(out)
		screen.Of(out).Findings(report.Findings, false)
		fmt.Fprintln(out)
	}
	for _, unseen := range report.Unseen {
		if len(unseen.Nodes) > 0 {
			unseen.What += " (" + strings.Join(unseen.Nodes, ", ") + ")"
		}
		fmt.Fprintf(out, "Not seen: %s: %s\n", unseen.What, unseen.Why)
	}
}

// printTable prints rows in aligned columns, or nothing if there is only the heading.
func printTable(out io.Writer, rows [][]string) {
	if len(rows) < 2 {
		return
	}
	fmt.Fprintln(out)
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		for i := range row {
			row[i] = cmp.Or(row[i], unseenCell)
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	table.Flush()
}

func nodeRows(report *status.Report, now time.Time) [][]string {
	rows := [][]string{{"NODE", "STATE", "KUBELET", "KUBEADM", "API ENDPOINT", "KUBELET POINTS AT", "NEAREST EXPIRY"}}
	for _, node := range report.Nodes {
		server := node.KubeletServer
		if server != "" && server == node.APIEndpoint {
			server = "its own"
		}
		rows = append(rows, []string{
			node.Name, string(node.Condition), node.KubeletVersion, node.KubeadmVersion, node.APIEndpoint, server,
			describeExpiry(node.NearestExpiry, now),
		})
	}
	return rows
}

func describeExpiry(expiry *status.Expiry, now time.Time) string {
	if expiry == nil {
		return ""
	}
	left := "expired"
	if now.Before(expiry.NotAfter) {
		left = duration.HumanDuration(expiry.NotAfter.Sub(now))
	}
	name := strings.TrimPrefix(strings.TrimPrefix(expiry.Certificate, kubeadm.KubernetesDir+"/"), "pki/")
	return fmt.Sprintf("%s (%s)", left, name)
}

func componentRows(report *status.Report) [][]string {
	rows := [][]string{{"NODE", "API SERVER", "CONTROLLER MANAGER", "SCHEDULER", "ETCD"}}
	for _, node := range report.Nodes {
		row := []string{node.Name}
		for _, name := range []string{kubeadm.APIServer, kubeadm.ControllerManager, kubeadm.Scheduler, kubeadm.Etcd} {
			component, runs := node.Components[name]
			cell := strings.TrimSpace(string(component.Condition) + " " + component.Version)
			if !runs {
				cell = "external"
			} else if component.Restarts > 0 {
				cell += ", " + operation.Plural(int(component.Restarts), "restart")
			}
			row = append(row, cell)
		}
		rows = append(rows, row)
	}
	return rows
}

func etcdRows(report *status.Report) [][]string {
	var members []status.Member
	for _, node := range report.Nodes {
		if node.Etcd != nil {
			members = append(members, *node.Etcd)
		}
	}
	size := func(bytes int64) string {
		if bytes == 0 {
			return ""
		}
		return check.Megabytes(bytes)
	}
	rows := [][]string{{"ETCD MEMBER", "ID", "ROLE", "HEALTH", "VERSION", "DATABASE", "IN USE", "QUOTA"}}
	for _, member := range slices.Concat(members, report.OtherEtcdMembers) {
		role, health := member.Role, "unhealthy"
		if member.Leader {
			role = "leader"
		}
		if member.Healthy {
			health = "healthy"
		}
		rows = append(rows, []string{
			cmp.Or(member.Name, "(not started)"), member.ID, role, health, member.Version,
			size(member.DatabaseBytes), size(member.InUseBytes), size(member.QuotaBytes),
		})
	}
	return rows
}

func describeTolerance(report *status.Report) string {
	tolerance := report.Tolerance
	if tolerance == nil {
		return unseenCell
	}
	text := "0 failures"
	if tolerance.Failures > 0 {
		text = operation.Plural(tolerance.Failures, "failure")
	}
	text += ": " + tolerance.Limit
	switch {
	case tolerance.Estimated && report.ExternalEtcd:
		text += " (not counting etcd)"
	case tolerance.Estimated:
		text += " (going by the pods)"
	}
	return text
}

func describeOperation(operation status.Operation) string {
	// A run renews its lock every few seconds.
	const quietSeconds = 20
	text := string(operation.State)
	if lock := operation.Lock; lock != nil {
		text += fmt.Sprintf(": `%s`, by %s", lock.Command, lock.Holder)
		if lock.SilentSeconds >= quietSeconds {
			text += fmt.Sprintf(", last heard from %s ago",
				duration.HumanDuration(time.Duration(lock.SilentSeconds)*time.Second))
		}
	}
	var unfinished, commands []string
	for _, work := range operation.Unfinished {
		unfinished = append(unfinished, strings.TrimSpace(work.CommandName()+" "+work.Node))
		if lock := operation.Lock; !slices.Contains(commands, work.Command) &&
			(lock == nil || lock.Command != work.Command) {
			commands = append(commands, work.Command)
		}
	}
	for _, command := range commands {
		text += "\nTo finish: `" + command + "`"
	}
	if len(unfinished) > 0 {
		text += "\nUnfinished: " + strings.Join(unfinished, ", ")
	}
	return text
}
