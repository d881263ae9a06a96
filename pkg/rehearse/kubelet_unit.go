package rehearse

import (
	"context"
	_ "embed"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/trial"
)

//go:embed kubelet_process.sh
var kubeletProcessScript string

const unitCure = "correct the unit (`systemctl cat kubelet`), and run `systemctl daemon-reload`"

func mainCommand(start trial.Start) trial.Command {
	if i := slices.IndexFunc(start.Commands, isMainCommand); i >= 0 {
		return start.Commands[i]
	}
	return trial.Command{}
}

func isMainCommand(command trial.Command) bool { return command.Key == "ExecStart" }

func isWrapper(command trial.Command) bool { return path.Base(command.Words[0]) != "kubelet" }

// judgeLoading finds what makes systemd refuse the job.
func (c kubeletCheck) judgeLoading() (findings check.Findings) {
	switch state := c.unit.Property("LoadState"); state {
	case "loaded":
	case "masked":
		return c.wouldNotStart("its unit is masked", "run `systemctl unmask kubelet`")
	default:
		return c.wouldNotStart("systemd cannot load its unit ("+state+")", unitCure)
	}
	for line := range strings.Lines(c.unit.Facts["dependencies"]) {
		fields := strings.Fields(line)
		var problem string
		switch has := func(property string) bool { return slices.Contains(fields, property) }; {
		case has("LoadState=masked"):
			problem = "is masked"
		case !has("LoadState=loaded"):
			problem = "systemd cannot find or load"
		case has("ActiveState=failed"):
			problem = "has failed"
		case fields[0] == "Requisite" && !has("ActiveState=active"):
			problem = "is not active"
		case has("ActiveState=inactive") && has("Program=missing"):
			problem = "would be started too, and whose binary is missing"
		case has("ActiveState=inactive") && has("ConditionTimestampMonotonic=0"):
			problem = "would be started too, and has never been"
		default:
			continue
		}
		findings = append(findings,
			c.wouldNotStart(fmt.Sprintf("its unit has %s=%s, which %s", fields[0], fields[1], problem),
				"run `systemctl daemon-reload` and start that unit, "+
					"or take it out of the kubelet's (`systemctl cat kubelet`)")...)
	}
	return findings
}

func (c kubeletCheck) judgeStart(start trial.Start) (findings check.Findings) {
	starts := slices.DeleteFunc(slices.Clone(start.Commands), func(command trial.Command) bool {
		return !isMainCommand(command)
	})
	switch {
	case len(starts) == 0 || len(starts[0].Words) == 0:
		return c.wouldNotStart("its unit on disk is missing or masked, or has no ExecStart", unitCure)
	case len(starts) > 1:
		return c.wouldNotStart(starts[1].File+" gives its unit a second ExecStart",
			"put an empty ExecStart= before it, and run `systemctl daemon-reload`")
	}
	for _, file := range start.MissingFiles {
		findings = append(findings,
			c.wouldNotStart("its unit's EnvironmentFile "+file+" is missing", "put the file back, or "+unitCure)...)
	}
	return findings
}

// checkProcess has systemd try the settings that it applies to the kubelet's process. A stock unit has none.
func (c kubeletCheck) checkProcess(
	ctx context.Context, launch kubeletLaunch, _ kubeletSettings,
) (findings check.Findings, err error) {
	if len(launch.start.Process) == 0 {
		return nil, nil
	}
	failed, err := c.Host.Run(ctx, host.Script{
		Name: "try-unit-settings", Text: kubeletProcessScript, Args: launch.start.Process,
	})
	for setting := range strings.Lines(string(failed)) {
		findings = append(findings, c.wouldNotStart("systemd could not apply its unit's "+strings.TrimSpace(setting),
			"put back the directory, file or user that it names, or "+unitCure)...)
	}
	return findings, err
}

// judgeConditions reads systemd-analyze's complaint. Before version 243, it cannot judge them.
func (c kubeletCheck) judgeConditions(complaint string) check.Findings {
	failed := slices.DeleteFunc(strings.Split(complaint, "\n"), func(line string) bool {
		return !strings.Contains(line, "=") || !strings.Contains(line, " failed")
	})
	switch {
	case complaint == "":
		return nil
	case len(failed) == 0:
		return check.KubeletStart.Warn(c.Node.Name,
			"the conditions of the kubelet's unit were not tried: "+trial.Complaint(complaint, nil),
			"make sure that they are met (`systemctl cat kubelet`)")
	}
	return c.wouldNotStart(
		"its unit's conditions are not met: "+strings.ReplaceAll(strings.Join(failed, " "), "test.service: ", ""),
		"meet them, or "+unitCure)
}
