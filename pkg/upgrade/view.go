package upgrade

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/filter"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/survey"
)

// Configuration is the details of a view's -o json|yaml.
type Configuration struct {
	Documents
	HandEdits []HandEdit `json:"handEdits"`
	// Unseen lists the nodes that could not be searched for hand edits.
	Unseen []string `json:"unseen,omitempty"`
}

// HandEdit is what some nodes have in a file, and the stored configuration and their patches do not give them.
type HandEdit struct {
	Nodes []string `json:"nodes"`
	Path  string   `json:"path"`
	Edits string   `json:"edits"`
	// ToKeep shows the extraArgs or the patch that would keep it.
	ToKeep string `json:"toKeep"`
}

// View reads the stored configuration, and looks for each node's hand edits. The proposal has no plan.
func View(
	ctx context.Context, session *operation.Session, options Options,
) (*operation.Proposal, *Configuration, error) {
	j, err := newJob(ctx, session, options)
	if err != nil {
		return nil, nil, err
	}
	j.onlyLooks = true
	proposal, err := j.Propose(ctx, survey.Verb{
		Phases:   []survey.Phase{j.observe, j.inspect, j.screen, j.chooseVersionSteps, j.stage},
		Reviews:  []survey.Phase{j.design},
		Describe: func(*operation.Proposal) {},
	})
	if err != nil || j.stored.Cluster == "" {
		return proposal, nil, err
	}
	view := &Configuration{Documents: j.stored, HandEdits: []HandEdit{}}
	for _, n := range filter.Where(j.nodes, (*node).asked) {
		if !n.designed {
			view.Unseen = append(view.Unseen, n.Name)
		}
		for _, edit := range cmp.Or(n.model, n).handEdits {
			view.add(n.Name, edit)
		}
	}
	// What would stop a change does not stop a look.
	proposal.Details, proposal.Findings = view, filter.Where(proposal.Findings, func(f check.Finding) bool {
		return f.Check != check.HandEdits && f.Check != check.EditedImage
	})
	proposal.Findings = proposal.Findings.AsWarnings()
	return proposal, view, nil
}

func (c *Configuration) add(node string, edit HandEdit) {
	index := slices.IndexFunc(c.HandEdits, func(other HandEdit) bool {
		return other.Path == edit.Path && other.Edits == edit.Edits && other.ToKeep == edit.ToKeep
	})
	if index < 0 {
		index, c.HandEdits = len(c.HandEdits), append(c.HandEdits, edit)
	}
	c.HandEdits[index].Nodes = append(c.HandEdits[index].Nodes, node)
}

// File is the configuration as `config apply` takes it. The comments are a document of their own, which is not stored.
func (c *Configuration) File() string {
	var notes, documents []string
	for _, edit := range c.HandEdits {
		notes = append(notes, fmt.Sprintf("Hand edits to %s on %s: %s%s", edit.Path, operation.SomeOf(edit.Nodes),
			edit.Edits, edit.ToKeep))
	}
	if len(c.Unseen) > 0 {
		notes = append(notes, "Not searched for hand edits: "+operation.SomeOf(c.Unseen))
	}
	if len(notes) > 0 {
		documents = append(documents, "# "+strings.ReplaceAll(strings.Join(notes, "\n"), "\n", "\n# "))
	}
	for _, text := range []string{c.Cluster, c.Kubelet, c.Proxy} {
		if text = strings.TrimPrefix(strings.TrimSpace(text), "---\n"); text != "" {
			documents = append(documents, text)
		}
	}
	return strings.Join(documents, "\n---\n") + "\n"
}
