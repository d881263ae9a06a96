package main

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/cpjoin/cpjoin/pkg/drain"
	"github.com/cpjoin/cpjoin/pkg/hook"
	"github.com/cpjoin/cpjoin/pkg/screen"
)

var countOrPercentage = regexp.MustCompile(`^([1-9]\d{0,5}|([1-9]\d?|100)%)$`)

// rolloutFlags are shared by the commands that take nodes out of service in turn.
type rolloutFlags struct {
	maxUnavailable string
	drain          drain.Options
	noDrain        bool
	hooks          hook.Commands
	script         hook.Script
}

// addTo adds the flags that suit any work on nodes in turn.
func (f *rolloutFlags) addTo(flags *pflag.FlagSet) {
	flags.StringVar(&f.maxUnavailable, "max-unavailable", "1",
		"How many workers may be out at once: a number or a percentage")
	flags.StringVar(&f.hooks.BeforeNode, "before-node", "",
		"Shell command to run here before each node, with CPJOIN_NODE and KUBECONFIG set; a failure stops the run")
	flags.StringVar(&f.hooks.AfterNode, "after-node", "",
		"Shell command to run here after each node, before it is uncordoned; a failure stops the run")
}

// addDrainFlags adds those of a command that drains. risk says what becomes of the pods of a node that is not drained.
func (f *rolloutFlags) addDrainFlags(flags *pflag.FlagSet, risk string) {
	flags.DurationVar(&f.drain.Timeout, "drain-timeout", 10*time.Minute,
		"How long one node's drain may take; 0 sets no limit")
	flags.BoolVar(&f.drain.DeleteEmptyDirData, "delete-emptydir-data", false,
		"Evict pods that have an emptyDir, whose data is lost")
	flags.BoolVar(&f.drain.Force, "force-drain", false, "Evict pods that no controller would replace")
	flags.BoolVar(&f.noDrain, "no-drain", false, "Do not drain, although "+risk)
	flags.StringVar(&f.script.Name, "run", "",
		"Script on this workstation to run as root on each drained node first; a failure stops the run")
	flags.DurationVar(&f.script.Timeout, "run-timeout", 30*time.Minute, "How long that script may take on one node")
}

func (f *rolloutFlags) validate(flags *pflag.FlagSet) error {
	switch {
	case f.noDrain && (f.drain.Force || f.drain.DeleteEmptyDirData):
		return errors.New("--no-drain contradicts --force-drain and --delete-emptydir-data; pass only one")
	case f.drain.Timeout < 0:
		return errors.New("--drain-timeout must be a duration such as 10m, or 0 for no limit")
	case flags.Changed("run-timeout") && f.script.Timeout <= 0:
		return errors.New("--run-timeout must be a positive duration, such as 30m")
	case flags.Changed("max-unavailable") && !countOrPercentage.MatchString(f.maxUnavailable):
		return fmt.Errorf("--max-unavailable must be a number from 1, or a percentage from 1%% to 100%%, not %q",
			f.maxUnavailable)
	}
	return refuseEmpty(flags, "before-node", "after-node", "run")
}

// refuseEmpty keeps an unset shell variable from dropping a health gate or a file, or from fetching from the internet.
func refuseEmpty(flags *pflag.FlagSet, names ...string) error {
	for _, name := range names {
		if flags.Changed(name) && strings.TrimSpace(flags.Lookup(name).Value.String()) == "" {
			return fmt.Errorf("--%s is empty; give it a value, or leave it out", name)
		}
	}
	return nil
}

func (f *rolloutFlags) slots() intstr.IntOrString { return intstr.Parse(cmp.Or(f.maxUnavailable, "1")) }

// readScript returns the script of --run, or nil. Its log goes between the lines of progress.
func (f *rolloutFlags) readScript(run *changeFlags) (*hook.Script, error) {
	if f.script.Name == "" {
		return nil, nil //nolint:nilnil // no script is no error
	}
	file, err := readConfigFile(f.script.Name)
	if err == nil {
		f.script.Text, err = hook.ScriptText(file.content)
	}
	if err != nil {
		return nil, fmt.Errorf("--run %s: %w", f.script.Name, err)
	}
	f.script.Log = func(line string) { run.progress.Log(line) }
	return &f.script, nil
}

// commands returns the workstation's hooks.
func (f *rolloutFlags) commands(env *environment, run *changeFlags) hook.Commands {
	hooks := f.hooks
	hooks.Output, hooks.Environment = env.streams.ErrOut, env.hookEnvironment
	if screen.Of(env.streams.ErrOut).Live {
		hooks.Log = func(line string) { run.progress.Log(line) }
	}
	return hooks
}
