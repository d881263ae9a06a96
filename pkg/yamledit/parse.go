package yamledit

import (
	"errors"
	"io"
	"regexp"
	"sort"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// maxSearchedSize bounds the text that is parsed repeatedly to find the exact line of a syntax error.
const maxSearchedSize = 256 << 10

// MaxValues bounds the number of values, which take nearly a kilobyte each however short they are.
const MaxValues = 50_000

var parserMessage = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)

// Parse reads every document of a text, as kubeadm would. Any error is an *Error.
func Parse(text string) (*Stream, error) {
	size := countSeparators(text)
	if size > MaxValues {
		return nil, errorAt(0, "holds more than 50,000 values, far more than any kubeadm configuration")
	}
	return parse(text, size)
}

func parse(text string, size int) (*Stream, error) {
	stream := &Stream{text: text, Size: size}
	l := loader{allowance: aliasAllowance, notUTF8: !utf8.ValidString(text)}
	text = mask(text)
	nodes, err := parseNodes(text)
	if err != nil {
		return nil, syntaxError(text, err)
	}
	for _, node := range nodes {
		root, err := l.loadDocument(node)
		if err != nil {
			return nil, err
		}
		stream.documents = append(stream.documents, document{node: node, root: root})
	}
	return stream, nil
}

func countSeparators(text string) int {
	count := 0
	for _, separator := range []string{",", ":", "[", "- ", "-\n", "-\r", "?", "---"} {
		count += strings.Count(text, separator)
	}
	return count
}

func parseNodes(text string) ([]*yaml.Node, error) {
	decoder := yaml.NewDecoder(strings.NewReader(text))
	var nodes []*yaml.Node
	for {
		node := &yaml.Node{}
		switch err := decoder.Decode(node); {
		case errors.Is(err, io.EOF):
			return nodes, nil
		case err != nil:
			return nil, err
		}
		nodes = append(nodes, node)
	}
}

func syntaxError(text string, err error) *Error {
	parts := parserMessage.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(parts[1]) // The parser leaves out line 1.
	line, problem := max(line, 1), parts[2]
	if strings.Contains(problem, "exceeded max depth") {
		return tooDeep(line)
	}
	lines := strings.SplitAfter(text, "\n")
	unterminated := strings.Contains(problem, "expected ':'") || strings.Contains(problem, "unexpected")
	if !unterminated && len(text) <= maxSearchedSize {
		line = firstFailingLine(lines, line, err)
	}
	if line <= len(lines) {
		problem += hint(lines[max(0, line-2):line], problem)
	}
	return errorAt(line, "broken YAML: %s", problem)
}

// firstFailingLine finds the shortest start of the text that fails as the whole does. The parser
// itself names the start of the enclosing block, which can be far above the mistake.
func firstFailingLine(lines []string, reported int, failure error) int {
	ending := ""
	if strings.Contains(failure.Error(), "expected ','") {
		ending = "\n," // Makes a bracket that is merely cut short fail differently.
	}
	first := sort.Search(len(lines), func(i int) bool {
		_, err := parseNodes(strings.Join(lines[:i+1], "") + ending)
		return err != nil && err.Error() == failure.Error()
	})
	if first == len(lines) {
		return reported
	}
	return first + 1
}

// hint names the usual causes that are hard to see, given the failing line and the one before.
func hint(lines []string, problem string) string {
	failing, both := lines[len(lines)-1], strings.Join(lines, "")
	switch {
	case strings.HasPrefix(failing, "```"):
		return " (remove the Markdown fence)"
	case strings.HasPrefix(strings.TrimLeft(failing, " "), "\t") && strings.Contains(problem, " character that "):
		return " (indent with spaces, not tabs)"
	case strings.Contains(both, "\uFEFF"):
		return " (this line or the one before has a byte-order mark, as joining files leaves; remove it)"
	case strings.Contains(both, "\u00A0"):
		return " (this line or the one before has a no-break space; replace it with a plain one)"
	case strings.HasPrefix(strings.TrimSpace(lines[0]), "//"), strings.HasPrefix(strings.TrimSpace(failing), "//"):
		return " (// does not start a comment)"
	}
	return ""
}
