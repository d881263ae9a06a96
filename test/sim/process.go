package sim

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	simetcd "github.com/cpjoin/cpjoin/test/sim/etcd"
)

// process is a script that runs on a node. Its body is written like the script: in order, and with sleeps.
type process struct {
	*Node
	invocation
	stdout bytes.Buffer
	// cause says who answers for what it does to etcd.
	cause simetcd.Cause
	// try is the mark by which a later exec ends it, and run is whose it is. A systemd unit has neither.
	try string
	run *Run

	killed, ended chan struct{}
	dead          bool
	// working is set while it spends its latency, which a real one would on a processor or a disk.
	working bool
	// err is set once it has ended.
	err error
}

// invocation is a script as it reaches the node.
type invocation struct {
	name, text string
	args       []string
	stdin      []byte
}

// exitError is a script's failure. Any other error stands for status 1.
type exitError struct {
	status    int
	complaint string
}

func (e exitError) Error() string { return e.complaint }

func statusOf(err error) int {
	if exit, known := errors.AsType[exitError](err); known {
		return exit.status
	}
	if err != nil {
		return 1
	}
	return 0
}

var errKilled = exitError{137, "Killed"}

func (n *Node) spawn(call invocation, cause simetcd.Cause, body func(*process) error) *process {
	p := &process{
		Node: n, invocation: call, cause: cause, killed: make(chan struct{}),
		ended: make(chan struct{}), err: errKilled,
	}
	n.processes[p] = true
	time.AfterFunc(n.cluster.spread(time.Millisecond), func() {
		n.cluster.mutex.Lock()
		defer p.end()
		p.resume()
		p.err = body(p)
	})
	return p
}

// resume unwinds a process that was killed while it did not run.
func (p *process) resume() {
	if p.dead || p.cluster.stopped {
		panic(errKilled)
	}
	p.cluster.actor, p.cluster.caller = p.cause, p.run
}

func (p *process) end() {
	if reason := recover(); reason != nil && reason != any(errKilled) {
		panic(reason)
	}
	p.dead = true
	delete(p.processes, p)
	p.cluster.unlock()
	close(p.ended)
}

func (p *process) runs() bool { return p != nil && !p.dead }

func (p *process) kill() {
	if p.runs() {
		p.dead = true
		close(p.killed)
	}
}

func (n *Node) killProcesses(chosen func(*process) bool) {
	for p := range n.processes {
		if chosen(p) {
			p.kill()
		}
	}
}

// sleep lets everything else run.
func (p *process) sleep(wait time.Duration) {
	timer := time.NewTimer(p.cluster.spread(wait))
	defer timer.Stop()
	p.cluster.unlock()
	select {
	case <-timer.C:
	case <-p.killed:
	}
	p.cluster.mutex.Lock()
	p.resume()
}

// within polls, and reports whether the condition came to hold in time.
func (p *process) within(limit time.Duration, holds func() bool) bool {
	for deadline := time.Now().Add(limit); !holds(); p.sleep(500 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

func (p *process) printf(format string, args ...any) { fmt.Fprintf(&p.stdout, format, args...) }

// unmodelled fails the test: a model that guessed would hide what the product really does.
func (p *process) unmodelled(what string) error {
	p.cluster.violate(Unmodelled, "%s on %s: %s", p.name, p.Name, what)
	return errors.New("the simulator has no model of " + what)
}

// scripts holds the model of each script, by the name that the product gives it. Each file adds its own.
var scripts = map[string]func(*process) error{}

// runScript also unwraps a script that runs as a job or under a guard.
func runScript(p *process) error {
	if isJobCall(p.text) {
		return runJobCall(p)
	}
	if isUnderGuard(p.text) {
		if err := enterGuard(p); err != nil {
			return err
		}
	}
	name := p.name
	if p.text == `"$@"` && name != "list-images" {
		name = "command"
	}
	model := scripts[name]
	if model == nil {
		return p.unmodelled("the script " + p.name)
	}
	return model(p)
}
