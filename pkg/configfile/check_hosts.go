package configfile

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/template"
	"github.com/cpjoin/cpjoin/pkg/yamledit"
)

var (
	textCommand = regexp.MustCompile(`\b(sed|yq|awk|perl|echo|printf|cat)\b`)
	oldField    = regexp.MustCompile(`xtraArgs|timeoutForControlPlane|discovery\.timeout`)
	newDocument = regexp.MustCompile(`["' ]---`)
	knownEntry  = regexp.MustCompile(`["' ](- |[a-z]+[A-Z]\w*:)`)

	lowerCaseKey = regexp.MustCompile(`(?:^|\\n|[\s"'/\\|^])([a-z][a-z0-9-]*):[ .]`)
	printedEntry = regexp.MustCompile(`\b(echo|printf)\b.*(["']|\\n) {3,}[a-z][a-z0-9-]*: `)
	printedField = regexp.MustCompile(`\b(echo|printf)\b.*(xtraArgs|timeoutForControlPlane):`)
	editCommand  = regexp.MustCompile(`\b(sed|awk|perl)\b`)
	// editsOldField matches an edit by a command or by Ansible, of whichever file: a variable may hold the name.
	editsOldField = regexp.MustCompile(`\b(sed +-\w*i|yq\b.* -i|insertafter:|regexp:).*` +
		`(xtraArgs|timeoutForControlPlane)`)
	// inertQuotes matches what opens no string: an escape, a closed string on one line, and a comment.
	inertQuotes = regexp.MustCompile(`\\.|"(?:\\.|[^"\\\n])*"|'[^'\n]*'|\s#.*`)
	sectionKey  = regexp.MustCompile(`(?m)^(apiServer|controllerManager|scheduler|etcd|nodeRegistration|discovery):`)
	kindKey     = regexp.MustCompile(`(?m)^kind:`)
	braces      = strings.NewReplacer("{", "", "}", "")
)

// checkLaterCommands refuses a converted document that its host goes on to edit in the old layout.
func (m *migration) checkLaterCommands(script []template.Row, body template.Span) error {
	hasArguments := strings.Contains(m.original(body.Rows), "xtraArgs")
	for _, row := range script {
		if row.Number < body.Rows[0].Number || !row.IsYAML() || strings.Contains(row.Text, "<<") ||
			!textCommand.MatchString(row.Text) && !editsOldField.MatchString(row.Text) {
			continue
		}
		target, appends := template.Redirection(row.Text)
		var adds bool
		if body.Target != "" && strings.Contains(row.Text, body.Target) {
			appends = appends && target == body.Target
			if appends && newDocument.MatchString(row.Text) {
				return nil
			}
			adds = oldField.MatchString(row.Text) || appends && !knownEntry.MatchString(row.Text) ||
				hasArguments && editCommand.MatchString(row.Text) && hasArgument(row.Text)
		} else if body.HereDocument && (target == "" || appends) {
			// A group, a function, a pipe or another spelling of the name may send this to the same file.
			adds = hasArguments && printedEntry.MatchString(row.Text) && hasArgument(row.Text) ||
				printedField.MatchString(row.Text)
		}
		if adds || editsOldField.MatchString(row.Text) {
			return templateAt(row.Number, "this command may add old arguments or timeouts to %s; make it write them "+
				"as v1beta4 has them, set the document's apiVersion to v1beta4, and run this again",
				cmp.Or(body.Target, "the document above"))
		}
	}
	return nil
}

// hasArgument reports whether a text has a key that is spelled as an argument, and is no field of kubeadm's.
func hasArgument(text string) bool {
	return slices.ContainsFunc(lowerCaseKey.FindAllStringSubmatch(text, -1), func(key []string) bool {
		return strings.Contains(key[1], "-") || len(placesByName()[fold(key[1])]) == 0
	})
}

// checkQuotes refuses to add quotes to a here-document in a "..." string, as for ssh: the shell would take them off.
func (m *migration) checkQuotes(script []template.Row, body template.Span, edits []yamledit.Edit) error {
	if !body.HereDocument {
		return nil
	}
	before := slices.DeleteFunc(slices.Clone(script), func(row template.Row) bool {
		return row.Number >= body.Rows[0].Number || !row.IsYAML()
	})
	text := m.original(before)
	quoted := strings.Count(inertQuotes.ReplaceAllString(text, ""), `"`)%2 == 1
	// Quoting starts afresh in $( ).
	if !quoted || strings.Contains(text[strings.LastIndexByte(text, '"'):], "$(") ||
		!slices.ContainsFunc(edits, func(edit yamledit.Edit) bool { return strings.Contains(edit.Text, `"`) }) {
		return nil
	}
	return templateAt(before[len(before)-1].Number, "this here-document is inside double quotes, so the shell would "+
		"take the quotes off its values; put its numbers and booleans in single quotes, and run this again")
}

// checkFragment refuses a body with no apiVersion or kind that goes on with a converted document in the old layout.
// The document is the last that was converted before it. Which file a body ends up in cannot always be told.
func (m *migration) checkFragment(document, body template.Span) error {
	first := slices.IndexFunc(body.Rows, template.Row.IsYAML)
	if first < 0 {
		return nil
	}
	row, text := body.Rows[first], m.original(body.Rows)
	sameFile := body.HereDocument && document.HereDocument &&
		braces.Replace(m.text.Restore(body.Target)) == braces.Replace(m.text.Restore(document.Target))
	continues := sameFile && row.Margin() > document.Rows[0].Margin()
	old := continues && hasArgument(row.Text) || editsOldField.MatchString(text)
	if continues || sectionKey.MatchString(text) && !kindKey.MatchString(text) {
		fields := oldFieldFinder{argumentsIndent: -1, discoveryIndent: -1}
		for _, line := range codeLines(text) {
			old = fields.isOld(yamledit.Indent(line), strings.TrimSpace(line)) || old
		}
	}
	if !old {
		return nil
	}
	return templateAt(row.Number, "this text may add old arguments or timeouts to the document on line %d; write them "+
		"as v1beta4 has them, set the document's apiVersion to v1beta4, and run this again", document.Rows[0].Number)
}
