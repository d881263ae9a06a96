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

	// Request tells the run from one with other nodes or another script. Done lists the nodes that it has finished,
	// the last of them at Updated.
	Request string    `json:"request,omitempty"`
	Done    []string  `json:"done,omitempty"`
	Updated time.Time `json:"updated,omitzero"`
}

func (o Options) request() string {
	facts := []any{slices.Sorted(slices.Values(o.Nodes)), fmt.Sprint(o.Selector)}
	if o.Script != nil {
		facts = append(facts, o.Script.Text)
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", facts))
	return fmt.Sprintf("%x", sum[:4])
}

// resumeRound takes over the nodes that an interrupted run of the same request has finished.
func (j *job) resumeRound() {
	j.round = journalEntry{Request: j.options.request()}
	if left := j.journal.Left[operation.WholeCluster]; left.Request == j.round.Request &&
		time.Since(left.Updated) < roundLifetime {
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
