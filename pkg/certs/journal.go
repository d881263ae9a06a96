package certs

import (
	"context"
	"crypto/x509"
	"slices"
	"time"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

// After this long, what an interrupted run has renewed no longer counts as fresh.
const resumableFor = 7 * day

// journalEntry is the details of "certs." in the journal. With one entry for all nodes, no crash can record only some.
type journalEntry struct {
	Began time.Time `json:"began"`
	// Replacing has, by node, the serial numbers of the certificates that the renewal is to replace.
	Replacing map[string][]string `json:"replacing"`
}

func serial(c *x509.Certificate) string { return c.SerialNumber.Text(16) }

// finished reports whether a node has replaced all the certificates that the entry lists for it, and uses the new ones.
// It goes by what is on the node, so there is no moment at which a crash loses the fact.
func (e journalEntry) finished(n *node) bool {
	old, begun := e.Replacing[n.Name]
	return begun && !slices.ContainsFunc(n.certificatesOf(kindRenewable), func(c Certificate) bool {
		return c.Stale || slices.Contains(old, serial(c.parsed))
	})
}

func (r *renewRun) readJournal(context.Context) (err error) {
	r.journal, err = operation.EntriesOf[journalEntry](r.Session.Journal, verb)
	r.entry, r.resumed = r.journal.Left[operation.WholeCluster]
	if r.now.Sub(r.entry.Began) > resumableFor || r.entry.Replacing == nil {
		r.entry = journalEntry{Began: r.now.UTC().Truncate(time.Second), Replacing: map[string][]string{}}
	}
	r.Report(r.journal.Others(operation.WholeCluster), check.ManagedElsewhere(r.State),
		check.RootlessGateOn(r.State.Config))
	return err
}

func (r *renewRun) noteStep() operation.Step {
	for _, nr := range r.renewals {
		var serials []string
		for _, credential := range nr.renewal.Renew {
			serials = append(serials, serial(credential.Old))
		}
		r.entry.Replacing[nr.Name] = serials
	}
	journal := r.journal
	if slices.ContainsFunc(r.controlPlaneNodes(), func(n *node) bool { return r.inJournal(n) && !n.chosen }) {
		journal = journal.AsBegun(operation.WholeCluster)
	}
	return journal.Open(operation.Step{Description: "note the renewal in the journal"}, &r.entry)
}

func (r *renewRun) inJournal(n *node) bool {
	_, listed := r.entry.Replacing[n.Name]
	return listed
}

// leavesWork reports that an earlier run's nodes remain after this one.
func (r *renewRun) leavesWork() bool {
	return slices.ContainsFunc(r.nodes, func(n *node) bool {
		return n.result.Status == statusSkipped && r.inJournal(n)
	})
}
