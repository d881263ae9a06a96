package template

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
)

const (
	maxTags = 50_000
	// A mask is maskPrefix, the tag's index and "x": a plain string wherever it stands in YAML.
	// One that ends in "c" has "#" before it, and so is a comment.
	maskPrefix = "cpjoinTag"
)

var (
	maskWord = regexp.MustCompile(maskPrefix + `(\d+)x|#` + maskPrefix + `(\d+)c`)
	// tagStart finds what may be a tag. It includes maskPrefix, so that no text is mistaken for a mask.
	tagStart = regexp.MustCompile(`\{[{%#]|<%|%\{|\(@=|#@|#\{[a-zA-Z@$]|\\?\$[{(]|\\?\$\w+|@[A-Za-z_]\w*@|` +
		"`[^`\r\n]+`|" + maskPrefix + `(\d+[xc])?`)
)

// HasPlaceholder reports whether a piece of a masked text has a tag in it.
func HasPlaceholder(masked string) bool { return strings.Contains(masked, maskPrefix) }

// IsPlaceholder reports whether a piece of a masked text starts with a tag, and returns what follows that.
func IsPlaceholder(masked string) (rest string, found bool) {
	if at := maskWord.FindStringIndex(masked); at != nil && at[0] == 0 {
		return masked[at[1]:], true
	}
	return masked, false
}

// tagTable holds the tags of one text. Equal tags have equal masks, so values can still be compared.
type tagTable struct {
	tags    []tag
	indexes map[tag]int
}

func (t *tagTable) add(new tag) string {
	index, known := t.indexes[new]
	if !known {
		if t.indexes == nil {
			t.indexes = map[tag]int{}
		}
		index, t.tags = len(t.tags), append(t.tags, new)
		t.indexes[new] = index
	}
	return maskPrefix + strconv.Itoa(index) + "x"
}

// lookup returns the tag of a mask. An escape in a quoted string can spell a mask that has none.
func (t *tagTable) lookup(word string) tag {
	index, err := strconv.Atoi(strings.TrimPrefix(strings.TrimPrefix(word[:len(word)-1], "#"), maskPrefix))
	if err != nil || index >= len(t.tags) {
		return tag{text: word}
	}
	return t.tags[index]
}

// Restore puts the tags back into a piece of the masked text.
func (t *tagTable) Restore(masked string) string {
	if !HasPlaceholder(masked) {
		return masked
	}
	return maskWord.ReplaceAllStringFunc(masked, func(word string) string { return t.lookup(word).text })
}

func (t *tagTable) mask(text string) (string, error) {
	if !strings.ContainsAny(text, "{%@$`") && !HasPlaceholder(text) {
		return text, nil
	}
	var masked strings.Builder
	done := 0
	starts := tagStart.FindAllStringIndex(text, maxTags+1)
	if len(starts) > maxTags {
		return "", errors.New("has more than 50,000 placeholders, far more than any kubeadm configuration")
	}
	for _, at := range starts {
		if at[0] < done {
			continue
		}
		if found, isTag := readTag(text, at[0], at[1]); isTag {
			masked.WriteString(text[done:at[0]] + t.add(found))
			done = at[0] + len(found.text)
		}
	}
	return masked.String() + text[done:], nil
}

// maskClosedBlocks makes one placeholder of each condition or loop that opens and closes on a line.
func (t *tagTable) maskClosedBlocks(line string) string {
	var starts []int
	var closed [][2]int
	for _, at := range maskWord.FindAllStringIndex(line, -1) {
		switch kind := t.lookup(line[at[0]:at[1]]).kind; {
		case kind == opening:
			starts = append(starts, at[0])
		case kind == closing && len(starts) > 0:
			start := starts[len(starts)-1]
			starts = starts[:len(starts)-1]
			for len(closed) > 0 && closed[len(closed)-1][0] > start {
				closed = closed[:len(closed)-1]
			}
			closed = append(closed, [2]int{start, at[1]})
		}
	}
	var masked strings.Builder
	done := 0
	for _, at := range closed {
		masked.WriteString(line[done:at[0]] + t.add(tag{text: t.Restore(line[at[0]:at[1]])}))
		done = at[1]
	}
	return masked.String() + line[done:]
}

// maskAsComment makes a YAML comment of a tag at the end of a line that prints nothing.
// Such a tag at the start of a line hides the line's indentation.
func (t *tagTable) maskAsComment(line string) (masked string, tangled bool) {
	words := maskWord.FindAllStringIndex(line, -1)
	first, last := words[0], words[len(words)-1]
	if strings.TrimSpace(line[:first[0]]) == "" && t.lookup(line[first[0]:first[1]]).kind != printing {
		return line, true
	}
	if strings.HasSuffix(line[:last[0]], " ") && strings.TrimSpace(line[last[1]:]) == "" &&
		t.lookup(line[last[0]:last[1]]).kind != printing {
		return line[:last[0]] + "#" + line[last[0]:last[1]-1] + "c" + line[last[1]:], false
	}
	return line, false
}
