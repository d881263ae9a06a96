package screen

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/filter"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

// summarise works out from the steps what a plan means for the cluster. Its length does not grow with the nodes.
func summarise(review Review) []operation.Fact {
	steps := review.Plan.Steps()
	if len(steps) == 0 {
		return nil
	}
	var drained, irreversible, snapshots []string
	seenDrained := map[string]bool{}
	for _, step := range steps {
		if step.Effect.Drains && !seenDrained[step.Node] {
			drained, seenDrained[step.Node] = append(drained, step.Node), true
		}
		irreversible = addNew(irreversible, step.Effect.Irreversible...)
		if step.Snapshot != "" {
			snapshots = append(snapshots, step.Snapshot)
		}
	}
	orElse := func(lines []string, none string) []string {
		if len(lines) == 0 {
			return []string{none}
		}
		return lines
	}
	facts := slices.Concat([]operation.Fact{
		{Label: "Cluster", Lines: []string{review.Cluster}},
		{Label: "Change", Lines: []string{review.Change}},
		{Label: "Restarts", Lines: orElse(restarts(review), "nothing")},
		{Label: "Drains", Lines: []string{cmp.Or(names(drained, review.Verbose), "nothing")}},
	}, review.Facts, []operation.Fact{
		{Label: "Snapshot", Lines: snapshots},
		{Label: "Outage", Lines: orElse(outages(review), noOutage(steps))},
		{Label: "Permanent", Lines: orElse(irreversible, "nothing")},
	})
	return slices.DeleteFunc(facts, func(fact operation.Fact) bool { return len(fact.Lines) == 0 })
}

func addNew(list []string, items ...string) []string {
	for _, item := range items {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

// wave is nodes that have the same things restarted, one after another or several at once.
type wave struct {
	round         string
	what, nodes   []string
	stage, atOnce int
}

// turns returns a wave for each turn of a node, in the plan's order.
func turns(plan operation.Plan) (all []wave) {
	restartsSomething := func(step operation.Step) bool { return len(step.Effect.Restarts) > 0 }
	for index, stage := range plan {
		lanes := filter.Where(stage.Lanes, func(lane []operation.Step) bool {
			return slices.ContainsFunc(lane, restartsSomething)
		})
		atOnce := max(min(stage.AtOnce(), len(lanes)), 1)
		for _, step := range (operation.Plan{stage}).Steps() {
			if !restartsSomething(step) {
				continue
			}
			if last := len(all) - 1; last < 0 || all[last].nodes[0] != step.Node || all[last].round != step.Round {
				all = append(all, wave{round: step.Round, nodes: []string{step.Node}, stage: index, atOnce: atOnce})
			}
			own := &all[len(all)-1]
			own.what = addNew(own.what, step.Effect.Restarts...)
		}
	}
	return all
}

// waves joins a turn to the one before it, if they are alike. Within one stage the order is not fixed, so any will do.
func waves(plan operation.Plan) (all []wave) {
	for _, turn := range turns(plan) {
		joined := false
		for i := len(all) - 1; i >= 0 && !joined; i-- {
			earlier := &all[i]
			joined = earlier.round == turn.round && earlier.atOnce == turn.atOnce &&
				slices.Equal(earlier.what, turn.what)
			if joined {
				earlier.nodes = append(earlier.nodes, turn.nodes...)
			} else if earlier.stage != turn.stage || len(plan[turn.stage].Lanes) == 1 {
				break
			}
		}
		if !joined {
			all = append(all, turn)
		}
	}
	return all
}

func restarts(review Review) (lines []string) {
	all := waves(review.Plan)
	for i, w := range all {
		line := operation.And(w.what)
		if w.nodes[0] != operation.WholeCluster {
			line += " on " + names(w.nodes, review.Verbose)
		}
		switch {
		case len(w.nodes) > 1 && w.atOnce == 1:
			line += ", in turn"
		case len(w.nodes) > 1:
			line += fmt.Sprintf(", %d at a time", min(w.atOnce, len(w.nodes)))
		}
		if w.round != "" && slices.ContainsFunc(all, func(other wave) bool {
			return other.round != "" && other.round != w.round
		}) {
			line = w.round + ": " + line
		}
		if len(all) > 1 {
			line = fmt.Sprintf("%d. %s", i+1, line)
		}
		lines = append(lines, line)
	}
	return lines
}

// reasonBegins ends the part of an outage's finding that says what clients notice.
var reasonBegins = regexp.MustCompile(`, because |; `)

func outages(review Review) (lines []string) {
	for _, group := range alikeFindings(review.Findings) {
		if f := group.Value; f.Check == check.RestartOutage || f.Check == check.EtcdTwoMembers {
			line := reasonBegins.Split(f.Problem, 2)[0]
			if f.Node != "" {
				line = operation.SomeOf(group.Nodes) + ": " + line
			}
			lines = addNew(lines, line)
		}
	}
	if len(lines) == 0 && review.Outage != "" {
		return []string{review.Outage}
	}
	return lines
}

func noOutage(steps []operation.Step) string {
	if slices.ContainsFunc(steps, func(step operation.Step) bool { return step.Effect.StopsAPIServer }) {
		return "none expected: the other API servers take over"
	}
	return "none expected"
}
