package configfile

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

var (
	parserMessage = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)
	yaml12        = regexp.MustCompile(`(?m)^%YAML 1\.2\b`)
)

type document struct {
	node *yaml.Node
	root *value
}

func parse(text string) ([]document, error) {
	l := loader{allowance: aliasAllowance, notUTF8: !utf8.ValidString(text)}
	// The parser sees a copy with the same lines and columns, less what it would needlessly refuse.
	if l.notUTF8 {
		text = string([]rune(text))
	}
	if strings.Contains(text, "%YAML") {
		text = yaml12.ReplaceAllString(text, "%YAML 1.1")
	}
	nodes, err := parseNodes(text)
	if err != nil {
		return nil, syntaxError(text, err)
	}
	documents := make([]document, len(nodes))
	for i, node := range nodes {
		root, err := l.loadDocument(node)
		if err != nil {
			return nil, err
		}
		documents[i] = document{node: node, root: root}
	}
	return documents, nil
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
	if line <= len(lines) && strings.HasPrefix(strings.TrimLeft(lines[line-1], " "), "\t") {
		problem += " (indent with spaces, not tabs)"
	}
	located := errorAt(line, "broken YAML: %s", problem)
	located.unparsable = true
	return located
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
