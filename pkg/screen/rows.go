package screen

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/acarl005/stripansi"
	"github.com/fatih/color"
	"github.com/mattn/go-runewidth"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"github.com/cpjoin/cpjoin/pkg/activity"
)

const (
	// noticeable keeps a wait that is over at once from flickering.
	noticeable = 700 * time.Millisecond
	barWidth   = 22
	// detailIndent lines a task's details up with its description.
	detailIndent = "                 "
)

// rows has a row for each running task, and below it what the task is waiting for, and its bars.
// A row never wraps, and all fit the screen, since only then can they be drawn over.
func (s Screen) rows(tasks []*running, now time.Time) (rows []string) {
	fit := func(text string) string {
		text, _, _ = strings.Cut(stripansi.Strip(text), "\n")
		return runewidth.Truncate(strings.ReplaceAll(text, "\t", " "), cmp.Or(s.Width, 80)-1, "...")
	}
	room := max(cmp.Or(s.Height, 24)/2, 2)
	if len(tasks) > 0 && tasks[0].Batch != nil {
		batch := tasks[0].Batch
		rows = append(rows, fit(bar(activity.Status{
			Text: "done", Done: batch.Ended.Load(), Total: int64(batch.Total), Unit: "nodes",
		})))
	}
	for i, task := range tasks {
		head := task.Task
		if head.Position != "" {
			head.Node += " (" + head.Position + ")"
		}
		own := []string{s.paint(fit(fmt.Sprintf("running %6s  %s", now.Sub(task.began).Truncate(time.Second), head)),
			color.FgCyan)}
		for _, detail := range details(task.board.Statuses(), now) {
			own = append(own, fit(detailIndent+detail))
		}
		if i > 0 && len(rows)+len(own) >= room {
			return append(rows, fit(fmt.Sprintf("%sand %d more", detailIndent, len(tasks)-i)))
		}
		rows = append(rows, own[:min(len(own), room-1)]...)
	}
	return rows
}

// details gives each bar, and the one wait that says most: the newest, unless it is vague and another is not.
func details(statuses []activity.Status, now time.Time) (lines []string) {
	var wait *activity.Status
	for _, status := range statuses {
		switch {
		case now.Sub(status.Since) < noticeable:
		case status.Total > 0:
			lines = append(lines, bar(status))
		case wait == nil || wait.Vague || !status.Vague:
			wait = &status
		}
	}
	if wait != nil && (!wait.Vague || len(lines) == 0) {
		lines = slices.Insert(lines, 0, wait.Text)
	}
	return lines
}

func bar(status activity.Status) string {
	var drawn strings.Builder
	done := min(status.Done, status.Total)
	_ = mpb.BarStyle().Build().Fill(&drawn, decor.Statistics{ // a strings.Builder takes all
		AvailableWidth: barWidth, Total: status.Total, Current: done, Completed: done == status.Total,
	})
	count := fmt.Sprintf("%d/%d %s", done, status.Total, status.Unit)
	if status.Unit == activity.Bytes {
		count = fmt.Sprintf("% d/% d", decor.SizeB1024(done), decor.SizeB1024(status.Total))
	}
	return drawn.String() + " " + count + " " + status.Text
}
