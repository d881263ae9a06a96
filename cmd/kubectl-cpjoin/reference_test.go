package main

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"
)

const referencePath = "../../docs/reference.md"

var writeReference = flag.Bool("write-reference", false, "write "+referencePath)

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

func TestReferenceIsCurrent(t *testing.T) {
	var text strings.Builder
	text.WriteString("# Command reference\n\n`make reference` generates this page from the commands' help. " +
		"They all take kubectl's own flags too, such as\n`--kubeconfig` and `--context`.\n")
	for _, cmd := range leafCommands(newRootCommand(genericiooptions.NewTestIOStreamsDiscard())) {
		fmt.Fprintf(&text, "\n## %s\n\n%s.\n\n```\n%s\n", cmd.CommandPath(), cmd.Short, cmd.UseLine())
		if cmd.Long != "" {
			fmt.Fprintf(&text, "\n%s\n", cmd.Long)
		}
		fmt.Fprintf(&text, "\nExamples:\n%s\n\nFlags:\n%s```\n", cmd.Example, cmd.NonInheritedFlags().FlagUsages())
	}
	if *writeReference {
		if err := os.WriteFile(referencePath, []byte(text.String()), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if saved, err := os.ReadFile(referencePath); err != nil || string(saved) != text.String() {
		t.Errorf("docs/reference.md is not what the commands' help says (%v); run `make reference`", err)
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
