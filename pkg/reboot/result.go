package reboot

import (
	"fmt"
	"slices"

	"github.com/cpjoin/cpjoin/pkg/filter"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

// Result is the details of -o json|yaml. Fields may be added, but never changed or removed.
type Result struct {
	Snapshot string `json:"snapshot,omitempty"`
	// Nodes are those that were asked for.
	Nodes []*NodeResult `json:"nodes"`
}

// NodeResult is what became of one node.
type NodeResult struct {
	Name   string `json:"name"`
	Role   string `json:"role"`
	Status status `json:"status"`
	// BootID is the boot in which the run found it, and NewBootID the one in which it came back.
	BootID    string `json:"bootID,omitempty"`
	NewBootID string `json:"newBootID,omitempty"`
}

type status string

const (
	statusPlanned         status = "planned"
	statusRebooted        status = "rebooted"
	statusRebootedEarlier status = "rebooted-earlier"
	statusNotRequired     status = "not-required"
	statusSkipped         status = "skipped"
	statusUnfinished      status = "unfinished"
)

func (j *job) describe(proposal *operation.Proposal) {
	proposal.Details, proposal.Conclusion = &j.result, j.conclusion
	if len(j.result.Nodes) == 0 {
		return
	}
	rows := []string{"NAME\tROLE\tSTATUS"}
	for _, n := range j.result.Nodes {
		rows = append(rows, fmt.Sprintf("%s\t%s\t%s", n.Name, n.Role, n.Status))
	}
	proposal.Summary = []operation.Section{operation.NodeTable("Nodes", rows)}
	proposal.Change = fmt.Sprintf("reboot %d of %d nodes", len(j.chosenNodes()), len(j.nodes))
	if slices.ContainsFunc(j.chosenNodes(), func(n *node) bool { return len(n.endpointPods()) > 0 }) {
		proposal.Outage = "clients connect again when a node that serves the endpoint goes down"
	}
}

func (j *job) conclusion() (lines []string) {
	for _, group := range []struct {
		status
		title string
	}{
		{statusRebooted, "Rebooted"}, {statusRebootedEarlier, "Rebooted by the interrupted run"},
		{statusNotRequired, "Not asking for a reboot"}, {statusSkipped, "Skipped"},
		{statusUnfinished, "Unfinished, until the same command is run again"},
	} {
		var names []string
		for _, n := range filter.Where(j.result.Nodes, func(n *NodeResult) bool { return n.Status == group.status }) {
			names = append(names, n.Name)
		}
		if len(names) > 0 {
			lines = append(lines, group.title+": "+operation.SomeOf(names))
		}
	}
	for _, n := range filter.Where(j.nodes, func(n *node) bool { return n.down && n.entry.Cordoned }) {
		lines = append(lines, n.Name+" stays cordoned until it has been seen back.")
	}
	return append(lines, operation.SnapshotNotice(j.result.Snapshot)...)
}
