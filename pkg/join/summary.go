package join

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/filter"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

func (j *job) describe(proposal *operation.Proposal) {
	proposal.Details, proposal.Conclusion = &j.result, j.conclusion
	var names []string
	for _, c := range j.candidates {
		if names = append(names, c.Name); c.planned != nil {
			c.describe()
			proposal.Summary = append(proposal.Summary, c.summary())
		}
	}
	proposal.Summary = append(shareCommonLines(proposal.Summary), j.balancerSummary()...)
	proposal.Change = fmt.Sprintf("promote %s: from %d to %d control-plane nodes", operation.And(names), len(j.peers),
		len(j.peers)+len(names))
	if len(j.result.Backends) > 0 {
		proposal.Outage = "connections through each haproxy pod are cut for some seconds as it restarts"
	}
}

// shareCommonLines moves the lines that all of several nodes' sections have into one section.
// A line that is followed by details stays with them.
func shareCommonLines(sections []operation.Section) []operation.Section {
	if len(sections) < 2 {
		return sections
	}
	common := operation.Section{Title: "On each of them"}
	for _, line := range sections[0].Lines {
		if !strings.HasPrefix(line, " ") && !slices.ContainsFunc(sections, func(s operation.Section) bool {
			i := slices.Index(s.Lines, line)
			return i < 0 || i+1 < len(s.Lines) && strings.HasPrefix(s.Lines[i+1], " ")
		}) {
			common.Lines = append(common.Lines, line)
		}
	}
	for i := range sections {
		sections[i].Lines = filter.Where(sections[i].Lines, func(line string) bool {
			return !slices.Contains(common.Lines, line)
		})
	}
	return append(sections, common)
}

func (c *candidate) describe() {
	c.result.APIEndpoint, c.result.Labels = c.identity.Endpoint.String(), c.record.Added.Labels
	if taint := c.record.Added.Taint; taint != nil {
		c.result.Taint = taint.ToString()
	}
	for _, extra := range c.endpointPods {
		c.result.StaticPods = append(c.result.StaticPods, CarriedFile{Path: extra.file.Path, From: extra.from})
	}
	if c.resumed {
		c.result.Status = Unfinished
	}
}

func (c *candidate) summary() operation.Section {
	result, section := c.result, operation.Section{Title: "Promote " + c.Name}
	add := section.Addf
	reason := "which routes to the other control-plane nodes"
	if c.resumed {
		section.Title, reason = "Finish the interrupted promotion of "+c.Name, "as before"
	} else if c.job.options.AdvertiseAddress.IsValid() {
		reason = "as you asked"
	}
	add("advertise address: %s on %s, %s", result.APIEndpoint, c.Machine.Addresses[c.address()], reason)
	add("labels: %s", cmp.Or(strings.Join(result.Labels, ", "), "none to add"))
	for _, balancer := range result.LoadBalancers {
		if balancer.LosesPods {
			add("  service %s: its pods here get no more traffic from its load balancer", balancer.Service)
		} else {
			add("  service %s: its load balancer stops using this node", balancer.Service)
		}
	}
	add("taint: %s", cmp.Or(result.Taint, "none to add"))
	for _, pod := range result.IntolerantPods {
		add("  pod %s: keeps running, but could not be scheduled here again", pod)
	}
	for _, mark := range result.Withheld {
		add("withheld: %s, since %s; %s adds it all the same", mark.Mark, mark.Reason, mark.Flag)
	}
	for _, patch := range result.Patches {
		add("patch from %s: %s", cmp.Or(patch.From, "--patches"), patch.Name)
	}
	for _, edit := range result.Edits {
		add("hand edit from %s: %s: %s", edit.From, edit.Component, edit.Change)
	}
	for _, pod := range result.StaticPods {
		add("static pod from %s: %s", pod.From, pod.Path)
	}
	for _, file := range result.Files {
		add("file from %s: %s", file.From, file.Path)
	}
	return section
}

func (j *job) conclusion() []string {
	var lines, backends []string
	for _, node := range j.result.Nodes {
		switch node.Status {
		case Unchanged:
			lines = append(lines, fmt.Sprintf("node/%s is already a control-plane node; nothing changed", node.Name))
		case Promoted:
			lines = append(lines, fmt.Sprintf("node/%s promoted; its API server is at %s", node.Name, node.APIEndpoint))
			backends = append(backends, node.APIEndpoint)
			for _, mark := range node.Withheld {
				lines = append(lines,
					fmt.Sprintf("node/%s did not get %s, since %s", node.Name, mark.Mark, mark.Reason))
			}
		case Undone:
			lines = append(lines, fmt.Sprintf(
				"node/%s was not promoted; the changes are rolled back, and it is a worker as before", node.Name))
		case Unfinished:
			lines = append(lines,
				fmt.Sprintf("node/%s is part way through its promotion; run the same command to finish it", node.Name))
		case Planned:
		}
	}
	if len(backends) > 0 {
		advice := "If %s is a load balancer, add to its backends: %s"
		if len(j.balancers) > 0 && len(backends) == len(j.candidates) {
			advice = "The haproxy static pods list them. If another load balancer serves %s, add to its backends: %s"
		}
		lines = append(lines, fmt.Sprintf(advice, j.State.Config.ControlPlaneEndpoint, strings.Join(backends, ", ")))
	}
	voters := len(j.peers) + len(backends)
	if j.ControlPlane.Etcd != nil && len(backends) > 0 && len(backends) < len(j.candidates) {
		for _, finding := range check.EvenMemberCount(voters) {
			lines = append(lines, fmt.Sprintf("Warning: without the rest, %s; %s", finding.Problem, finding.Cure))
		}
	}
	return append(lines, operation.SnapshotNotice(j.result.Snapshot)...)
}
