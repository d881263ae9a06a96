// Package activity lets code deep in a step say what it is waiting for and how far it has come, for a live display.
// Without a display, every call does nothing.
package activity

import (
	"context"
	"slices"
	"sync"
	"time"
)

// Unit is what a Status counts.
type Unit string

// The units. Any other is a plural noun.
const (
	Bytes   Unit = "bytes"
	Pods    Unit = "pods"
	Objects Unit = "objects"
)

// Status is one wait or, if it has a Total, one piece of work that can be measured.
type Status struct {
	Text        string
	Done, Total int64
	Unit        Unit
	// Since is when it began.
	Since time.Time
	// Vague marks the text of a failed try, which is shown only if nothing has been said in better words.
	Vague bool
}

// Board holds the open notes of one step. It is safe for concurrent use.
type Board struct {
	// Live means that the notes are shown as they change.
	Live bool

	mutex sync.Mutex
	notes []*Note
}

// Statuses returns those of the open notes, oldest first.
func (b *Board) Statuses() []Status {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	var statuses []Status
	for _, note := range b.notes {
		if note.status.Text != "" {
			statuses = append(statuses, note.status)
		}
	}
	return statuses
}

type boardKey struct{}

// With sends the notes that are made under the returned context to the board.
func With(ctx context.Context, board *Board) context.Context {
	return context.WithValue(ctx, boardKey{}, board)
}

// Watched reports that somebody sees the notes as they change, so that news is worth an extra request.
func Watched(ctx context.Context) bool {
	board, shown := ctx.Value(boardKey{}).(*Board)
	return shown && board.Live
}

// Note is a status that lasts until End. A nil Note does nothing.
type Note struct {
	board  *Board
	status Status
}

// Wait begins a wait. It is not shown while its text is empty.
func Wait(ctx context.Context, text string) *Note { return open(ctx, Status{Text: text}) }

// Retry begins a wait whose text is to be the last failure.
func Retry(ctx context.Context) *Note { return open(ctx, Status{Vague: true}) }

// Measure begins work of a known size.
func Measure(ctx context.Context, text string, total int64, unit Unit) *Note {
	return open(ctx, Status{Text: text, Total: total, Unit: unit})
}

func open(ctx context.Context, status Status) *Note {
	board, watched := ctx.Value(boardKey{}).(*Board)
	if !watched {
		return nil
	}
	status.Since = time.Now()
	note := &Note{board: board, status: status}
	note.edit(func() { board.notes = append(board.notes, note) })
	return note
}

func (n *Note) edit(change func()) {
	if n == nil {
		return
	}
	n.board.mutex.Lock()
	defer n.board.mutex.Unlock()
	change()
}

// Say replaces the text.
func (n *Note) Say(text string) { n.edit(func() { n.status.Text = text }) }

// Add counts more of the work as done.
func (n *Note) Add(count int64) { n.edit(func() { n.status.Done += count }) }

// Write counts bytes as done.
func (n *Note) Write(data []byte) (int, error) {
	n.Add(int64(len(data)))
	return len(data), nil
}

// End takes the note off its board.
func (n *Note) End() {
	n.edit(func() { n.board.notes = slices.DeleteFunc(n.board.notes, func(other *Note) bool { return other == n }) })
}
