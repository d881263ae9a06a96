package endpoint

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/redact"
	"github.com/cpjoin/cpjoin/pkg/renewal"
)

// Result is the command's part of -o json|yaml.
type Result struct {
	Endpoint Address   `json:"endpoint"`
	Previous []Address `json:"previous,omitempty"`
	Status   Status    `json:"status"`
	// ConfigMaps are the changes to those, and Backup the copy of kubeadm-config in kube-system, if one was saved.
	ConfigMaps []ConfigMapChange `json:"configMaps,omitempty"`
	Backup     string            `json:"backup,omitempty"`
	Nodes      []*NodeResult     `json:"nodes"`
	Mentions   []Mention         `json:"mentions,omitempty"`
	// KubeconfigCommand moves the user's own kubeconfig, unless that is there already.
	KubeconfigCommand string `json:"kubeconfigCommand,omitempty"`
}

// Status is where the cluster, or a node, stands when the command ends.
type Status string

// The statuses.
const (
	// Unchanged had nothing to change.
	Unchanged Status = "unchanged"
	// Planned has work that the run did not finish.
	Planned Status = "planned"
	Changed Status = "changed"
	// Failed is a node on which a step failed.
	Failed Status = "failed"
	// Skipped is a worker that the user chose to go on without.
	Skipped Status = "skipped"
)

// ConfigMapChange has a unified diff that hides secrets.
type ConfigMapChange struct {
	Name string `json:"name"`
	Diff string `json:"diff"`
}

// NodeResult is what becomes of a node.
type NodeResult struct {
	Name   string `json:"name"`
	Status Status `json:"status"`
	// Files are the paths that change.
	Files []string `json:"files,omitempty"`
}

func (j *job) describe(proposal *operation.Proposal) {
	if j.Blocked() || j.Leftovers.Any() {
		return
	}
	proposal.Details, proposal.Summary, proposal.Conclusion = &j.result, j.summary(), j.conclusion
	proposal.Change = "set controlPlaneEndpoint to " + j.route.to.String()
	outcomes := map[string]*NodeResult{}
	for _, outcome := range j.result.Nodes {
		outcomes[outcome.Name] = outcome
	}
	for _, step := range proposal.Plan.Steps() {
		if step.Node != "" {
			outcomes[step.Node].Status = Planned
		}
	}
	statusAfter := map[operation.Outcome]Status{operation.Succeeded: Changed, operation.Failed: Failed}
	proposal.OnNode = func(node string, outcome operation.Outcome) { outcomes[node].Status = statusAfter[outcome] }
}

// summary describes the changes for people, and puts them in the result too.
func (j *job) summary() []operation.Section {
	var sections []operation.Section
	for _, edit := range j.edits {
		diff := redact.Diff(edit.key, edit.before(), edit.after)
		j.result.ConfigMaps = append(j.result.ConfigMaps, ConfigMapChange{Name: edit.name(), Diff: diff})
		// The context would be a CA's certificate.
		changed := slices.DeleteFunc(strings.Split(diff, "\n")[min(2, strings.Count(diff, "\n")):],
			func(line string) bool {
				return !strings.HasPrefix(line, "+") && !strings.HasPrefix(line, "-")
			})
		sections = append(sections,
			operation.Section{Title: "ConfigMap " + edit.name(), Lines: changed, Verbatim: true})
	}
	var alike operation.Alike[[]string]
	certificates := operation.Section{Title: "Certificates"}
	var reissued []string
	for _, n := range slices.Concat(j.controlPlane, j.workers) {
		if n.reissue {
			n.outcome.Files = []string{j.config.PKI(servingCert), j.config.PKI(servingKey)}
			reissued = append(reissued, n.Name)
			certificates.Verbose = append(certificates.Verbose, fmt.Sprintf("%s: %s: gains %s, and keeps %s",
				n.Name, n.outcome.Files[0], j.route.to.host, strings.Join(renewal.NamesIn(n.certificate), ", ")))
		}
		var lines []string
		for _, edit := range n.kubeconfigs {
			n.outcome.Files = append(n.outcome.Files, edit.path)
			lines = append(lines, fmt.Sprintf("%s: %s -> %s", edit.path, edit.from, j.route.to))
		}
		alike.Add(n.Name, strings.Join(lines, "\n"), lines)
	}
	if len(reissued) > 0 {
		certificates.Addf("%s: %s gains %s, and keeps its names", operation.SomeOf(reissued), j.config.PKI(servingCert),
			j.route.to.host)
	}
	sections = append(sections, certificates)
	for _, group := range alike.Groups {
		sections = append(sections, operation.Section{Title: "On " + operation.SomeOf(group.Nodes), Lines: group.Value})
	}
	return sections
}

func (j *job) conclusion() []string {
	var lines []string
	switch j.result.Status {
	case Changed:
		lines = []string{fmt.Sprintf("controlPlaneEndpoint is now %s.", j.route.to)}
	case Unchanged:
		lines = []string{fmt.Sprintf("controlPlaneEndpoint is already %s; nothing changed.", j.route.to)}
	default:
		return nil
	}
	if j.result.Backup != "" {
		lines = append(lines, "The old kubeadm-config is in configmap/"+j.result.Backup+".")
	}
	again := "kubectl cpjoin endpoint set " + j.route.to.String()
	for _, old := range j.route.previous {
		again += " --from " + old.String()
	}
	for _, node := range j.result.Nodes {
		if node.Status == Skipped {
			lines = append(lines, fmt.Sprintf("node/%s was skipped; once it can be changed, run: %s", node.Name, again))
		}
	}
	for _, mention := range j.result.Mentions {
		lines = append(lines, fmt.Sprintf("%s in kube-system still names the old address, in %s.",
			mention.Object, strings.Join(mention.Places, ", ")))
	}
	if command := j.result.KubeconfigCommand; command != "" {
		lines = append(lines,
			"Change your own kubeconfig, and every other copy, if it can reach the new address:", "  "+command)
	}
	return lines
}
