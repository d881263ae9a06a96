package screen

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cpjoin/cpjoin/pkg/activity"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

func TestProgressIsPlainInAPipe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		progress := Of(&out).Progress()
		ctx, endFirst := progress.Begin(t.Context(), operation.Task{Node: "n1", Description: "first", Bookkeeping: true})
		_, endSecond := progress.Begin(t.Context(), operation.Task{Description: "second"})
		time.Sleep(time.Second)
		progress.Log("n1 | a hook's line")
		endSecond(operation.Failed)
		endFirst(operation.Succeeded)
		want := "n1 | a hook's line\nfailed    1.0s  second\ndone      1.0s  n1: first\n"
		if out.String() != want || activity.Watched(ctx) {
			t.Errorf("got %q", out.String())
		}
	})
}

func TestRowsSayWhatEachTaskWaitsFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		task := &running{
			Task: operation.Task{Node: "n2", Description: "start etcd", Position: "node 2 of 3"}, began: time.Now(),
		}
		ctx := activity.With(t.Context(), &task.board)
		expect := func(details ...string) {
			t.Helper()
			time.Sleep(time.Second)
			want := []string{fmt.Sprintf("running %6s  n2 (node 2 of 3): start etcd", time.Since(task.began))}
			for _, detail := range details {
				want = append(want, detailIndent+detail)
			}
			if got := (Screen{Width: 80}).rows([]*running{task}, time.Now()); !slices.Equal(got, want) {
				t.Errorf("got %q, want %q", got, want)
			}
		}
		wait := activity.Wait(ctx, "etcd is catching up")
		activity.Retry(ctx).Say("connection refused")
		expect("etcd is catching up")
		wait.End()
		expect("connection refused")
		activity.Measure(ctx, "to n2", 4<<20, activity.Bytes).Add(2 << 20)
		expect("[=========>----------] 2 MiB/4 MiB to n2")
	})
}

func TestRowsFitTheScreenHoweverManyRun(t *testing.T) {
	tasks := make([]*running, 50)
	for i := range tasks {
		tasks[i] = &running{Task: operation.Task{Description: strings.Repeat("広い ", 40) + "\nmore"}, began: time.Now()}
	}
	rows := Screen{Width: 80, Height: 24}.rows(tasks, time.Now())
	if len(rows) > 12 || !strings.HasSuffix(rows[len(rows)-1], fmt.Sprintf("and %d more", len(tasks)-len(rows)+1)) ||
		slices.ContainsFunc(rows, func(row string) bool { return cells(row) >= 80 || strings.Contains(row, "\n") }) {
		t.Errorf("got %q", rows)
	}
}

func TestNodesThatTakeTurnsHaveABar(t *testing.T) {
	var seen []string
	progress := Of(io.Discard).Progress()
	look := func(context.Context) error {
		seen = append(seen, Screen{}.rows(progress.running, time.Now())[0])
		return nil
	}
	stage := operation.Stage{Limit: 1, Lanes: [][]operation.Step{{{Node: "w1", Do: look}}, {{Node: "w2", Do: look}}}}
	err := operation.RunLocally(t.Context(), progress, operation.Plan{stage})
	want := []string{"[--------------------] 0/2 nodes done", "[=========>----------] 1/2 nodes done"}
	if err != nil || !slices.Equal(seen, want) {
		t.Errorf("got %q and %v", seen, err)
	}
}

func TestAPipeIsToldOfALongWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		ctx, end := Of(&out).Progress().Begin(t.Context(), operation.Task{Node: "n2", Description: "drain it"})
		activity.Wait(ctx, "a PodDisruptionBudget holds pod web")
		time.Sleep(70 * time.Second)
		end(operation.Succeeded)
		time.Sleep(time.Hour)
		const waiting = "s  n2: drain it: a PodDisruptionBudget holds pod web\n"
		if out.String() != "running  30.0"+waiting+"running  60.0"+waiting+"done     70.0s  n2: drain it\n" {
			t.Errorf("got %q", out.String())
		}
	})
}
