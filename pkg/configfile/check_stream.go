package configfile

import (
	"regexp"
	"strings"
)

func (m *migration) checkRepeatedKinds(configs []*value) {
	counts := map[string]int{}
	for _, config := range configs {
		kind := config.Find("kind")
		counts[kind.Value.Text]++
		if counts[kind.Value.Text] == 2 {
			m.warn(kind.Line(), "a second %s; kubeadm accepts one of each kind in a file", kind.Value.Text)
		}
	}
}

// checkSeparators warns of valid YAML that kubeadm refuses: it cuts a file at each "---" and wants
// a kind in every piece but an empty first or last one.
func (m *migration) checkSeparators() {
	number, pieceLines, pieceHasContent := 0, 0, false
	for _, row := range m.span.Rows {
		number++
		line := row.Text
		if !strings.HasPrefix(line, "---") {
			content := strings.TrimSpace(line)
			pieceLines++
			pieceHasContent = pieceHasContent || content != "" && content[0] != '#' && line[0] != '%'
			continue
		}
		if number > 1 && !pieceHasContent {
			m.warn(number, "kubeadm refuses a --- with no document above it; remove this line before use")
		}
		pieceLines, pieceHasContent = 0, false
	}
	if pieceLines > 0 && !pieceHasContent {
		m.warn(number-pieceLines, "kubeadm refuses a --- with no document below it; remove this line before use")
	}
}

// commentedArgument matches a name with a hyphen, which no field has, or any name after a switch such as #SSO#.
var commentedArgument = regexp.MustCompile(
	`^\s*#+(?:\w+#\s*([a-z][a-z0-9-]*)|\s*([a-z][a-z0-9]*-[a-z0-9-]+)): +(?:"[^"]*"|'[^']*'|\S+)\s*(?:#.*)?$`)

// checkCommentedArguments warns of the arguments in a converted document's comments, which a script may turn on.
func (m *migration) checkCommentedArguments(config *value) {
	for line := config.Line() + 1; line <= len(m.span.Rows); line++ {
		text := m.view.Row(line).Text
		if strings.HasPrefix(text, "---") {
			return
		}
		if !strings.Contains(text, "#") || !strings.Contains(text, ":") {
			continue
		}
		if match := commentedArgument.FindStringSubmatch(text); match != nil {
			m.warn(line, "the commented-out argument %[1]s is still in the old form; before it is turned on, "+
				"write it as `- {name: %[1]s, value: VALUE}`", match[1]+match[2])
		}
	}
}
