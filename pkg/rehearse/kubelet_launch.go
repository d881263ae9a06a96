package rehearse

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/trial"
)

const hookSeconds = 5

// sandboxSymptom is how programs complain of what the sandbox keeps from them.
var sandboxSymptom = regexp.MustCompile(
	`(?i)not permitted|permission denied|read-only|superuser|unreachable|connect|dial |` +
		`\bbus\b|cannot find device|device .* does not exist|no such device|resol(ve|ution)`)

// kubeletLaunch is the kubelet's process, as it would be started.
type kubeletLaunch struct {
	binary      string
	args        []string
	flags       kubeadm.Flags
	environment map[string]string
	start       trial.Start
	// What the unit's other programs would have done by then.
	swapOff bool
	removed []string
}

// prepareLaunch runs the unit's other programs, if it has any, up to the moment at which the kubelet would be executed.
func (c kubeletCheck) prepareLaunch(
	ctx context.Context, start trial.Start, wrapped bool,
) (kubeletLaunch, check.Findings, error) {
	launch := kubeletLaunch{start: start, environment: start.Environment}
	launch.setCommand(mainCommand(start).Words)
	var orders sandboxOrders
	orders.add("writable", kubeletRoot)
	orders.stage(c.Files, start.Environment, start.Directory)
	orders.add("stub", "swapoff")
	if wrapped {
		orders.add("stub", cmp.Or(c.unit.Facts["running-program"], "kubelet"))
	}
	var commands []trial.Command
	for _, command := range start.Commands {
		switch {
		case len(command.Words) == 0 || isMainCommand(command) && !wrapped:
			continue
		case command.Key == "ExecStartPost": // it expects a running kubelet, so it is only looked for
			orders.run(hookSeconds, []string{
				"sh", "-c", `test -x "$(command -v "$0")" || { echo "$0: not found"; exit 127; }`, command.Words[0],
			})
		default:
			orders.run(hookSeconds, command.Words)
		}
		commands = append(commands, command)
	}
	if len(commands) == 0 {
		return launch, nil, nil
	}
	orders.add("exists", kubeletRoot+cpuCheckpoint, kubeletRoot+memoryCheckpoint)
	report, err := orders.carryOut(ctx, c.Host, "foreign")
	if err != nil {
		return launch, nil, err
	}
	launch.removed = report.absent
	findings := c.judgeCommands(&launch, commands, report)
	return launch, findings, nil
}

func (c kubeletCheck) judgeCommands(
	launch *kubeletLaunch, commands []trial.Command, report sandboxReport,
) (findings check.Findings) {
	var kubelet *sandboxCall
	for _, call := range report.calls {
		if path.Base(call.words[0]) == "swapoff" {
			launch.swapOff = true
		} else {
			kubelet = &call
		}
	}
	for i, run := range report.runs {
		command := commands[i]
		name := fmt.Sprintf("%s=%s, in %s,", command.Key, command.Words[0], command.File)
		wrapper, running := isMainCommand(command), splitAtNUL(c.unit.Facts["running-command"])
		unrunnable := run.status == statusNotFound || run.status == statusNotExecutable
		hindered := !unrunnable &&
			(run.triedNetwork || run.status == statusTimedOut || sandboxSymptom.MatchString(run.output))
		switch {
		case wrapper && kubelet != nil && !hindered:
			launch.setCommand(kubelet.words)
			launch.environment = kubelet.environment
		case !wrapper && (run.status == 0 || command.MayFail):
		case hindered && (!wrapper || len(running) > 0):
			problem := name + " needs more than a rehearsal allows it, so it was not shown to work"
			if wrapper {
				launch.setCommand(append([]string{c.unit.Facts["running-program"]}, running[1:]...))
				problem += "; the kubelet was tried with the flags that it has now"
			}
			findings = append(findings,
				check.KubeletStart.Warn(c.Node.Name, problem, "make sure that it still does")...)
		case run.status == 0:
			findings = append(findings,
				c.wouldNotStart(name+" ends without having started a kubelet", "put that program right")...)
		default:
			findings = append(findings, c.wouldNotStart(
				fmt.Sprintf("%s ends with status %d: %s", name, run.status, trial.Complaint(run.output, nil)),
				"put that program right, or "+unitCure)...)
		}
	}
	return findings
}

func (l *kubeletLaunch) setCommand(words []string) {
	l.binary, l.args = words[0], words[1:]
	l.flags = parseKubeletFlags(l.args)
}

// parseKubeletFlags parses a kubelet's arguments. It spells names with dashes, since the kubelet takes underscores too.
func parseKubeletFlags(args []string) kubeadm.Flags {
	_, flags := kubeadm.ParseFlags(args)
	for i := range flags {
		flags[i].Name = strings.ReplaceAll(flags[i].Name, "_", "-")
	}
	return flags
}
