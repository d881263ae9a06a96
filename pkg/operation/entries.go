package operation

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/check"
)

// WholeCluster stands in for a node's name in the entry for work on the whole cluster.
const WholeCluster = ""

// These name the entries of the verbs that other packages must know of. They are a stored format.
const (
	JoinVerb   = "node"
	RemoveVerb = "remove"
	RebootVerb = "reboot"
)

// Entries is one verb's part of the journal. T is what the verb records, and is a stored format.
//
// An entry is recorded before the first change that a later run must know of. It is forgotten by the last step,
// or, through Step.Forget, by a failed run that has left nothing behind.
type Entries[T any] struct {
	// Left has, by node, what earlier runs recorded.
	Left    map[string]T
	journal *Journal
	verb    string
	// command is recorded with each entry.
	command string
}

// EntriesOf reads a verb's part of the journal.
func EntriesOf[T any](journal *Journal, verb string) (Entries[T], error) {
	entries := Entries[T]{Left: map[string]T{}, journal: journal, verb: verb, command: journal.command}
	for key, text := range journal.opened {
		node, found := strings.CutPrefix(key, verb+".")
		if !found {
			continue
		}
		var entry journalEntry[T]
		if err := json.Unmarshal([]byte(text), &entry); err != nil {
			return entries, fmt.Errorf("entry %s of ConfigMap kube-system/%s is damaged; correct or delete it: %w",
				key, journalName, err)
		}
		entries.Left[node] = entry.Details
	}
	return entries, nil
}

// AsBegun keeps the command of the node's earlier entry, for a run that finishes only part of that work.
func (e Entries[T]) AsBegun(node string) Entries[T] {
	for _, work := range e.journal.Work() {
		if work.Verb == e.verb && work.Node == node {
			e.command = work.Command
		}
	}
	return e
}

// Open makes a step record its node's entry before it does anything else, with the details as they are by then.
// A failure never drops an earlier run's entry, unless the verb undoes that run's work too and sets Forget itself.
func (e Entries[T]) Open(step Step, details *T) Step {
	do := step.Do
	step.Bookkeeping = do == nil
	step.Do = func(ctx context.Context) error {
		if err := e.Record(ctx, step.Node, *details); err != nil || do == nil {
			return err
		}
		return do(ctx)
	}
	if _, resumed := e.Left[step.Node]; !resumed {
		step.Forget = e.Close(step.Node, "").Do
	}
	return step
}

// Close is the step that drops an entry whose work is finished.
func (e Entries[T]) Close(node, description string) Step {
	forget := func(ctx context.Context) error { return e.Forget(ctx, node) }
	return Step{Node: node, Description: description, Do: forget, Bookkeeping: true}
}

// Record notes work on a node, with the command that finishes it.
func (e Entries[T]) Record(ctx context.Context, node string, details T) error {
	text, err := json.Marshal(journalEntry[T]{Command: e.command, Details: details})
	if err != nil {
		return err
	}
	return e.journal.edit(ctx, func(data map[string]string) { data[e.verb+"."+node] = string(text) })
}

// Forget notes that the work on a node is finished or undone.
func (e Entries[T]) Forget(ctx context.Context, node string) error {
	return e.journal.edit(ctx, func(data map[string]string) { delete(data, e.verb+"."+node) })
}

// Others reports unfinished work that this run, of the verb on the nodes, will not finish.
func (e Entries[T]) Others(nodes ...string) check.Findings {
	return e.journal.unfinishedBesides(e.verb, nodes)
}

// Unfinished reports all unfinished work.
func (j *Journal) Unfinished() check.Findings { return j.unfinishedBesides("", nil) }

func (j *Journal) unfinishedBesides(verb string, nodes []string) check.Findings {
	var findings check.Findings
	for _, work := range j.Work() {
		itsVerb, node := work.Verb, work.Node
		if itsVerb == verb && slices.Contains(nodes, node) {
			continue
		}
		problem := fmt.Sprintf("an earlier `kubectl cpjoin %s` has not finished", work.CommandName())
		cure := fmt.Sprintf("run `%s` first", work.Command)
		if node != "" {
			problem += " with this node"
		}
		switch {
		case itsVerb == JoinVerb:
			cure += "; to give the promotion up, run `kubectl cpjoin remove " + node + "`"
		case itsVerb != RemoveVerb && node != "":
			cure += fmt.Sprintf("; if the machine is gone for good, delete key %s.%s from ConfigMap kube-system/%s",
				itsVerb, node, journalName)
		}
		report := check.InterruptedOperation.Block
		// Between two nodes' reboots, nothing is half done.
		if itsVerb == RebootVerb && node == WholeCluster {
			report = check.InterruptedOperation.Warn
		}
		findings = append(findings, report(node, problem, cure)...)
	}
	return findings
}
