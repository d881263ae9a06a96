package template

import (
	"regexp"
	"slices"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/yamledit"
)

var (
	trimsAfter  = regexp.MustCompile(`-(%\}|\}\}|#\})\s*$`)
	trims       = regexp.MustCompile(`[{%]-|-[%}]|~`)
	entryOrItem = regexp.MustCompile(`^\s*(- |[^\s#]\S*:(\s|$))`)
	annotations = regexp.MustCompile(`^\s*#@( *(if|for)/end|[a-z])`)
)

// reader follows the blocks of a text, line by line.
type reader struct {
	*tagTable
	open []*branch
	// annotating is set after an annotation, and trimming is a control line that takes the blanks after it away.
	// Both last until the next content.
	annotating bool
	trimming   *Line
}

// read classifies a line, and returns its masked text in full.
func (r *reader) read(line *Line) string {
	before, content, after, wrapped := r.unwrap(line.masked)
	if !wrapped && HasPlaceholder(line.masked) { // A tag at the end may close a block in the value.
		line.masked = r.maskClosedBlocks(line.masked)
		before, content, after, wrapped = r.unwrap(line.masked)
	}
	if !wrapped {
		r.classify(line)
		return line.masked
	}
	for _, word := range maskWord.FindAllString(before, -1) {
		r.steer(line, r.lookup(word).kind)
	}
	indent := maskWord.ReplaceAllString(before, "")
	line.masked, line.start, line.wrapped = indent+content, line.start+len(before)-len(indent), true
	r.classify(line)
	for _, word := range maskWord.FindAllString(after, -1) {
		r.steer(line, r.lookup(word).kind)
	}
	return before + line.masked[len(indent):] + after
}

// unwrap cuts a line that is one entry or item, with the tags of blocks at its start or its end.
func (r *reader) unwrap(line string) (before, content, after string, wrapped bool) {
	if !HasPlaceholder(line) {
		return "", "", "", false
	}
	words := slices.DeleteFunc(maskWord.FindAllStringIndex(line, -1), func(at []int) bool {
		return r.lookup(line[at[0]:at[1]]).kind < opening
	})
	start, end := yamledit.Indent(line), len(strings.TrimRight(line, " \t"))
	all := len(words)
	for len(words) > 0 && words[0][0] == start {
		start, words = words[0][1], words[1:]
	}
	for len(words) > 0 && words[len(words)-1][1] == end {
		end, words = words[len(words)-1][0], words[:len(words)-1]
	}
	if len(words) == all || start >= end {
		return "", "", "", false
	}
	before, content, after = line[:start], r.maskClosedBlocks(line[start:end]), line[end:]
	steers := slices.ContainsFunc(maskWord.FindAllString(content, -1), func(word string) bool {
		return r.lookup(word).kind >= opening
	})
	// Whether the blanks before a tag are printed depends on the engine's settings.
	doubtful := yamledit.Indent(before) > 0 && yamledit.Indent(content) > 0 ||
		trims.MatchString(r.Restore(before)) || trimsAfter.MatchString(r.Restore(after))
	return before, content, after, !steers && !doubtful && entryOrItem.MatchString(content)
}

func (r *reader) classify(line *Line) {
	var steers, prints, silent bool
	words, rest := []string(nil), line.masked
	if HasPlaceholder(rest) {
		words, rest = maskWord.FindAllString(rest, -1), maskWord.ReplaceAllString(rest, "")
	}
	for _, word := range words {
		tag := r.lookup(word)
		prints, silent = prints || tag.kind == printing, silent || tag.kind == comment || tag.kind == statement
		line.assigns = line.assigns || tag.kind == statement
		steers = r.steer(line, tag.kind) || steers
	}
	if len(r.open) > 0 {
		line.branch = r.open[len(r.open)-1]
	}

	rest = strings.TrimSpace(rest)
	switch {
	case rest == "" && prints:
		line.Role = Expansion
	case (steers || silent) && (rest == "" || rest[0] == '#'):
		line.Role = Control
	case steers:
		line.tangled = true
	case silent:
		line.masked, line.tangled = r.maskAsComment(line.masked)
	}

	if line.Role != Content {
		original := r.Restore(line.masked)
		r.annotating = r.annotating || annotations.MatchString(original)
		if r.trimming == nil && line.Role == Control && trimsAfter.MatchString(original) {
			r.trimming = line
		}
	} else if rest != "" {
		// After a trim, the line has the indentation of the tag instead of its own.
		moved := r.trimming != nil && yamledit.Indent(r.trimming.masked) != yamledit.Indent(line.masked)
		line.tangled, r.trimming = line.tangled || moved, nil
		line.annotated, r.annotating = r.annotating, r.annotating && rest[0] == '#'
	}
}

// steer opens, continues or closes a block, and reports whether the tag is one that does.
func (r *reader) steer(line *Line, kind tagKind) bool {
	last := len(r.open) - 1
	switch {
	case kind < opening:
		return false
	case kind == opening && last+1 < maxNesting:
		opened := &block{opener: line, branches: 1}
		if last >= 0 {
			opened.parent = r.open[last]
		}
		r.open = append(r.open, &branch{block: opened})
	case kind == opening || last < 0:
		line.tangled = true
	case kind == closing:
		r.open = r.open[:last]
	default:
		current := r.open[last].block
		r.open[last] = &branch{current, current.branches}
		current.branches++
		current.exhaustive = kind == otherwise
	}
	return true
}
