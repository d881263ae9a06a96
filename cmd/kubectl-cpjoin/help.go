package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cpjoin/cpjoin/pkg/screen"
)

// Commands are listed in the order in which they are added, which is that of their use.
func init() { cobra.EnableCommandSorting = false }

func addGroup(root *cobra.Command, task string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: task, Title: task})
	for _, cmd := range commands {
		cmd.GroupID = task
	}
	root.AddCommand(commands...)
}

func newOptionsCommand() *cobra.Command {
	return &cobra.Command{
		Use: "options", Short: "List kubectl's global flags, which every command takes", Args: cobra.NoArgs,
		Example: "  kubectl cpjoin options",
		Run: func(cmd *cobra.Command, _ []string) {
			out := cmd.OutOrStdout()
			fmt.Fprint(out, cmd.InheritedFlags().FlagUsagesWrapped(screen.Of(out).Width))
		},
	}
}

// printUsage is cobra's usage, with the global flags left to `options`.
func printUsage(cmd *cobra.Command) error {
	out := cmd.OutOrStderr()
	var text strings.Builder
	if cmd.HasSubCommands() {
		fmt.Fprintf(&text, "Usage:\n  %s COMMAND\n", cmd.CommandPath())
	} else {
		fmt.Fprintf(&text, "Usage:\n  %s\n", cmd.UseLine())
	}
	others := &cobra.Group{Title: "Commands"}
	if len(cmd.Groups()) > 0 {
		others.Title = "Other"
	}
	for _, group := range append(cmd.Groups(), others) {
		title := "\n" + group.Title + ":\n"
		for _, child := range cmd.Commands() {
			if child.GroupID == group.ID && child.IsAvailableCommand() {
				fmt.Fprintf(&text, "%s  %-*s  %s\n", title, child.NamePadding(), child.Name(), child.Short)
				title = ""
			}
		}
	}
	fmt.Fprintf(&text, "\nExamples:\n%s\n", cmp.Or(cmd.Example, "  "+cmd.CommandPath()))
	if !cmd.HasSubCommands() {
		fmt.Fprintf(&text, "\nFlags:\n%s", cmd.LocalNonPersistentFlags().FlagUsagesWrapped(screen.Of(out).Width))
	}
	text.WriteString("\n`kubectl cpjoin options` lists the global flags, such as --kubeconfig.\n")
	_, err := fmt.Fprint(out, text.String())
	return err
}
