package operation

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

const (
	journalName   = "cpjoin-journal"
	formatKey     = "format"
	journalFormat = "1"
)

// Journal is a ConfigMap in kube-system with what cannot be observed about unfinished work, so that any
// workstation can carry on. Beside "format" it has one key per verb and node, "VERB.NODE", holding JSON.
// It exists only while there is unfinished work.
type Journal struct {
	configMaps coreclient.ConfigMapInterface
	// opened is the data as it was when the run began.
	opened map[string]string
}

type journalEntry[T any] struct {
	// Command finishes the work.
	Command string `json:"command"`
	Details T      `json:"details"`
}

func openJournal(ctx context.Context, configMaps coreclient.ConfigMapInterface) (*Journal, error) {
	journal := &Journal{configMaps: configMaps}
	configMap, err := retry.Value(ctx, func(ctx context.Context) (*corev1.ConfigMap, error) {
		return configMaps.Get(ctx, journalName, metav1.GetOptions{})
	})
	switch {
	case apierrors.IsNotFound(err):
		return journal, nil
	case err != nil:
		return nil, fmt.Errorf("reading the journal: %w", err)
	case configMap.Data[formatKey] != journalFormat:
		return nil, fmt.Errorf("ConfigMap kube-system/%s has format %q, which this cpjoin cannot read; finish that work with the newer cpjoin that began it",
			journalName, configMap.Data[formatKey])
	}
	journal.opened = configMap.Data
	delete(journal.opened, formatKey)
	return journal, nil
}

// Unfinished returns, by node, what earlier runs of a verb recorded.
func Unfinished[T any](journal *Journal, verb string) (map[string]T, error) {
	entries := map[string]T{}
	for key, text := range journal.opened {
		node, found := strings.CutPrefix(key, verb+".")
		if !found {
			continue
		}
		var entry journalEntry[T]
		if err := json.Unmarshal([]byte(text), &entry); err != nil {
			return nil, fmt.Errorf("entry %s of ConfigMap kube-system/%s is damaged; correct or delete it: %w", key, journalName, err)
		}
		entries[node] = entry.Details
	}
	return entries, nil
}

// Record notes work on a node, with the command that finishes it.
func Record[T any](ctx context.Context, journal *Journal, verb, node, command string, details T) error {
	text, err := json.Marshal(journalEntry[T]{Command: command, Details: details})
	if err != nil {
		return err
	}
	return journal.edit(ctx, func(data map[string]string) { data[verb+"."+node] = string(text) })
}

// Forget notes that the work on a node is finished or undone.
func (j *Journal) Forget(ctx context.Context, verb, node string) error {
	return j.edit(ctx, func(data map[string]string) { delete(data, verb+"."+node) })
}

// ForgetNode drops every verb's entry for a node that has left the control plane.
func (j *Journal) ForgetNode(ctx context.Context, node string) error {
	return j.edit(ctx, func(data map[string]string) {
		maps.DeleteFunc(data, func(key, _ string) bool {
			_, itsNode, _ := strings.Cut(key, ".")
			return itsNode == node
		})
	})
}

func (j *Journal) mentions(node string) bool {
	for key := range j.opened {
		if _, itsNode, _ := strings.Cut(key, "."); itsNode == node {
			return true
		}
	}
	return false
}

// Others reports unfinished work that this run, of the verb on the nodes, will not finish.
func (j *Journal) Others(verb string, nodes []string) check.Findings {
	var findings check.Findings
	for _, key := range slices.Sorted(maps.Keys(j.opened)) {
		itsVerb, node, _ := strings.Cut(key, ".")
		if itsVerb == verb && slices.Contains(nodes, node) {
			continue
		}
		entry := journalEntry[json.RawMessage]{Command: "kubectl cpjoin " + itsVerb}
		_ = json.Unmarshal([]byte(j.opened[key]), &entry) // a damaged entry is still unfinished work
		problem := fmt.Sprintf("an earlier `kubectl cpjoin %s` has not finished", itsVerb)
		cure := fmt.Sprintf("run `%s` first, with the other flags that it had", entry.Command)
		if node != "" {
			problem += " with this node"
		}
		switch {
		case itsVerb == "node":
			cure += "; to give the promotion up, run `kubectl cpjoin remove " + node + "`"
		case itsVerb != "remove" && node != "":
			cure += fmt.Sprintf("; if the machine is gone for good, delete key %s from ConfigMap kube-system/%s", key, journalName)
		}
		findings = append(findings, check.InterruptedOperation.Block(node, problem, cure)...)
	}
	return findings
}

func (j *Journal) edit(ctx context.Context, change func(map[string]string)) error {
	err := retry.Call(ctx, func(ctx context.Context) error {
		configMap, err := j.configMaps.Get(ctx, journalName, metav1.GetOptions{})
		missing := apierrors.IsNotFound(err)
		if missing {
			configMap = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: journalName}, Data: map[string]string{formatKey: journalFormat}}
		} else if err != nil {
			return err
		}
		change(configMap.Data)
		switch empty := len(configMap.Data) == 1; {
		case empty && missing:
			return nil
		case empty:
			err = j.configMaps.Delete(ctx, journalName, *metav1.NewRVDeletionPrecondition(configMap.ResourceVersion))
		case missing:
			_, err = j.configMaps.Create(ctx, configMap, metav1.CreateOptions{})
		default:
			_, err = j.configMaps.Update(ctx, configMap, metav1.UpdateOptions{})
		}
		// Lanes of one run write side by side.
		if apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err) {
			return apierrors.NewConflict(corev1.Resource("configmaps"), journalName, err)
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("writing the journal: %w", err)
	}
	return nil
}
