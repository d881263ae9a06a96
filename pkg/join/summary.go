package join

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

func (j *job) describe(proposal *operation.Proposal) {
	proposal.Details, proposal.Conclusion = &j.result, j.conclusion
	for _, c := range j.candidates {
		if c.planned != nil {
			c.describe()
			proposal.Summary = append(proposal.Summary, c.summary())
		}
	}
	proposal.Summary = append(proposal.Summary, j.balancerSummary()...)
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
				"node/%s was not promoted; the changes are undone, and it is a worker as before", node.Name))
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
	if voters := len(j.peers) + len(backends); j.ControlPlane.Etcd != nil && len(backends) > 0 &&
		len(backends) < len(j.candidates) {
		for _, finding := range check.EvenMemberCount(voters) {
			lines = append(lines, fmt.Sprintf("Warning: without the rest, %s; %s", finding.Problem, finding.Cure))
		}
	}
	return append(lines, operation.SnapshotNotice(j.result.Snapshot)...)
}
