package configfile

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"
)

// edit replaces text[start:end].
type edit struct {
	start, end int
	text       string
}

// rewrite edits a text, whose documents are given, until they mean what is wanted.
func rewrite(text string, documents []document, wanted []*value) (string, error) {
	var changed []int
	for i, d := range documents {
		if wanted[i].dropped || !equal(d.root, wanted[i]) {
			changed = append(changed, i)
		}
	}
	if len(changed) == 0 {
		return text, nil
	}

	// Edits are simpler if every line has a break, so a missing last one is lent.
	lent := missingBreak(text)
	p := newPatcher(text + lent)
	for _, i := range changed {
		if wanted[i].dropped {
			p.dropDocument(documents, wanted, i)
		} else {
			p.patchDocument(documents[i].node, wanted[i])
		}
	}
	p.finishMoves()

	result, applied := applyEdits(p.text, p.edits)
	kept := slices.DeleteFunc(slices.Clone(wanted), func(v *value) bool { return v.dropped })
	switch {
	case applied && lent != "" && means(trimBreak(result), kept):
		return trimBreak(result), nil
	case applied && means(result, kept): // A block scalar that has become last may need its break.
		return result, nil
	}
	return "", errorAt(documents[changed[0]].root.line(),
		"the YAML from here on is laid out in a way that cannot be edited safely; "+
			"write the fields to migrate as plain \"key: value\" lines, and please report this file")
}

func missingBreak(text string) string {
	switch last, _ := utf8.DecodeLastRuneInString(text); {
	case isBreak(last):
		return ""
	case strings.Contains(text, "\r\n"):
		return "\r\n"
	}
	return "\n"
}

func trimBreak(text string) string {
	return strings.TrimSuffix(strings.TrimSuffix(text, "\n"), "\r")
}

// applyEdits returns the text with the edits made, or false if they overlap. Insertions at one offset keep their order.
func applyEdits(text string, edits []edit) (string, bool) {
	slices.SortStableFunc(edits, func(a, b edit) int {
		return cmp.Or(cmp.Compare(a.start, b.start), cmp.Compare(a.end, b.end))
	})
	var result strings.Builder
	done := 0
	for _, e := range edits {
		if e.start < done || e.end < e.start || e.end > len(text) {
			return "", false
		}
		result.WriteString(text[done:e.start])
		result.WriteString(e.text)
		done = e.end
	}
	result.WriteString(text[done:])
	return result.String(), true
}

// means is the safety net: it reports whether an edited text holds exactly the wanted documents.
func means(text string, wanted []*value) bool {
	documents, err := parse(text)
	return err == nil &&
		slices.EqualFunc(documents, wanted, func(d document, v *value) bool { return equal(d.root, v) })
}
