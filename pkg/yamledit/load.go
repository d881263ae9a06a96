package yamledit

import (
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

const (
	maxDepth = 100
	// aliasAllowance is how much all aliases together may expand to: bytes of text, plus nodeCost a node.
	aliasAllowance = 2 << 20
	nodeCost       = 32
)

// kubeadm reads YAML 1.1, which has more booleans than the parser here.
var (
	trueWords  = []string{"y", "Y", "yes", "Yes", "YES", "on", "On", "ON", "true", "True", "TRUE"}
	falseWords = []string{"n", "N", "no", "No", "NO", "off", "Off", "OFF", "false", "False", "FALSE"}
)

// Bool reads a scalar as a boolean.
func (v *Value) Bool() (value, valid bool) {
	value = slices.Contains(trueWords, v.Text)
	return value, value || slices.Contains(falseWords, v.Text)
}

// loader turns parsed nodes into values.
type loader struct {
	allowance int
	notUTF8   bool
	// alias is the outermost alias being expanded.
	alias        *yaml.Node
	documentLine int
}

func (l *loader) loadDocument(node *yaml.Node) (*Value, error) {
	l.documentLine = node.Line
	return l.load(node.Content[0], 0)
}

func (l *loader) load(node *yaml.Node, depth int) (*Value, error) {
	if depth > maxDepth {
		return nil, tooDeep(node.Line)
	}
	if l.alias != nil {
		l.allowance -= nodeCost + len(node.Value)
		if l.allowance < 0 {
			return nil, errorAt(l.alias.Line, "aliases expand to far more than any kubeadm configuration holds")
		}
	}
	switch node.Kind {
	case yaml.AliasNode:
		return l.loadAlias(node, depth)
	case yaml.MappingNode:
		return l.loadMap(node, depth)
	case yaml.SequenceNode:
		return l.loadList(node, depth)
	default:
		return l.loadScalar(node)
	}
}

func tooDeep(line int) *Error {
	return errorAt(line, "nested more than %d levels deep, far more than any kubeadm configuration", maxDepth)
}

func (l *loader) loadAlias(node *yaml.Node, depth int) (*Value, error) {
	if node.Alias.Line < l.documentLine {
		return nil, errorAt(node.Line,
			"the anchor of *%s is in another document, where kubeadm cannot see it; repeat its value here", node.Value)
	}
	if l.alias == nil {
		l.alias = node
		defer func() { l.alias = nil }()
	}
	return l.load(node.Alias, depth+1)
}

func (l *loader) loadScalar(node *yaml.Node) (*Value, error) {
	if l.notUTF8 && strings.ContainsRune(node.Value, utf8.RuneError) {
		return nil, errorAt(node.Line, "this value is not UTF-8; save the file as UTF-8")
	}
	v := &Value{Shape: scalarShape(node), node: node}
	if v.Shape != Null {
		v.Text = node.Value
	}
	return v, nil
}

func scalarShape(node *yaml.Node) Shape {
	switch node.Tag {
	case "!!null":
		return Null
	case "!!int", "!!float", "!!bool":
		return Bare
	}
	if node.Style == 0 && (slices.Contains(trueWords, node.Value) || slices.Contains(falseWords, node.Value)) {
		return Bare
	}
	return String
}

func (l *loader) loadList(node *yaml.Node, depth int) (*Value, error) {
	list := &Value{Shape: List, node: node}
	for _, child := range node.Content {
		item, err := l.load(child, depth+1)
		if err != nil {
			return nil, err
		}
		list.Items = append(list.Items, item)
	}
	return list, nil
}

func (l *loader) loadMap(node *yaml.Node, depth int) (*Value, error) {
	result := &Value{Shape: Map, node: node}
	lines := make(map[string]int, len(node.Content)/2)
	for keyNode, valueNode := range pairs(node) {
		key, err := l.load(keyNode, depth+1)
		if err != nil {
			return nil, err
		}
		if !key.IsScalar() {
			return nil, errorAt(keyNode.Line, "broken YAML: a key is itself a map or a list")
		}
		if first, repeated := lines[key.node.Value]; repeated {
			duplicate := errorAt(keyNode.Line, "duplicate key %q", key.node.Value)
			duplicate.FirstLine = first
			return nil, duplicate
		}
		lines[key.node.Value] = keyNode.Line
		child, err := l.load(valueNode, depth+1)
		if err != nil {
			return nil, err
		}
		result.Entries = append(result.Entries, &Entry{Key: key.node.Value, keyNode: keyNode, Value: child})
	}
	return result, resolveMergeKey(result, lines)
}

// resolveMergeKey puts in place of "<<" the entries that it brings and that are not already taken.
func resolveMergeKey(v *Value, taken map[string]int) error {
	i := slices.IndexFunc(v.Entries, func(e *Entry) bool { return isMergeKey(e.keyNode) })
	if i < 0 {
		return nil
	}
	merge := v.Entries[i]
	sources := []*Value{merge.Value}
	if merge.Value.Is(List) {
		sources = merge.Value.Items
	}
	var inherited []*Entry
	for _, source := range sources {
		if !source.Is(Map) {
			return errorAt(merge.Line(), "broken YAML: << takes a map or a list of maps")
		}
		for _, e := range source.Entries {
			if _, overridden := taken[e.Key]; !overridden {
				taken[e.Key] = e.Line()
				inherited = append(inherited, e)
			}
		}
	}
	v.Entries = slices.Replace(v.Entries, i, i+1, inherited...)
	return nil
}

func isMergeKey(key *yaml.Node) bool { return key.Tag == "!!merge" }

// pairs yields the keys and values of a mapping node.
func pairs(node *yaml.Node) func(func(key, value *yaml.Node) bool) {
	return func(yield func(key, value *yaml.Node) bool) {
		for i := 0; i+1 < len(node.Content); i += 2 {
			if !yield(node.Content[i], node.Content[i+1]) {
				return
			}
		}
	}
}
