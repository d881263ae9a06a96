package upgrade

import (
	"fmt"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/filter"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

// Result is the details of -o json|yaml. Fields may be added, but never changed or removed.
type Result struct {
	From     string        `json:"from,omitempty"`
	To       string        `json:"to,omitempty"`
	Snapshot string        `json:"snapshot,omitempty"`
	Nodes    []*NodeResult `json:"nodes"`
	AddOns   []AddOnResult `json:"addOns,omitempty"`
	// AddOnBackups names the ConfigMaps in kube-system that hold the add-ons as they were.
	AddOnBackups []string `json:"addOnBackups,omitempty"`
	// UntriedAddOns names the add-ons that were updated, but of which no new pod was seen to work.
	UntriedAddOns []string `json:"untriedAddOns,omitempty"`
	// Changes is set for a change of the configuration.
	Changes []Change `json:"changes,omitempty"`
	// Stored names the ConfigMaps in which a change of the configuration has stored a new one.
	Stored []string `json:"stored,omitempty"`
	// Rewritten counts the stored objects that were written again for a change of encryption.
	Rewritten int `json:"rewritten,omitempty"`
}

// NodeResult has a node's versions before the run, and what became of it.
type NodeResult struct {
	Name      string `json:"name"`
	Role      string `json:"role"`
	Kubelet   string `json:"kubelet"`
	Kubeadm   string `json:"kubeadm,omitempty"`
	APIServer string `json:"apiServer,omitempty"`
	Etcd      string `json:"etcd,omitempty"`
	Status    string `json:"status"`
	// OutageSeconds is how long its API server was away, over all its windows.
	OutageSeconds float64 `json:"outageSeconds,omitempty"`
	// Like names the worker that was tried before consent in this one's place.
	Like string `json:"like,omitempty"`
	// Findings are those that came only in its turn.
	Findings check.Findings `json:"findings,omitempty"`
}

const (
	roleControlPlane = "control-plane"
	roleWorker       = "worker"

	statusPlanned    = "planned"
	statusUpgraded   = "upgraded"
	statusChanged    = "changed"
	statusUnchanged  = "unchanged"
	statusSkipped    = "skipped"
	statusRolledBack = "rolled-back"
	statusUnfinished = "unfinished"
	statusHeldBack   = "held-back"
	statusPrepared   = "prepared"
)

func (j *job) describe(proposal *operation.Proposal) {
	for _, n := range j.nodes {
		n.result.Status = statusPlanned
		if !n.chosen {
			n.result.Status = statusSkipped
		} else if n.designed && len(n.upgrades) == 0 && !n.hasLaterPasses() {
			n.result.Status = statusUnchanged
		}
		if n.model != nil {
			n.result.Like = n.model.Name
		}
		j.result.Nodes = append(j.result.Nodes, &n.result)
	}
	if !j.onlyDelivers {
		j.result.AddOns = j.addOnResults()
	}
	if j.options.KeepVersions {
		j.result.Changes = j.changes()
	}
	proposal.Details, proposal.Conclusion = &j.result, j.conclusion
	j.summarise(proposal)
}

func (j *job) conclusion() []string {
	var lines []string
	byStatus := map[string][]string{}
	for _, n := range j.result.Nodes {
		byStatus[n.Status] = append(byStatus[n.Status], n.Name)
		if n.OutageSeconds > 0 && j.ControlPlane.Noticeable(n.Name) {
			lines = append(lines, fmt.Sprintf("The API server on %s was down for %.1f s.", n.Name, n.OutageSeconds))
		}
		warnings := filter.Where(n.Findings, func(f check.Finding) bool { return f.Severity != check.Blocking })
		for _, finding := range warnings {
			lines = append(lines,
				fmt.Sprintf("%s [%s:%s] %s", finding.Severity, finding.Check, n.Name, finding.Problem))
		}
	}
	for _, group := range []struct{ status, title string }{
		{statusUpgraded, "Now on " + j.target}, {statusChanged, "Changed"},
		{statusUnchanged, "Unchanged"}, {statusSkipped, "Skipped"},
		{statusPrepared, "Prepared for " + j.target},
		{statusHeldBack, "Held back, until the same command is run again"},
		{statusRolledBack, "Rolled back"}, {statusUnfinished, "Unfinished, until the same command is run again"},
	} {
		if names := byStatus[group.status]; len(names) > 0 {
			lines = append(lines, group.title+": "+operation.SomeOf(names))
		}
	}
	if len(j.result.Stored) > 0 {
		lines = append(lines, "Stored in kube-system: "+strings.Join(j.result.Stored, ", "))
	}
	if j.result.Rewritten > 0 {
		lines = append(lines, fmt.Sprintf("Stored objects rewritten: %d", j.result.Rewritten))
	}
	for _, name := range j.result.UntriedAddOns {
		lines = append(lines, "No new pod of "+name+" has come up yet; see `kubectl -n kube-system rollout status "+
			addOnWorkloads[name]+"`.")
	}
	for _, name := range j.result.AddOnBackups {
		lines = append(lines, "Old add-ons: kube-system/configmap/"+name)
	}
	return append(lines, operation.SnapshotNotice(j.result.Snapshot)...)
}
