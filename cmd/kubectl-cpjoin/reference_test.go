package main

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/cpjoin/cpjoin/test/golden"
)

// leafCommands are those that do something, as against groups of others.
func leafCommands(cmd *cobra.Command) []*cobra.Command {
	if !cmd.HasSubCommands() {
		return []*cobra.Command{cmd}
	}
	var leaves []*cobra.Command
	for _, child := range cmd.Commands() {
		leaves = append(leaves, leafCommands(child)...)
	}
	return leaves
}

// flagLine is a flag's line of help, without its padding.
func flagLine(flag *pflag.Flag) string {
	one := pflag.NewFlagSet("", pflag.ContinueOnError)
	one.AddFlag(flag)
	return strings.Join(strings.Fields(one.FlagUsages()), " ")
}

// sharedFlags has, of each name, the flag that most commands have with the same help, if several do.
func sharedFlags(commands []*cobra.Command) *pflag.FlagSet {
	uses, commonest := map[string]int{}, map[string]*pflag.Flag{}
	for _, cmd := range commands {
		cmd.NonInheritedFlags().VisitAll(func(flag *pflag.Flag) {
			line := flagLine(flag)
			uses[line]++
			if rival := commonest[flag.Name]; uses[line] > 1 && (rival == nil || uses[line] > uses[flagLine(rival)]) {
				commonest[flag.Name] = flag
			}
		})
	}
	shared := pflag.NewFlagSet("", pflag.ContinueOnError)
	for _, flag := range commonest {
		shared.AddFlag(flag)
	}
	return shared
}

func TestGoldenReference(t *testing.T) {
	commands := leafCommands(newRootCommand(genericiooptions.NewTestIOStreamsDiscard()))
	shared := sharedFlags(commands)
	var text strings.Builder
	text.WriteString("# Command reference\n\n`make reference` generates this page from the commands' help. " +
		"Every command also takes kubectl's global flags,\nand the [shared flags](#shared-flags) that it lists.\n")
	for _, cmd := range commands {
		own, borrowed := pflag.NewFlagSet("", pflag.ContinueOnError), ""
		cmd.NonInheritedFlags().VisitAll(func(flag *pflag.Flag) {
			if common := shared.Lookup(flag.Name); common != nil && flagLine(common) == flagLine(flag) {
				borrowed += " `--" + flag.Name + "`"
			} else {
				own.AddFlag(flag)
			}
		})
		fmt.Fprintf(&text, "\n## %s\n\n```\n%s\n\n%s\n\n%s\n", strings.TrimPrefix(cmd.CommandPath(), "kubectl cpjoin "),
			cmd.UseLine(), cmp.Or(cmd.Long, cmd.Short+"."), cmd.Example)
		if own.HasAvailableFlags() {
			text.WriteString("\n" + own.FlagUsages())
		}
		if text.WriteString("```\n"); borrowed != "" {
			text.WriteString("\nShared:" + borrowed + "\n")
		}
	}
	fmt.Fprintf(&text, "\n## Shared flags\n\n```\n%s```\n", shared.FlagUsages())
	golden.Expect(t, "../../docs/reference.md", text.String())
}

func TestGoldenHelp(t *testing.T) {
	streams, _, stdout, _ := genericiooptions.NewTestIOStreams()
	run([]string{"--help"}, streams)
	golden.Expect(t, "testdata/help.txt", stdout.String())
}

func TestOnlyOptionsListsTheGlobalFlags(t *testing.T) {
	for args, want := range map[string]bool{"options": true, "--help": false, "upgrade apply --help": false} {
		streams, _, stdout, _ := genericiooptions.NewTestIOStreams()
		if code := run(strings.Fields(args), streams); code != 0 ||
			strings.Contains(stdout.String(), "--client-certificate") != want {
			t.Errorf("%s ended with %d, and printed:\n%s", args, code, stdout)
		}
	}
}

func TestDescriptionsFitANarrowTerminal(t *testing.T) {
	for _, cmd := range leafCommands(newRootCommand(genericiooptions.NewTestIOStreamsDiscard())) {
		for line := range strings.SplitSeq(cmd.Long, "\n") {
			if len(line) > 80 {
				t.Errorf("%s: %q is wider than 80 columns", cmd.CommandPath(), line)
			}
		}
	}
}

func TestEveryCommandHasAnExample(t *testing.T) {
	for _, cmd := range leafCommands(newRootCommand(genericiooptions.NewTestIOStreamsDiscard())) {
		if path := cmd.CommandPath(); !strings.HasPrefix(path, "kubectl cpjoin ") ||
			!strings.Contains(cmd.Example, path) {
			t.Errorf("%q has no example that calls it as a kubectl plugin", path)
		}
	}
}
