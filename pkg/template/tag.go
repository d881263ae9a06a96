package template

import (
	"regexp"
	"strings"
)

// maxTagSize bounds the search for the end of a tag, and lookBehind that for the start of its line.
const maxTagSize, lookBehind = 8 << 10, 256

type tagKind int

const (
	printing tagKind = iota
	comment
	statement
	// The kinds from here on steer a block. An alternative has a condition, and otherwise has none.
	opening
	alternative
	otherwise
	closing
)

// tag is a placeholder or a piece of control, with its delimiters.
type tag struct {
	text string
	kind tagKind
}

type rule struct {
	pattern *regexp.Regexp
	kind    tagKind
}

func matching(pattern string, kind tagKind) rule {
	return rule{regexp.MustCompile(`(?s)` + pattern), kind}
}

var (
	// The first rule that matches gives a tag its kind. A tag that none matches prints.
	rules = []rule{
		matching(`^(\{#|\{\{-?\s*/\*|<%#)|^\{\{.*\|\s*comment\b`, comment),
		matching(`^(<%[=%]|#@overlay/)|^\{%[-+]?\s*include\b`, printing),
		matching(`^#@ *(if|for)/end`, statement),
		// Jinja prints with Go's delimiters, so there a keyword may be a variable, as in {{ range | first }}.
		matching(`^\{\{-?\s*else\s+(if|with)\s`, alternative),
		matching(`^\{\{-?\s*else\s*-?\}\}`, otherwise),
		matching(`^\{\{-?\s*end\s*-?\}\}`, closing),
		matching(`^\{\{-?\s*(if|range|with|define|block)\s+[\w.$("]`, opening),
		matching(control+`(\}\s*)?(elif|elsif|else\s+if|when)\b`, alternative),
		matching(control+`(\}\s*)?else\b`, otherwise),
		matching(control+`(end(if|for)?\b|\}\s*-?%>)|^\{%[-+]?\s*end`, closing),
		matching(control+`(if|unless|for|while|case|with|def|block)[\s(]`, opening),
		matching(`^\{%[-+]?\s*(macro|call|filter|raw|autoescape|set\s[^=]*$)`, opening),
		matching(`^<%.*(\bdo|\{)\s*(\|[^|]*\|)?\s*-?%>$`, opening),
		matching(`^(\{%|<%|#@)|^\{\{-?\s*(\$\w+\s*:?=|fail\s)`, statement),
	}

	entryLine = regexp.MustCompile(`\n\s*(- )?["']?[\w./-]+["']?:(\s|$)`)
	valueHere = regexp.MustCompile(`[:-][ \t]+$`)
)

// control matches the opening delimiter of a statement in Jinja, Terraform, ERB or ytt.
const control = `^(\{%|%\{|<%|#@)[-+~]?\s*`

// readTag reads the tag that text[start:end] opens, if it is one.
func readTag(text string, start, end int) (tag, bool) {
	before := text[max(0, start-lookBehind):start]
	before = before[strings.LastIndexAny(before, "\r\n")+1:]
	rest := text[start:min(len(text), start+maxTagSize)]
	opener := text[start:end]

	length := len(opener)
	switch bare := strings.TrimPrefix(opener, `\`); {
	case bare == "#@":
		// ytt's code runs to the end of the line, and gives a value where one is due.
		length = strings.IndexAny(rest, "\r\n")
		if strings.TrimSpace(before) != "" {
			return tag{text: rest[:max(length, 0)]}, length > 0 && valueHere.MatchString(before)
		}
	case bare == "{%", bare == "{#":
		length = through(rest, bare[1:]+"}")
	case bare == "<%":
		length = through(rest, "%>")
	case bare == "{{" && strings.HasPrefix(strings.TrimLeft(rest[2:], "- "), "/*"):
		length = through(rest, "*/")
		if length > 0 {
			length += max(0, through(rest[length:], "}}"))
		}
	case bare == "$(", bare == "(@=":
		length = balanced(rest, '(', ')')
	case bare == "{{", bare == "${", bare == "%{", strings.HasPrefix(bare, "#{"):
		length = balanced(rest, '{', '}')
	}
	if length < 0 {
		return tag{}, false
	}
	found := tag{text: rest[:length]}
	if length > len(opener) {
		found.kind = kindOf(found.text)
	}
	// An opener that is only text must not swallow the YAML up to some later bracket, nor a command its input.
	swallows := strings.Contains(found.text, "<<") || strings.ContainsAny(found.text, "\r\n") &&
		(strings.Contains(before, "#") || entryLine.MatchString(found.text))
	return found, !swallows || found.kind == comment
}

func kindOf(text string) tagKind {
	for _, r := range rules {
		if r.pattern.MatchString(text) {
			return r.kind
		}
	}
	return printing
}

// through is the length of a tag up to and with its closing delimiter, or -1.
func through(text, closer string) int {
	if i := strings.Index(text[min(len(text), 1):], closer); i >= 0 {
		return 1 + i + len(closer)
	}
	return -1
}

// balanced is the length of a tag up to and with the bracket that closes its first one, or -1.
func balanced(text string, open, close byte) int {
	depth := 0
	for i := 0; i < len(text); i++ {
		switch c := text[i]; c {
		case open:
			depth++
		case close:
			if depth--; depth == 0 {
				return i + 1
			}
		case '"', '\'':
			if length := strings.IndexAny(text[i+1:], string(c)+"\n"); length >= 0 && text[i+1+length] == c {
				i += 1 + length
			}
		}
	}
	return -1
}
