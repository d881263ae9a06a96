package main

import (
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

const hiddenValue = "(hidden)"

// plainProgram matches a hook that is only a program's name. One with arguments may hold a token.
var plainProgram = regexp.MustCompile(`^[\w./\\:~-]+$`)

// wholeCommand is a command with its arguments and flags, as others may see it in the lock,
// the journal and the history.
// Of kubectl's own flags it keeps only --namespace: the rest say who asks, and some are credentials.
func wholeCommand(cmd *cobra.Command, args []string) string {
	words := []string{cmd.CommandPath()}
	for _, arg := range args {
		words = append(words, kubeadm.ShellWord(arg))
	}
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if cmd.InheritedFlags().Lookup(flag.Name) != nil && flag.Name != "namespace" {
			return
		}
		for _, value := range valuesOf(flag) {
			switch shown := kubeadm.ShellWord(withoutSecret(flag.Name, value)); {
			case flag.NoOptDefVal == "":
				words = append(words, "--"+flag.Name, shown)
			case value == flag.NoOptDefVal:
				words = append(words, "--"+flag.Name)
			default:
				words = append(words, "--"+flag.Name+"="+shown)
			}
		}
	})
	return strings.Join(words, " ")
}

// clusterFlags are those of the given flags that choose the cluster and the user, each after a space.
func clusterFlags(flags *pflag.FlagSet) (words string) {
	for _, name := range []string{"kubeconfig", "context", "cluster", "server", "user", "as"} {
		if flags.Changed(name) {
			words += " --" + name + " " + kubeadm.ShellWord(flags.Lookup(name).Value.String())
		}
	}
	return words
}

// valuesOf returns a value for each time that the flag must be given.
func valuesOf(flag *pflag.Flag) []string {
	list, isList := flag.Value.(pflag.SliceValue)
	switch {
	case !isList:
		return []string{flag.Value.String()}
	case flag.Value.Type() == "stringArray":
		return list.GetSlice()
	}
	return []string{strings.Join(list.GetSlice(), ",")}
}

func withoutSecret(flag, value string) string {
	switch {
	case slices.Contains([]string{"before-node", "after-node"}, flag) && !plainProgram.MatchString(value):
		return hiddenValue
	case flag != "mirror":
		return value
	}
	mirror, err := url.Parse(value)
	if err != nil {
		return hiddenValue
	}
	shown := mirror.Host + mirror.EscapedPath()
	if mirror.User != nil {
		shown = hiddenValue + "@" + shown
	}
	if mirror.RawQuery != "" {
		shown += "?" + hiddenValue
	}
	return mirror.Scheme + "://" + shown
}
