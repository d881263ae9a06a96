package configfile

import (
	"errors"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var (
	blockOpening = regexp.MustCompile(`(\{%|\{\{|%\{)[-+~]?\s*(if|for|range|with)\s`)
	blockEnding  = regexp.MustCompile(`(\{%|\{\{|%\{)[-+~]?\s*end(if|for|with)?\s*[-+~]?[%}]`)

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
		return templateAt(scan.oldLine,
			"this template or script holds an old kubeadm document, and cannot be migrated "+
				"(line %d: %s); migrate it by hand, or migrate what it renders", located.Line, located.Message)
	case !scan.directives && !strings.HasPrefix(text, "#!") && !strings.Contains(text, "<<"):
		return err // Only the name suggested a template.
	}
	m.found = true
	m.warn(located.Line,
		"this template or script is not plain YAML and was not checked in full; nothing in it looks older than v1beta4")
	return nil
}

// checkTemplateBlocks refuses a template that is valid YAML because it keeps its conditions and loops in
// comments or values. Sorting or moving an entry could take it into such a block, or out of one.
func checkTemplateBlocks(text string) error {
	number := 0
	for line := range strings.Lines(text) {
		number++
		if hasDirective(line) && len(blockOpening.FindAllString(line, -1)) > len(blockEnding.FindAllString(line, -1)) {
			return templateAt(number,
				"this template holds an old kubeadm document, and cannot be migrated, as entries could "+
					"move into or out of the block that opens here; migrate it by hand, or migrate what it renders")
		}
	}
	return nil
}
