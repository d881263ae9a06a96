package sim

import (
	"bytes"
	"cmp"
	"errors"
	"path"
	"strconv"
	"strings"
	"time"

	simetcd "github.com/cpjoin/cpjoin/test/sim/etcd"
)

// The statuses with which guard.sh and under.sh say that a guard has gone.
const statusGone, statusGoneBefore = 3, 113

func init() { scripts["guard"] = runGuard }

func isUnderGuard(text string) bool { return strings.Contains(text, `export WHILE="$guard/state"`) }

// enterGuard is under.sh, and kubelet_before.sh if that follows it.
func enterGuard(p *process) error {
	g := p.lockGuard(p.args[0])
	if g == nil {
		return p.guardIsGone(p.args[0], statusGoneBefore)
	}
	g.beats++
	if g.before == nil && strings.Contains(p.text, "kubelet-before") {
		g.before = &watchedKubelet{kubelet: p.kubelet}
	}
	p.args = p.args[1:]
	return nil
}

func runGuard(p *process) error { return p.callGuard(p.args[0], p.args[1], p.args[2:]) }

// callGuard has the verbs that need no guard to exist.
func (p *process) callGuard(verb, name string, args []string) error {
	if verb == "list" {
		p.listGuards()
		return nil
	}
	if verb == "await-job" {
		p.within(20*time.Second, func() bool {
			g := p.guards[name]
			return g == nil || !g.aborted && g.jobState != jobRunning && g.jobState != jobFailed
		})
	}
	g := p.lockGuard(name)
	switch {
	case verb == "begin":
		if g == nil {
			g = p.createGuard(name)
		}
		for _, protected := range args[1:] {
			g.protect(path.Clean(protected))
		}
		if seconds := must(strconv.Atoi(args[0])); seconds > 0 {
			g.arm(seconds)
		}
		return nil
	case verb == "restore":
		if g != nil {
			g.restore(p)
		}
		p.remove(reportOf(name))
	case verb == "confirm" && g != nil:
		g.discard(p)
	case verb == "confirm" && !p.exists(reportOf(name)):
	case g == nil:
		return p.guardIsGone(name, statusGone)
	default:
		return g.call(p, verb, args)
	}
	p.rmdir(homeDir+"/guards", homeDir+"/reports", homeDir)
	return nil
}

func (p *process) listGuards() {
	for _, report := range p.below(homeDir + "/reports") {
		p.printf("%s fired\n", path.Base(report))
	}
	for _, name := range sortedKeys(p.guards) {
		p.printf("%s %s\n", name, p.guards[name].state)
	}
}

func (g *guard) call(p *process, verb string, args []string) error {
	switch verb {
	case "beat", "delete":
		g.beats++
		for _, name := range args {
			p.remove(name)
		}
	case "original":
		for _, b := range g.backups {
			if b.path == args[0] && b.content != nil {
				p.stdout.Write(b.content.data)
				return nil
			}
		}
		return errors.New("no backup")
	case "restart-kubelet":
		g.restartKubelet(args[0])
	case "kubelet-started":
		if g.watched != nil && !g.kubeletDied() {
			p.printf("%s\n", clock(g.watched.since))
		}
	case "start-job":
		g.startJob(p.stdin, time.Duration(must(strconv.Atoi(args[0])))*time.Second, args[1] == "hold")
	case "await-job":
		state := cmp.Or(g.jobState, "none")
		if g.aborted {
			state = jobFailed
		}
		p.printf("%s\n%s", state, g.jobLog)
	case "abort":
		g.aborted = true
		g.arm(g.timeout)
	case "hold":
		g.hold()
	default:
		return p.unmodelled("the guard's verb " + verb)
	}
	return nil
}

// clock is `date +%s.%N`.
func clock(moment time.Time) string {
	return strconv.FormatFloat(float64(moment.UnixMicro())/1e6, 'f', 6, 64)
}

func (g *guard) restartKubelet(token string) {
	if g.token == token {
		return
	}
	g.token, g.watched, g.restartsKubelet = token, nil, true
	g.node.spawn(invocation{name: "restart-kubelet-now"}, simetcd.ByRun, func(p *process) error {
		if p.lockGuard(g.name) == g {
			before := p.kubelet
			p.restartKubelet()
			p.checkKubeletMove(before)
			g.noteKubelet(time.Now())
		}
		return nil
	})
}

// startJob takes the script for the window, which is the only job there is.
func (g *guard) startJob(stdin []byte, limit time.Duration, judges bool) {
	if g.window != nil {
		return
	}
	_, input, _ := bytes.Cut(stdin, []byte("\n"))
	g.window = &window{guard: g, input: parseInput(input)}
	g.restartsKubelet, g.token, g.watched, g.jobState = false, "", nil, jobRunning
	g.job = g.node.spawn(invocation{name: "the window of " + g.name}, simetcd.ByRun, func(p *process) error {
		began := time.Now()
		if err := g.window.apply(p); err != nil {
			g.jobState, g.jobLog = jobFailed, err.Error()
			return err
		}
		g.noteKubelet(began)
		g.jobState, g.jobLog = jobDone, p.stdout.String()
		if judges {
			g.hold()
		}
		return nil
	})
	g.node.cluster.after(limit, func() {
		if g.job.runs() {
			g.job.kill()
			g.jobState = jobFailed
		}
	})
}
