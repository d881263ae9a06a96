//go:build e2e && linux

package faults

import (
	"flag"
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"
)

var seed = flag.Uint64("seed", 1, "chooses the sample, and how far into a step each fault comes")

// faultCase is one fault at one kind of step.
type faultCase struct {
	command, kind string
	fault         fault
}

func (c faultCase) String() string { return c.command + ": " + c.kind + ": " + c.fault.name }

func randomFor(name string) *rand.Rand {
	digest := fnv.New64a()
	digest.Write([]byte(name))
	return rand.New(rand.NewPCG(*seed, digest.Sum64())) //nolint:gosec // it must be repeatable
}

// casesOf gives the faults to each step of a plan that changes something.
func casesOf(c *command, plan []step, faults []fault) (cases []faultCase) {
	for _, s := range plan {
		if harmless.MatchString(s.kind()) || c.leaves != nil && c.leaves.MatchString(s.kind()) {
			continue
		}
		for _, f := range faults {
			cases = append(cases, faultCase{c.name, s.kind(), f})
		}
	}
	return cases
}

// turn is a command that has printed its plan, and is frozen.
type turn struct {
	*site
	*command
	run  *run
	args []string
	pace pace

	writtenBefore int
}

func (s *site) begin(t *testing.T, c *command, p pace) turn {
	t.Helper()
	args := c.prepare(t, s)
	begun := turn{
		site: s, command: c, args: args, pace: p, writtenBefore: len(s.witness.written()), run: s.start(t, args),
	}
	begun.run.follow(func() bool { return begun.run.planned }, nil)
	if begun.run.over {
		t.Fatalf("%s gave no plan, and exit status %d", c.name, begun.run.wait(t, "the run"))
	}
	begun.run.signal(syscall.SIGSTOP)
	return begun
}

// finish lets the command run undisturbed.
func (u turn) finish(t *testing.T) {
	t.Helper()
	u.run.signal(syscall.SIGCONT)
	if u.run.wait(t, u.name+", with no fault") != 0 {
		t.FailNow()
	}
	u.pace.learn(u.run, false)
}

// reach freezes the run inside the case's step. It fails if the step ran beside an earlier one, and has ended already.
func (u turn) reach(c faultCase) (target step, reached bool) {
	r := u.run
	target = r.plan[slices.IndexFunc(r.plan, func(s step) bool { return s.kind() == c.kind })]
	if !u.pace.hasBegun(r, target) {
		r.signal(syscall.SIGCONT)
		r.follow(func() bool { return u.pace.hasBegun(r, target) }, nil)
		if r.over || r.hasEnded(target) {
			return target, false
		}
	}
	if depth := u.pace.depth(target, 0.1+0.6*randomFor(c.String()).Float64()); depth > 0 {
		r.signal(syscall.SIGCONT)
		r.follow(func() bool { return r.hasEnded(target) }, time.After(depth))
	}
	r.signal(syscall.SIGSTOP)
	// A line may have been on its way.
	r.follow(func() bool { return r.hasEnded(target) }, time.After(20*time.Millisecond))
	u.pace.learn(r, false)
	return target, true
}

// strike injects the fault, runs the command again, and looks at what is left.
func (u turn) strike(t *testing.T, c faultCase, target step) {
	if u.run.over {
		t.Fatalf("the run ended before the fault, with exit status %d", u.run.wait(t, "the first run"))
	}
	v := victim{site: u.site, run: u.run, step: target, node: u.node, args: u.args}
	if target.node() != 0 {
		v.node = target.node()
	}
	when := "in"
	if u.run.hasEnded(target) {
		when = "at the very end of"
	}
	u.run.note(time.Now(), "--- "+c.fault.name+", "+when+" "+string(target))
	c.fault.strike(t, v)
	u.run.signal(syscall.SIGCONT)
	switch status := u.run.wait(t, "the first run"); {
	case status > 1:
		t.Error("the first run hung or crashed")
	case status == 1 && u.expectUndone != nil &&
		u.Kubectl(t, "-n", "kube-system", "get", "configmap", "cpjoin-journal", "--ignore-not-found") == "":
		u.expectUndone(t, u.site)
	}

	again := u.start(t, u.args)
	if again.wait(t, "the second run") != 0 {
		t.Fatal("the second run failed")
	}
	u.pace.learn(again, true)
	u.expectSound(t, u.writtenBefore)
	u.expect(t, u.site)
}
