package template

import (
	"regexp"
	"slices"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/yamledit"
)

// Row is a line as the reader of a span gets it.
type Row struct {
	*Line
	// Text is the masked line, less the margin that its hosts take off.
	Text string

	// margin is what a new line beside this one starts with.
	margin string
	// within is the line's branch, or the one that stands for an appended here-document.
	within *branch
}

// Margin is the number of columns that the row's hosts take off.
func (r Row) Margin() int { return len(r.margin) }

// IsYAML reports whether a row has anything but blanks, a comment or tags alone.
func (r Row) IsYAML() bool {
	content := strings.TrimSpace(r.Text)
	return r.Role == Content && content != "" && content[0] != '#'
}

// Span is a whole text, or the body of a block string or a here-document in it.
type Span struct {
	Rows []Row
	// Key is that of a block string.
	Key string
	// HereDocument is set for one. Target is the file that it is written to, if that can be told.
	HereDocument bool
	Target       string

	// base is the branch that the span is in.
	base *branch
}

// Whole returns the span of all lines.
func (t *Text) Whole() Span {
	rows := make([]Row, len(t.lines))
	for i, line := range t.lines {
		rows[i] = Row{Line: line, Text: line.masked, within: line.branch}
	}
	return Span{Rows: rows}
}

var (
	blockHeader = regexp.MustCompile(
		`^(\s*(?:- +)*)(?:("[^"]*"|'[^']*'|[^\s"'#-]\S*) *: +|- +)(?:[&!]\S* +)*\|[-+0-9]*\s*(?:#.*)?$`)
	hereOpener  = regexp.MustCompile(`(?:^|[^<])<<([-~]?) *["'\\]?([A-Za-z_!][\w.-]*)`)
	redirection = regexp.MustCompile(`(\btee\s+(?:-a\s+|--append\s+)?|(?:^|[^>&\d])>>?\s*)["']?([^\s"'<>|;&]+)`)
)

// Redirection returns the file that a line of shell writes to, and whether it appends to it.
func Redirection(line string) (target string, appends bool) {
	for _, match := range redirection.FindAllStringSubmatch(line, -1) {
		if match[2] != "/dev/null" {
			return match[2], strings.Contains(match[1], ">>") || strings.Contains(match[1], "-a")
		}
	}
	return "", false
}

// Bodies returns the block strings and here-documents that are directly in a span, and the rows that are in none.
// A here-document that is appended to an earlier one's file is a part of that one, which may be there or not.
func (s Span) Bodies() (bodies []Span, own []Row) {
	isScript := len(s.Rows) > 0 && strings.HasPrefix(s.Rows[0].Text, "#!/")
	lastRows := map[string]int{}
	for i, row := range s.Rows {
		lastRows[strings.TrimSpace(row.Text)] = i
	}
	type file struct{ body, indent int }
	files := map[string]file{}

	for i := 0; i < len(s.Rows); i++ {
		row := s.Rows[i]
		own = append(own, row)
		if !row.IsYAML() || !strings.ContainsAny(row.Text, "<|") {
			continue
		}
		if match := blockHeader.FindStringSubmatch(row.Text); match != nil && !isScript {
			rows := blockRows(s.Rows[i+1:], len(match[1]))
			body := Span{Rows: dedent(rows, leastIndent(rows)), Key: strings.Trim(match[2], `"'`), base: row.within}
			bodies, i = append(bodies, body), i+len(rows)
			continue
		}
		match := hereOpener.FindStringSubmatch(row.Text)
		if match == nil || lastRows[match[2]] <= i {
			continue
		}
		isScript = true
		rows := hereRows(s.Rows[i+1:], match[2], match[1] != "")
		i += len(rows) + 1
		target, appends := Redirection(row.Text)
		if earlier, written := files[target]; written && appends {
			body := &bodies[earlier.body]
			body.Rows = append(body.Rows, optional(dedent(rows, earlier.indent), row)...)
			continue
		}
		indent := leastIndent(rows)
		if target != "" {
			files[target] = file{len(bodies), indent}
		}
		bodies = append(bodies, Span{Rows: dedent(rows, indent), HereDocument: true, Target: target, base: row.within})
	}
	return bodies, own
}

// blockRows returns the rows of a block string whose key or dash has the given indent. Tags may stand anywhere.
func blockRows(rows []Row, indent int) []Row {
	end := slices.IndexFunc(rows, func(r Row) bool {
		_, startsWithTag := IsPlaceholder(r.Text)
		return r.Role == Content && !r.tangled && !startsWithTag && strings.TrimSpace(r.Text) != "" &&
			yamledit.Indent(r.Text) <= indent
	})
	if end < 0 {
		return rows
	}
	return rows[:end]
}

// hereRows returns the rows of a here-document, whose terminator is known to follow.
func hereRows(rows []Row, terminator string, stripsTabs bool) []Row {
	end := slices.IndexFunc(rows, func(r Row) bool { return strings.TrimSpace(r.Text) == terminator })
	rows = slices.Clone(rows[:end])
	tabs := ""
	for i, row := range rows {
		if !stripsTabs {
			break
		}
		rows[i].Text = strings.TrimLeft(row.Text, "\t")
		if row.IsYAML() {
			tabs = row.Text[:len(row.Text)-len(rows[i].Text)]
		}
		rows[i].margin += tabs
	}
	return rows
}

func leastIndent(rows []Row) int {
	least := -1
	for _, row := range rows {
		if indent := spaces(row.Text); row.IsYAML() && (least < 0 || indent < least) {
			least = indent
		}
	}
	return max(least, 0)
}

func spaces(text string) int { return len(text) - len(strings.TrimLeft(text, " ")) }

func dedent(rows []Row, indent int) []Row {
	rows, margin := slices.Clone(rows), strings.Repeat(" ", indent)
	for i, row := range rows {
		rows[i].Text = row.Text[min(indent, spaces(row.Text)):]
		rows[i].margin += margin
	}
	return rows
}

// optional puts rows in a branch of their own, since a script's conditions are not read.
func optional(rows []Row, opener Row) []Row {
	own := &branch{block: &block{parent: opener.within, opener: opener.Line, branches: 1}}
	for i, row := range rows {
		if row.within == opener.within {
			rows[i].within = own
		}
	}
	return rows
}
