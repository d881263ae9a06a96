package check

import (
	"strings"
	"testing"

	"github.com/cpjoin/cpjoin/test/golden"
)

const indexPath = "../../docs/checks.md"

const indexPreamble = `# Checks

Before it changes anything, a command runs its checks. Each finding names its check, the problem and the fix. A
*blocking* finding stops the command, and a *warning* does not. Some checks block one command and only warn in another.

'--ignore-checks=NAME' lets a command continue past a check marked *ignorable* below, and '--ignore-checks=NAME:NODE'
does so for one node. The finding is still reported. No other check can be ignored. Ignorable does not mean harmless:
'etcd-two-members' costs quorum during a restart, and 'member-behind' loses writes.

'make reference' generates this page. [How it works](how-it-works.md) explains helper pods.
`

// listItem wraps text as an item of a Markdown list, at 120 columns.
func listItem(text string) string {
	item, line := "", "-"
	for _, word := range strings.Fields(text) {
		if len(line)+1+len(word) > 120 {
			item, line = item+line+"\n", " "
		}
		line += " " + word
	}
	return item + line + "\n"
}

func TestGoldenIndex(t *testing.T) {
	var text strings.Builder
	text.WriteString(strings.ReplaceAll(indexPreamble, "'", "`"))
	for i, check := range descriptions {
		if i == 0 || check.topic != descriptions[i-1].topic {
			text.WriteString("\n## " + string(check.topic) + "\n\n")
		}
		label := "`" + string(check.name) + "`"
		if waivable[check.name] {
			label += " (ignorable)"
		}
		text.WriteString(listItem(label + ": " + check.meaning))
	}
	golden.Expect(t, indexPath, text.String())
}

func TestEveryCheckIsDescribedOnce(t *testing.T) {
	seen := map[Name]bool{}
	for _, check := range descriptions {
		if seen[check.name] || !strings.HasSuffix(check.meaning, ".") {
			t.Errorf("%s needs one definition, with a sentence for its meaning", check.name)
		}
		seen[check.name] = true
	}
}
