package screen

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fatih/color"
	"github.com/vbauerster/cupwriter"

	"github.com/cpjoin/cpjoin/pkg/activity"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

const (
	redrawInterval = 200 * time.Millisecond
	// reminderInterval is how often a pipe is told of a task that is still running.
	reminderInterval = 30 * time.Second
)

// Progress prints a line for each task as it ends. On a terminal, live rows below show those that are running.
// A pipe gets a line now and then for one that takes long. It is safe for concurrent use.
type Progress struct {
	// Verbose shows bookkeeping on a terminal too.
	Verbose bool

	mutex  sync.Mutex
	screen Screen
	// live redraws the rows in place. It is nil in a pipe.
	live    *cupwriter.Writer
	running []*running
	redraw  *time.Timer
}

type running struct {
	operation.Task
	began time.Time
	board activity.Board
	// reminder is nil on a terminal.
	reminder *time.Timer
}

// Progress returns a display on the screen. While no task runs it shows nothing, so others may print.
func (s Screen) Progress() *Progress {
	p := &Progress{screen: s}
	if s.Live {
		p.live = cupwriter.New(s.Out, true)
	}
	return p
}

var outcomeColours = map[operation.Outcome]color.Attribute{
	operation.Succeeded: color.FgGreen, operation.Skipped: color.Faint, operation.Failed: color.FgRed,
}

// Begin implements operation.Progress.
func (p *Progress) Begin(ctx context.Context, task operation.Task) (context.Context, func(operation.Outcome)) {
	own := &running{Task: task, began: time.Now()}
	own.board.Live = p.live != nil
	ctx = activity.With(ctx, &own.board)
	p.update(func() string {
		if p.running = append(p.running, own); p.live == nil {
			own.reminder = time.AfterFunc(reminderInterval, func() { p.remind(own) })
		}
		return ""
	})
	return ctx, func(outcome operation.Outcome) {
		p.update(func() string {
			p.running = slices.DeleteFunc(p.running, func(other *running) bool { return other == own })
			if own.reminder != nil {
				own.reminder.Stop()
			}
			if task.Bookkeeping && outcome != operation.Failed && p.live != nil && !p.Verbose {
				return ""
			}
			head := p.screen.paint(fmt.Sprintf("%-7s", outcome), outcomeColours[outcome]) +
				fmt.Sprintf(" %5.1fs ", time.Since(own.began).Seconds())
			return p.screen.labelled(head, cells(head)+1, task.String()) + "\n"
		})
	}
}

func (p *Progress) remind(task *running) {
	p.update(func() string {
		if !slices.Contains(p.running, task) {
			return ""
		}
		task.reminder.Reset(reminderInterval)
		line := fmt.Sprintf("running %5.1fs  %s", time.Since(task.began).Seconds(), task)
		if waits := details(task.board.Statuses(), time.Now()); len(waits) > 0 {
			first, _, _ := strings.Cut(waits[0], "\n")
			line += ": " + first
		}
		return line + "\n"
	})
}

// Note prints a sentence above the live rows.
func (p *Progress) Note(text string) {
	p.update(func() string { return p.screen.hang("", "", text) + "\n" })
}

// Log prints a line of another program's, as it is, above the live rows.
func (p *Progress) Log(line string) { p.update(func() string { return line + "\n" }) }

// Aside lets something else print, with the live rows out of the way.
func (p *Progress) Aside(show func()) {
	p.update(func() string {
		if p.live != nil {
			_ = p.live.Flush(0) // as in update
		}
		show()
		return ""
	})
}

// update makes a change, prints the text that it returns, and draws the rows again.
// A terminal that has gone must not stop the run, so errors are dropped.
func (p *Progress) update(change func() string) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.live == nil {
		fmt.Fprint(p.screen.Out, change())
		return
	}
	if now := Of(p.screen.Out); now.Width > 0 {
		p.screen.Width, p.screen.Height = now.Width, now.Height
	}
	fmt.Fprint(p.live, change())
	rows := p.screen.rows(p.running, time.Now())
	for _, row := range rows {
		fmt.Fprintln(p.live, row)
	}
	_ = p.live.Flush(len(rows))
	if p.redraw != nil {
		p.redraw.Stop()
	}
	if len(rows) > 0 {
		p.redraw = time.AfterFunc(redrawInterval, func() { p.update(func() string { return "" }) })
	}
}
