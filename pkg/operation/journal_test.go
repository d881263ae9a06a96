package operation_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/test/sim/api"
)

const journalName = "cpjoin-journal"

func (w *world) storeJournal(data map[string]string) {
	w.api.Put(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: system, Name: journalName}, Data: data})
}

// journalHas takes no keys for no journal at all.
func (w *world) journalHas(keys ...string) {
	w.Helper()
	var got []string
	if stored, found := api.Get[*corev1.ConfigMap](w.api, system, journalName); found {
		got = slices.Sorted(maps.Keys(stored.Data))
	}
	if !slices.Equal(got, keys) {
		w.Errorf("the journal has %q, want %q", got, keys)
	}
}

func (r *run) record(verb, node string) error {
	entries, err := operation.EntriesOf[string](r.Journal, verb)
	return errors.Join(err, entries.Record(r.ctx, node, "details of "+node))
}

func (r *run) forget(verb, node string) error {
	entries, err := operation.EntriesOf[string](r.Journal, verb)
	return errors.Join(err, entries.Forget(r.ctx, node))
}

func TestTheJournal(t *testing.T) {
	simulate(t, "hands work to the next admin, and goes with its last entry", func(w *world) {
		first := w.open(w.newRun("alice"))
		w.succeeds(first.record("node", "n2.example.com"))
		w.succeeds(first.record("nodes", "n3"))
		w.succeeds(first.Close(first.ctx))
		stored, _ := api.Get[*corev1.ConfigMap](w.api, system, journalName)
		if stored.Data["format"] != "1" ||
			stored.Data["nodes.n3"] != `{"command":"kubectl cpjoin node n2","details":"details of n3"}` {
			w.Errorf("the stored format has changed: %q", stored.Data)
		}
		next := w.open(w.newRun("bob"))
		got, err := operation.EntriesOf[string](next.Journal, "node")
		if err != nil || !maps.Equal(got.Left, map[string]string{"n2.example.com": "details of n2.example.com"}) {
			w.Errorf("got %q, %v", got.Left, err)
		}
		w.succeeds(next.forget("node", "n2.example.com"))
		w.journalHas("format", "nodes.n3")
		for range 2 {
			w.succeeds(next.forget("nodes", "n3"))
			w.journalHas()
		}
	})
	simulate(t, "forgets one node for every verb", func(w *world) {
		w.storeJournal(map[string]string{
			"format": "1", "node.n2": "{}", "upgrade.n2": "{}", "upgrade.a.n2": "{}", "upgrade.": "{}",
		})
		r := w.open(w.newRun("alice"))
		w.succeeds(r.Journal.ForgetNode(r.ctx, "n2"))
		w.journalHas("format", "upgrade.", "upgrade.a.n2")
	})
	simulate(t, "loses no entry to lanes that write side by side over a bad link", func(w *world) {
		r := w.newRun("alice")
		var writes atomic.Int32
		r.hook = func(_ context.Context, request api.Request, serve func() error) error {
			if !request.Writes() {
				return serve()
			}
			time.Sleep(time.Millisecond) // so that all have read the same version
			err := serve()
			if writes.Add(1)%3 != 0 {
				return err
			}
			return api.ErrReset
		}
		w.open(r)
		sideBySide := func(write func(node string) error) {
			var lanes errgroup.Group
			for n := range 4 {
				lanes.Go(func() error { return write(fmt.Sprint("n", n)) })
			}
			w.succeeds(lanes.Wait())
		}
		sideBySide(func(node string) error { return r.record("node", node) })
		w.journalHas("format", "node.n0", "node.n1", "node.n2", "node.n3")
		sideBySide(func(node string) error { return r.forget("node", node) })
		w.journalHas()
	})
	simulate(t, "takes few writes for many lanes", func(w *world) {
		r := w.newRun("alice")
		var writes atomic.Int32
		r.hook = func(_ context.Context, request api.Request, serve func() error) error {
			if request.Writes() && request.Resource == "configmaps" {
				writes.Add(1)
				time.Sleep(10 * time.Millisecond)
			}
			return serve()
		}
		w.open(r)
		var lanes errgroup.Group
		for n := range 40 {
			lanes.Go(func() error { return r.record("node", fmt.Sprint("n", n)) })
		}
		w.succeeds(lanes.Wait())
		if stored, _ := api.Get[*corev1.ConfigMap](w.api, system, journalName); len(stored.Data) != 41 || writes.Load() > 2 {
			w.Errorf("%d writes stored %d keys", writes.Load(), len(stored.Data))
		}
	})
	simulate(t, "is not deleted over an entry that has just come", func(w *world) {
		w.storeJournal(map[string]string{"format": "1", "node.n2": "{}"})
		r := w.newRun("alice")
		r.hook = func(_ context.Context, request api.Request, serve func() error) error {
			if request.String() == "delete configmaps kube-system/"+journalName {
				w.storeJournal(map[string]string{"format": "1", "node.n2": "{}", "node.n3": "{}"})
			}
			return serve()
		}
		w.succeeds(w.open(r).forget("node", "n2"))
		w.journalHas("format", "node.n3")
	})
	simulate(t, "of a newer cpjoin stops the run, which gives the lock back", func(w *world) {
		w.storeJournal(map[string]string{"format": "2", "node.n2": "{}"})
		w.fails(w.tryOpen(w.Context(), w.newRun("alice")), `has format "2"`)
		w.heldBy("")
	})
}

func TestUnfinishedWork(t *testing.T) {
	simulate(t, "blocks all but the run that finishes it, even if it is damaged", func(w *world) {
		w.storeJournal(map[string]string{
			"format": "1", "node.n2": `{"command":"kubectl cpjoin node n2 n3"}`, "node.n3": "{}", "certs.n1": "{",
			"upgrade.": "{}",
		})
		journal, err := operation.ReadJournal(w.Context(), w.api.Client(nil))
		w.succeeds(err)
		_, err = operation.EntriesOf[string](journal, "certs")
		w.fails(err, "entry certs.n1 of ConfigMap kube-system/cpjoin-journal is damaged")
		if got := journal.Work(); len(got) != 4 ||
			got[0] != (operation.Work{Verb: "certs", Node: "n1", Command: "kubectl cpjoin certs"}) {
			w.Errorf("the work is %+v", got)
		}
		promotions, err := operation.EntriesOf[struct{}](journal, "node")
		w.succeeds(err)
		findings := promotions.Others("n3")
		if findings.Blocking() != 3 {
			w.Fatalf("got %+v", findings)
		}
		for i, cure := range []string{
			"delete key certs.n1", "`kubectl cpjoin node n2 n3` first", "`kubectl cpjoin upgrade` first",
		} {
			if !strings.Contains(findings[i].Cure, cure) {
				w.Errorf("%q lacks %q", findings[i].Cure, cure)
			}
		}
	})
}
