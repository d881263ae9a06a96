package remove

import (
	"fmt"
	"net/netip"

	"github.com/cpjoin/cpjoin/pkg/operation"
)

// Result is the command's part of -o json|yaml.
type Result struct {
	Name   string `json:"name"`
	Status Status `json:"status"`
	// APIEndpoint is the backend to drop from a load balancer.
	APIEndpoint string `json:"apiEndpoint,omitempty"`
	// EtcdMember is the member's ID in hexadecimal.
	EtcdMember string `json:"etcdMember,omitempty"`
	// VirtualAddress is the endpoint's address, if the node held it.
	VirtualAddress netip.Addr `json:"virtualAddress,omitzero"`
	NodeDeleted    bool       `json:"nodeDeleted,omitempty"`
	// Files are the copies of the control plane's own files, such as an encryption configuration,
	// that the plan deletes.
	Files []string `json:"files,omitempty"`
	// Snapshot is the file that was saved, if one was.
	Snapshot string `json:"snapshot,omitempty"`

	// backendEdits are the changes to haproxy pods, which show in the plan's steps.
	backendEdits []backendEdit
}

// Status is where the node stands when the command ends.
type Status string

// The statuses.
const (
	// Planned was not touched.
	Planned Status = "planned"
	// Unchanged was no control-plane node to begin with.
	Unchanged Status = "unchanged"
	// Demoted is a working worker.
	Demoted Status = "demoted"
	// Removed is a dead machine that is out of the control plane. Its disk is as it was.
	Removed Status = "removed"
	// Undone is a control-plane node again after a failure.
	Undone Status = "undone"
	// Unfinished is part way; the same command carries on.
	Unfinished Status = "unfinished"
)

func (j *job) describe(proposal *operation.Proposal) {
	proposal.Details, proposal.Conclusion = &j.result, j.conclusion
	if proposal.Plan != nil {
		proposal.Summary = []operation.Section{j.summary()}
		proposal.Change = "take " + j.options.Name + " out of the control plane"
		if j.result.VirtualAddress.IsValid() || len(j.result.backendEdits) > 0 {
			proposal.Outage = "clients connect again as the VIP moves, or as haproxy restarts"
		}
	}
}

func (j *job) summary() operation.Section {
	name := j.options.Name
	section := operation.Section{Title: "Remove " + name}
	add := section.Addf
	if j.resumed {
		section.Title = "Finish the interrupted removal of " + name
	}
	switch {
	case j.alive:
		add("it stays in the cluster as a worker, and its workloads keep running")
	case j.node == nil:
		add("it has no Node, so nothing on its machine is cleaned")
	default:
		add("its Node is not Ready, so it counts as dead, and nothing on its machine is cleaned")
	}
	if j.member != nil && !j.alive && j.member.Problem == "" {
		add("its etcd member still answers, so the machine is up; to have it cleaned, get its kubelet working first")
	}
	if j.member != nil && j.member.Leader {
		add("it leads etcd, and hands that over first")
	}
	if j.behindBalancer {
		add("a load balancer that checks /readyz gets time to let go of it; " +
			"take it out of any other first, or that fails its share of new connections until it notices")
	}
	if j.result.VirtualAddress.IsValid() {
		add("it holds the endpoint's address %s; clients must connect again when that moves", j.result.VirtualAddress)
	}
	return section
}

func (j *job) conclusion() []string {
	var lines []string
	add := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	name := j.options.Name
	switch j.result.Status {
	case Unchanged:
		add("node/%s is not a control-plane node; nothing changed", name)
	case Demoted:
		add("node/%s demoted; it is a worker now", name)
		add("Any copy of admin.conf that you made on it, such as ~/.kube/config, is still there.")
	case Removed:
		add("%s removed from the control plane", name)
		if j.result.NodeDeleted {
			add("node/%s deleted", name)
		}
		add("Its disk still holds the cluster's CA keys, admin credentials and Secrets: " +
			"wipe it, or run `kubeadm reset` there, before the machine is used again.")
	case Undone:
		add("node/%s was not removed; the changes are rolled back", name)
	case Unfinished:
		add("node/%s is part way through its removal; run the same command to finish it", name)
	case Planned:
	}
	if endpoint := j.State.Config.ControlPlaneEndpoint; endpoint != "" &&
		(j.result.Status == Demoted || j.result.Status == Removed) {
		add("If %s is a load balancer, drop from its backends: %s", endpoint, j.backend())
	}
	return append(lines, operation.SnapshotNotice(j.result.Snapshot)...)
}

// backend names the node as a load balancer may list it.
// It falls back on the member's address, if the Node and its pods are gone.
func (j *job) backend() string {
	if j.result.APIEndpoint != "" {
		return j.result.APIEndpoint
	}
	if own := j.ownAddresses(); len(own) > 0 {
		return own[0].String()
	}
	return j.options.Name
}
