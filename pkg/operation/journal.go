package operation

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/cpjoin/cpjoin/pkg/kube"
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
	// command is the run's own, which finishes the work that it records.
	command string

	// writing is held for one write, which takes along all the edits that are waiting by then.
	writing chan struct{}
	mutex   sync.Mutex
	waiting []*journalEdit
}

type journalEdit struct{ change func(map[string]string) }

type journalEntry[T any] struct {
	// Command finishes the work.
	Command string `json:"command"`
	Details T      `json:"details"`
}

func openJournal(ctx context.Context, configMaps coreclient.ConfigMapInterface) (*Journal, error) {
	journal := &Journal{configMaps: configMaps, writing: make(chan struct{}, 1)}
	configMap, err := kube.Get(ctx, configMaps, journalName)
	switch {
	case apierrors.IsNotFound(err):
		return journal, nil
	case err != nil:
		return nil, fmt.Errorf("reading the journal: %w", err)
	case configMap.Data[formatKey] != journalFormat:
		return nil, fmt.Errorf("ConfigMap kube-system/%s has format %q, which this cpjoin cannot read; "+
			"finish that work with the newer cpjoin that began it",
			journalName, configMap.Data[formatKey])
	}
	journal.opened = configMap.Data
	delete(journal.opened, formatKey)
	return journal, nil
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

// mentions reports unfinished work on the node, or on the whole cluster, such as a renewal.
func (j *Journal) mentions(node string) bool {
	for key := range j.opened {
		if _, itsNode, _ := strings.Cut(key, "."); itsNode == node || itsNode == WholeCluster {
			return true
		}
	}
	return false
}

// edit returns once the change is stored. Lanes that each wrote for themselves would mostly conflict with each other.
func (j *Journal) edit(ctx context.Context, change func(map[string]string)) error {
	own := &journalEdit{change}
	j.mutex.Lock()
	j.waiting = append(j.waiting, own)
	j.mutex.Unlock()
	select {
	case j.writing <- struct{}{}:
		defer func() { <-j.writing }()
	case <-ctx.Done():
		j.withdraw(own)
		return fmt.Errorf("writing the journal: %w", context.Cause(ctx))
	}
	j.mutex.Lock()
	edits := slices.Clone(j.waiting)
	j.mutex.Unlock()
	if !slices.Contains(edits, own) {
		return nil
	}
	err := j.write(ctx, edits)
	if err != nil {
		edits = []*journalEdit{own} // the others try for themselves
	}
	j.withdraw(edits...)
	return err
}

func (j *Journal) withdraw(edits ...*journalEdit) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	j.waiting = slices.DeleteFunc(j.waiting, func(edit *journalEdit) bool { return slices.Contains(edits, edit) })
}

func (j *Journal) write(ctx context.Context, edits []*journalEdit) error {
	err := retry.Call(ctx, func(ctx context.Context) error {
		configMap, err := j.configMaps.Get(ctx, journalName, metav1.GetOptions{})
		missing := apierrors.IsNotFound(err)
		if missing {
			configMap = &corev1.ConfigMap{
				ObjectMeta: metav1.ObjectMeta{Name: journalName}, Data: map[string]string{formatKey: journalFormat},
			}
		} else if err != nil {
			return err
		}
		for _, edit := range edits {
			edit.change(configMap.Data)
		}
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
		// An earlier try may have arrived late.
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
