package migrate

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/filter"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/redact"
)

// Result is the command's part of -o json|yaml.
type Result struct {
	Config ConfigResult  `json:"kubeadmConfig"`
	Nodes  []*NodeResult `json:"nodes"`
	// Snapshot is the file that was saved, if one was.
	Snapshot string `json:"snapshot,omitempty"`
}

// Status is where a node, or kubeadm-config, stands when the command ends.
type Status string

// The statuses.
const (
	// Unchanged had nothing to migrate.
	Unchanged Status = "unchanged"
	// Planned has work that the run did not get to.
	Planned  Status = "planned"
	Migrated Status = "migrated"
	// Blocked has work that a finding keeps from being done.
	Blocked Status = "blocked"
	// Failed had a step fail.
	Failed Status = "failed"
	// Skipped is a Windows node.
	Skipped Status = "skipped"
)

// ConfigResult is what becomes of kubeadm-config.
type ConfigResult struct {
	Status Status `json:"status"`
	// Backup is the ConfigMap in kube-system that was saved, if one was.
	Backup  string   `json:"backup,omitempty"`
	Changes []Change `json:"changes,omitempty"`
}

// NodeResult is what becomes of a node.
type NodeResult struct {
	Name   string `json:"name"`
	Status Status `json:"status"`
	// CRISocket is the one that the kubelet really uses.
	CRISocket string   `json:"criSocket,omitempty"`
	Changes   []Change `json:"changes,omitempty"`
}

// Change is a file, a Node or a key of the ConfigMap, with a unified diff that hides secrets.
type Change struct {
	Name string `json:"name"`
	Diff string `json:"diff"`
}

func (j *job) describe(proposal *operation.Proposal) {
	if !j.inspected {
		return
	}
	proposal.Details = &j.result
	outcomes := map[string]*NodeResult{}
	for _, n := range j.nodes {
		j.Report(n.notes)
		outcomes[n.Name] = n.outcome
	}
	if j.Leftovers.Any() {
		return
	}
	for _, n := range j.nodes {
		n.noteStatus()
		// An obstacle on one node must not stop the others. If there is nothing else to do, it is why the run fails.
		if len(proposal.Plan) > 0 {
			n.obstacles = n.obstacles.AsWarnings()
		}
		j.Report(n.obstacles)
	}
	proposal.Summary, proposal.Conclusion = j.summary(), j.conclusion
	proposal.Change = "migrate kubeadm's configuration and annotations, as shown above"
	proposal.OnNode = func(name string, outcome operation.Outcome) {
		node := outcomes[name]
		if outcome == operation.Failed {
			node.Status = Failed
		} else if node.Status == Planned {
			node.Status = Migrated
		}
	}
}

func (n *node) noteStatus() {
	switch {
	case len(n.obstacles) > 0:
		n.outcome.Status = Blocked
	case len(n.socketSteps()) > 0 || n.repairChange != nil:
		n.outcome.Status = Planned
	}
}

// summary describes the changes for people, and puts their diffs in the result too.
func (j *job) summary() []operation.Section {
	var alike operation.Alike[operation.Section]
	describe := func(node string, edits ...edit) (changes []Change) {
		for _, e := range filter.Where(edits, edit.changes) {
			diff := redact.Diff(e.name, e.before, e.after)
			changes = append(changes, Change{Name: e.name, Diff: diff})
			title := e.name
			if title == "node/"+node {
				title = "the Node"
			}
			lines := strings.Split(strings.TrimSuffix(diff, "\n"), "\n")
			alike.Add(node, title+"\n"+operation.ChangedLines(diff),
				operation.DiffSection(title, lines[min(2, len(lines)):]))
		}
		return changes
	}
	config := func(key string) edit { return edit{key, j.config.before[key], j.config.after[key]} }
	j.result.Config = ConfigResult{
		Status:  Unchanged,
		Changes: describe(configMapTitle, config(kubeadm.ClusterConfigKey), config(clusterStatusKey)),
	}
	if len(j.config.actions) > 0 {
		j.result.Config.Status = Planned
	}
	for _, n := range j.nodes {
		edits := append(slices.Clone(n.socket.files), edit{
			"node/" + n.Name, listAnnotations(n.socket.before), listAnnotations(n.socket.after),
		})
		for _, r := range n.repairs {
			edits = append(edits, r.manifest)
		}
		n.outcome.Changes = describe(n.Name, edits...)
	}
	var sections []operation.Section
	for _, group := range alike.Groups {
		group.Value.Title = operation.SomeOf(group.Nodes) + ": " + group.Value.Title
		sections = append(sections, group.Value)
	}
	return sections
}

func listAnnotations(annotations map[string]string) string {
	text := "annotations:\n"
	for _, key := range socketAnnotations {
		if value, set := annotations[key]; set {
			text += fmt.Sprintf("  %s: %q\n", key, value)
		}
	}
	return text
}

func (j *job) conclusion() []string {
	var lines []string
	if config := j.result.Config; config.Status == Migrated {
		lines = append(lines, fmt.Sprintf("configmap/%s migrated; its old content is in configmap/%s",
			kubeadm.ConfigMapName, config.Backup))
	}
	idle := j.result.Config.Status == Unchanged && !j.Blocked()
	for _, node := range j.result.Nodes {
		idle = idle && (node.Status == Unchanged || node.Status == Skipped)
		switch node.Status {
		case Migrated:
			lines = append(lines, fmt.Sprintf("node/%s migrated", node.Name))
		case Blocked:
			lines = append(lines, fmt.Sprintf(
				"node/%s is not migrated, because of a finding; once that is fixed, run the same command again",
				node.Name))
		case Failed:
			lines = append(lines,
				fmt.Sprintf("node/%s is not migrated, because a step failed; run the same command again", node.Name))
		case Unchanged, Planned, Skipped:
		}
	}
	if idle {
		lines = append(lines, "There is nothing to migrate; nothing changed.")
	}
	return append(lines, operation.SnapshotNotice(j.result.Snapshot)...)
}
