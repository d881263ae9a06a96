package sim

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"time"

	simetcd "github.com/cpjoin/cpjoin/test/sim/etcd"
)

// The states of a guard, and of its job.
const (
	armed, held                    = "armed", "held"
	jobRunning, jobDone, jobFailed = "running", "done", "failed"
)

// guard is the state that pkg/guard/guard.sh keeps on a node.
type guard struct {
	node        *Node
	name, state string
	timeout     int
	beats       int
	backups     []backup
	parents     []string
	// restartsKubelet is for a restore. token keeps a retry from restarting it twice.
	restartsKubelet bool
	token           string
	// before is the kubelet that ran as its files were written.
	before *watchedKubelet
	// watched is the restarted kubelet, whose death fires the timer.
	watched *watchedKubelet
	aborted bool

	window           *window
	jobState, jobLog string
	// holder has the guard's lock. Only a restore keeps it over a sleep.
	timer, job, holder *process
}

// backup has no content if the file did not exist.
type backup struct {
	path    string
	content *file
}

type watchedKubelet struct {
	kubelet *kubelet
	boot    int
	since   time.Time
}

func (g *guard) dir() string      { return homeDir + "/guards/" + g.name }
func reportOf(name string) string { return homeDir + "/reports/" + name }

// lockGuard returns nil if the guard is gone.
func (p *process) lockGuard(name string) *guard {
	p.within(time.Hour, func() bool { return p.guards[name] == nil || !p.guards[name].holder.runs() })
	return p.guards[name]
}

func (p *process) guardIsGone(name string, status int) error {
	return exitError{status, cmp.Or(string(p.read(reportOf(name))), "guard "+name+" no longer exists")}
}

func (n *Node) createGuard(name string) *guard {
	g := &guard{node: n, name: name, state: held}
	n.remove(g.dir())
	n.remove(reportOf(name))
	n.write(g.dir()+"/state", nil, 0o600)
	n.guards[name] = g
	return g
}

// protect keeps the first backup of a path, and passes over a directory that exists.
func (g *guard) protect(name string) {
	content := g.node.files[name]
	if content != nil && content.dir || slices.ContainsFunc(g.backups, func(b backup) bool { return b.path == name }) {
		return
	}
	for parent := path.Dir(name); !g.node.exists(parent); parent = path.Dir(parent) {
		g.parents = append(g.parents, parent)
	}
	g.backups = append(g.backups, backup{name, content})
}

func (g *guard) arm(seconds int) {
	g.timeout, g.state = seconds, armed
	g.beats++
	g.startTimer()
}

func (g *guard) hold() {
	g.state, g.watched = held, nil
	g.timer.kill()
}

func (g *guard) discard(p *process) {
	if g.timer != p {
		g.timer.kill()
	}
	delete(g.node.guards, g.name)
	g.node.remove(g.dir())
}

func (g *guard) noteKubelet(since time.Time) {
	g.watched = &watchedKubelet{g.node.kubelet, g.node.boots, since}
}

func (g *guard) kubeletDied() bool {
	return g.watched != nil && g.watched.boot == g.node.boots &&
		(g.watched.kubelet == nil || g.watched.kubelet != g.node.kubelet)
}

func (g *guard) restore(p *process) {
	g.holder = p
	if g.window != nil {
		g.job.kill()
		g.window.undo(p)
	}
	for _, b := range g.backups {
		if b.content == nil {
			p.remove(b.path)
		} else if p.files[b.path] != b.content {
			p.put(b.path, b.content)
		}
	}
	slices.Sort(g.parents)
	for _, parent := range slices.Backward(g.parents) {
		p.rmdir(parent)
	}
	if g.restartsKubelet || g.before != nil && g.before.kubelet != p.kubelet {
		p.queueKubeletRestart()
	}
	if g.window != nil {
		g.window.undone(p)
	}
	g.discard(p)
}

func (g *guard) startTimer() {
	if !g.timer.runs() {
		g.timer = g.node.spawn(invocation{name: "the timer of " + g.name}, simetcd.ByTimer, g.runTimer)
	}
}

// runTimer counts seconds, and so starts afresh after a reboot.
func (g *guard) runTimer(p *process) error {
	for quiet, seen := 0, -1; ; {
		p.sleep(time.Second)
		if p.lockGuard(g.name) != g || g.state != armed {
			return nil
		}
		quiet++
		if g.beats != seen || g.jobState == jobRunning && g.job.runs() {
			quiet, seen = 0, g.beats
		}
		reason, cause := g.reasonToFire(quiet)
		if reason == "" {
			continue
		}
		p.logf("guard %s fires, because %s", g.name, reason)
		p.cause, p.cluster.actor = cause, cause
		p.write(reportOf(g.name), []byte("the node rolled back, because "+reason), 0o644)
		g.restore(p)
		return nil
	}
}

// reasonToFire also says who answers for the restore. A window that has failed goes back by design, member and all.
func (g *guard) reasonToFire(quiet int) (string, simetcd.Cause) {
	switch {
	case g.kubeletDied():
		return "the kubelet exited after its restart", simetcd.ByTimer
	case quiet >= g.timeout:
		return fmt.Sprintf("it heard nothing from the workstation for %d s", quiet), simetcd.ByTimer
	case g.aborted:
		return "the workstation told it to", simetcd.ByRun
	case g.jobState == jobFailed:
		return cmp.Or(g.jobLog, "its job failed"), simetcd.ByFault
	case g.jobState == jobRunning && !g.job.runs():
		return "its job was cut short, as by a reboot or a power cut", simetcd.ByFault
	}
	return "", simetcd.ByTimer
}
