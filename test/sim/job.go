package sim

import (
	"strconv"
	"strings"
	"time"

	simetcd "github.com/cpjoin/cpjoin/test/sim/etcd"
)

// job is a script that runs detached, as pkg/host/scripts/job.sh keeps it.
type job struct {
	token    string
	process  *process
	finished bool
	timedOut bool
}

const jobPatience = 5 * time.Second

func isJobCall(text string) bool { return strings.Contains(text, "cpjoin-job-$name-$token") }

func runJobCall(p *process) error {
	verb, name, token := p.args[0], p.args[1], p.args[2]
	dir, found := homeDir+"/jobs/"+name, p.jobs[name]
	ours := found != nil && found.token == token
	switch {
	case verb == "forget":
		if ours {
			delete(p.jobs, name)
			p.remove(dir)
		}
		p.rmdir(homeDir+"/jobs", homeDir)
	case verb == "output":
		if ours {
			p.stdout.Write(found.process.stdout.Bytes()[must(strconv.Atoi(p.args[3])):])
		}
	case verb != "start" && verb != "follow":
		return p.unmodelled("the job verb " + verb)
	case ours:
		found.follow(p)
	case verb == "follow":
		p.printf("absent\n")
	case found != nil && found.process.runs():
		p.within(jobPatience, func() bool { return !found.process.runs() })
		p.printf("busy\n")
	default:
		p.mkdir(dir, 0o700)
		p.jobs[name] = startJob(p, token)
		p.jobs[name].follow(p)
	}
	return nil
}

func startJob(p *process, token string) *job {
	seconds, size := must(strconv.ParseFloat(p.args[3], 64)), must(strconv.Atoi(p.args[4]))
	j := &job{token: token}
	call := invocation{name: p.args[6], text: string(p.stdin[:size]), args: p.args[7:], stdin: p.stdin[size:]}
	j.process = p.spawn(call, simetcd.ByRun, func(p *process) error {
		err := runScript(p)
		j.finished = true
		return err
	})
	p.cluster.after(time.Duration(seconds*float64(time.Second)), func() {
		j.timedOut = j.process.runs()
		j.process.kill()
	})
	return j
}

func (j *job) follow(p *process) {
	switch ended := p.within(jobPatience, func() bool { return !j.process.runs() }); {
	case !ended:
		p.printf("running\n")
	case j.timedOut:
		p.printf("timeout 0 %d\n%s", j.process.stdout.Len(), &j.process.stdout)
	case !j.finished:
		p.printf("lost\n")
	default:
		p.printf("exit %d %d\n%s", statusOf(j.process.err), j.process.stdout.Len(), &j.process.stdout)
		if j.process.err != nil {
			p.printf("%v", j.process.err)
		}
	}
}
