//go:build e2e && matrix && linux

package faults

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cpjoin/cpjoin/test/harness"
	"github.com/cpjoin/cpjoin/test/lab"
)

var (
	only   = flag.String("cases", "", "a regular expression: run only the cases whose names match")
	record = flag.String("record", "", "a file of cases that have passed: they are not run again, and others are added")
)

// chosen is a fault that is injected only at the steps of a command that match.
type chosen struct {
	command, step string
	fault         fault
}

func (c chosen) String() string { return fmt.Sprint(c.command, ": ", c.step, ": ", c.fault.name) }

// scenario is a cluster, and commands that are run on it in order, until each case has had a turn.
type scenario struct {
	name     string
	options  lab.Options
	setUp    func(*testing.T, *site)
	commands []*command
	// cyclic commands leave the cluster as they found it. Others need a new one for each round.
	cyclic bool
	faults []fault
	chosen []chosen
}

// schedule learns the cases from the plans as they are printed.
type schedule struct {
	scenario
	cases   map[*command][]faultCase
	paces   map[string]pace
	tried   map[string]bool
	matched map[string]bool
}

// run returns how many of its cases were asked for.
func (s scenario) run(t *testing.T) (asked int) {
	d := &schedule{
		scenario: s, cases: map[*command][]faultCase{}, paces: map[string]pace{}, tried: passed(t),
		matched: map[string]bool{},
	}
	for _, c := range s.commands {
		d.paces[c.name] = newPace()
	}
	for barren := 0; d.hasWork(s.commands); {
		before := len(d.tried) + len(d.cases)
		t.Run("cluster", d.useCluster)
		if len(d.tried)+len(d.cases) == before {
			barren++
			if barren == 2 {
				t.Fatal("two clusters have served no case")
			}
		}
	}
	for _, c := range s.chosen {
		if !d.matched[c.String()] {
			t.Errorf("no plan has a step for %s", c)
		}
	}
	for _, cases := range d.cases {
		asked += len(askedFor(cases))
	}
	return asked
}

// useCluster gives the cluster up at the first failure, since it may be in any state.
func (d *schedule) useCluster(t *testing.T) {
	s := newSite(t, d.options)
	if d.setUp != nil {
		d.setUp(t, s)
	}
	s.witness = newWitness(t, s.Rig)
	for round := 0; round == 0 || d.cyclic && d.hasWork(d.commands); round++ {
		for i, c := range d.commands {
			if !d.hasWork(d.commands[i:]) && (!d.cyclic || !d.hasWork(d.commands)) {
				return
			}
			if !c.repeats {
				d.takeTurn(t, s, c)
			}
			for c.repeats && d.hasWork([]*command{c}) {
				d.takeTurn(t, s, c)
			}
		}
	}
}

func (d *schedule) takeTurn(t *testing.T, s *site, c *command) {
	u := s.begin(t, c, d.paces[c.name])
	d.notePlan(c, u.run.plan)
	// A case that other commands can serve waits for those that only this one can.
	waiting := d.waiting(c)
	slices.SortStableFunc(waiting, func(a, b faultCase) int { return d.servers(a) - d.servers(b) })
	if len(waiting) == 0 {
		u.finish(t)
		return
	}
	next := waiting[0]
	target, reached := u.reach(next)
	if !reached {
		u.finish(t)
		return
	}
	d.tried[next.String()] = true
	if !t.Run(next.String(), func(t *testing.T) { u.strike(t, next, target) }) {
		t.FailNow()
	}
	notePassed(t, next)
}

func (d *schedule) notePlan(c *command, plan []step) {
	cases := casesOf(c, plan, d.faults)
	for _, choice := range d.chosen {
		pattern := regexp.MustCompile(choice.step)
		if index := slices.IndexFunc(plan, func(s step) bool { return pattern.MatchString(s.kind()) }); index >= 0 &&
			choice.command == c.name {
			cases, d.matched[choice.String()] = append(cases, faultCase{c.name, plan[index].kind(), choice.fault}), true
		}
	}
	d.cases[c] = cases
}

func (d *schedule) waiting(c *command) []faultCase {
	return slices.DeleteFunc(askedFor(d.cases[c]), func(next faultCase) bool { return d.tried[next.String()] })
}

func askedFor(cases []faultCase) []faultCase {
	wanted := regexp.MustCompile(*only)
	return slices.DeleteFunc(slices.Clone(cases), func(c faultCase) bool { return !wanted.MatchString(c.String()) })
}

func (d *schedule) servers(next faultCase) (count int) {
	for _, cases := range d.cases {
		if slices.ContainsFunc(cases, func(other faultCase) bool { return other.String() == next.String() }) {
			count++
		}
	}
	return count
}

// hasWork is also true for a command whose plan has not been seen.
func (d *schedule) hasWork(commands []*command) bool {
	return slices.ContainsFunc(commands, func(c *command) bool {
		_, seen := d.cases[c]
		return !seen || len(d.waiting(c)) > 0
	})
}

func passed(t *testing.T) map[string]bool {
	names := map[string]bool{}
	text, err := os.ReadFile(*record)
	if !errors.Is(err, fs.ErrNotExist) {
		harness.Must(t, err)
	}
	for name := range strings.Lines(string(text)) {
		names[strings.TrimSpace(name)] = true
	}
	return names
}

func notePassed(t *testing.T, c faultCase) {
	if *record == "" {
		return
	}
	file, err := os.OpenFile(*record, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	harness.Must(t, err)
	_, err = fmt.Fprintln(file, c)
	harness.Must(t, errors.Join(err, file.Close()))
}
