package reboot

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/cpjoin/cpjoin/pkg/operation"
)

// roundLifetime is how long the nodes that an interrupted run has finished count as done.
const roundLifetime = 24 * time.Hour

// journalEntry is the details of "reboot.NODE" in the journal, and of "reboot." for the whole run.
type journalEntry struct {
	// Cordoned means that cpjoin cordoned the node, and so must uncordon it.
	Cordoned bool `json:"cordoned,omitempty"`
	// BootID is the boot that the node was about to end. Its script has run by then.
	BootID string `json:"bootID,omitempty"`

	// Request tells the work from work with another script, and a whole run also from one with other nodes.
	Request string    `json:"request,omitempty"`
	Updated time.Time `json:"updated,omitzero"`
	// Done lists the nodes that the run has finished.
	Done []string `json:"done,omitempty"`
}

// countsFor reports that the entry's work is recent, and what that request asks for.
func (e journalEntry) countsFor(request string) bool {
	return e.Request == request && time.Since(e.Updated) < roundLifetime
}

// request is a digest of the script and those facts.
func (o Options) request(facts ...any) string {
	if o.Script != nil {
		facts = append(facts, o.Script.Text)
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", facts))
	return fmt.Sprintf("%x", sum[:4])
}

// resumeRound takes over the nodes that an interrupted run of the same request has finished.
func (j *job) resumeRound() {
	j.round = journalEntry{Request: j.options.request(slices.Sorted(slices.Values(j.options.Nodes)),
		fmt.Sprint(j.options.Selector))}
	if left := j.journal.Left[operation.WholeCluster]; left.countsFor(j.round.Request) {
		j.round = left
	}
}

// noteDone records a finished node, and then drops its own entry. A run that ends between the two finishes it again.
func (n *node) noteDone(ctx context.Context) error {
	j := n.job
	j.mutex.Lock()
	if !slices.Contains(j.round.Done, n.Name) {
		j.round.Done = append(j.round.Done, n.Name)
	}
	j.round.Updated = time.Now().UTC().Truncate(time.Second)
	err := j.journal.Record(ctx, operation.WholeCluster, j.round)
	j.mutex.Unlock()
	if err != nil {
		return err
	}
	return n.forget(ctx)
}

func (n *node) record(ctx context.Context) error {
	n.journaled = true
	return n.job.journal.Record(ctx, n.Name, n.entry)
}

func (n *node) forget(ctx context.Context) error {
	err := n.job.journal.Forget(ctx, n.Name)
	n.journaled = err != nil
	return err
}

// hasRebooted reports a node that an interrupted run has rebooted, and has yet to see healthy and uncordon.
func (n *node) hasRebooted() bool { return n.entry.BootID != "" && n.entry.BootID != n.boot.id }
