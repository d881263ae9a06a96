package configfile

import (
	"errors"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// declarationReach is how far before the group's name the word apiVersion may be.
const declarationReach = 80

var (
	apiVersionWord = regexp.MustCompile(`(?i)api_?version`)
	oldVersionName = regexp.MustCompile(`^v1(alpha\d|beta[123])`)
	argumentsKey   = regexp.MustCompile(`^\s*(kubeletE|e)xtraArgs:\s*(#.*)?$`)
	argumentEntry  = regexp.MustCompile(`^\s*["']?\w[\w-]*["']?:(\s|$)`)

	directiveMarks  = []string{"{{", "{%", "{#", "<%", "%{", "[$"}
	plainExtensions = []string{"", ".yaml", ".yml", ".json", ".conf", ".cfg", ".config"}
)

// MentionsKubeadm reports whether a text file, in any format, declares a kubeadm apiVersion outside
// its comments. It is a quick way to pass over the other files in a directory.
func MentionsKubeadm(file []byte) bool {
	text := Text(file)
	return !strings.Contains(text, "\x00") && scanText(text).declared
}

// hasDirective reports whether a line has template syntax that can keep it from being YAML.
func hasDirective(line string) bool {
	return strings.HasPrefix(line, "$") ||
		slices.ContainsFunc(directiveMarks, func(mark string) bool { return strings.Contains(line, mark) })
}

func hasPlaceholder(text string) bool { return hasDirective(text) || strings.Contains(text, "${") }

// textScan is what can be told about kubeadm documents in a text without parsing it.
type textScan struct {
	declared bool
	// oldLine is the first line that v1beta4 would not have, or 0.
	oldLine    int
	directives bool
}

func scanText(text string) textScan {
	var scan textScan
	text = strings.ReplaceAll(text, `.io\/`, ".io/") // Some JSON writers escape every slash.
	if !strings.Contains(text, groupPrefix) {
		return scan
	}
	number, previous := 0, ""
	argumentsIndent := -1
	for line := range strings.Lines(text) {
		number++
		line = strings.TrimRight(line, "\r\n")
		content := strings.TrimSpace(line)
		if content == "" || content[0] == '#' {
			continue
		}
		declared, old := scanDeclarations(previous, line)
		scan.declared = scan.declared || declared
		scan.directives = scan.directives || hasDirective(content)
		previous = content

		old = old || strings.HasPrefix(content, "timeoutForControlPlane:") ||
			argumentsIndent >= 0 && indentOf(line) > argumentsIndent && argumentEntry.MatchString(line)
		if old && scan.oldLine == 0 {
			scan.oldLine = number
		}
		switch {
		case strings.Contains(line, "xtraArgs:") && argumentsKey.MatchString(line):
			argumentsIndent = indentOf(line)
		case !strings.ContainsRune("{<%$", rune(content[0])): // A template's own lines do not end the wait.
			argumentsIndent = -1
		}
	}
	if !scan.declared {
		scan.oldLine = 0
	}
	return scan
}

// scanDeclarations looks for "apiVersion: kubeadm.k8s.io/...", however it is quoted or wrapped.
func scanDeclarations(previous, line string) (declared, old bool) {
	for {
		before, after, found := strings.Cut(line, groupPrefix)
		if !found {
			return declared, old
		}
		if strings.Trim(before, " \t\"'") == "" {
			before = previous
		}
		if apiVersionWord.MatchString(before[max(0, len(before)-declarationReach):]) {
			declared = true
			old = old || oldVersionName.MatchString(after[:min(len(after), len("v1alpha1"))])
		}
		line, previous = after, ""
	}
}

// reconsiderAsTemplate decides what a failure means if the text is a template or a script, which
// need not be YAML. It returns nil for one in which nothing looks old.
func (m *migration) reconsiderAsTemplate(name, text string, err error) error {
	var located *Error
	if !errors.As(err, &located) {
		return err
	}
	scan := scanText(text)
	generated := scan.directives || strings.HasPrefix(text, "#!") ||
		!slices.Contains(plainExtensions, strings.ToLower(filepath.Ext(name)))
	switch {
	case !located.unparsable || !scan.declared || !generated:
		return err
	case scan.oldLine > 0 || strings.Contains(text, groupPrefix+"{") || strings.Contains(text, groupPrefix+"$"):
		return templateAt(scan.oldLine, "this template or script holds an old kubeadm document, and cannot be migrated "+
			"(line %d: %s); migrate it by hand, or migrate what it renders", located.Line, located.Message)
	case !scan.directives && !strings.HasPrefix(text, "#!") && !strings.Contains(text, "<<"):
		return err // Only the name suggested a template.
	}
	m.found = true
	m.warn(located.Line, "this template or script is not plain YAML and was not checked in full; nothing in it looks older than v1beta4")
	return nil
}
