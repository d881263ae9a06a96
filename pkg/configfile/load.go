package configfile

import (
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

const (
	maxDepth = 100
	// aliasAllowance is how much all aliases together may expand to: bytes of text, plus nodeCost a node.
	aliasAllowance = 8 << 20
	nodeCost       = 32
)

// kubeadm reads YAML 1.1, which has more booleans than the parser here.
var (
	trueWords  = []string{"y", "Y", "yes", "Yes", "YES", "on", "On", "ON", "true", "True", "TRUE"}
	falseWords = []string{"n", "N", "no", "No", "NO", "off", "Off", "OFF", "false", "False", "FALSE"}
)

// loader turns parsed nodes into values.
type loader struct {
	allowance int
	notUTF8   bool
	// alias is the outermost alias being expanded.
	alias        *yaml.Node
	documentLine int
}

func (l *loader) loadDocument(node *yaml.Node) (*value, error) {
	l.documentLine = node.Line
	return l.load(node.Content[0], 0)
}

func (l *loader) load(node *yaml.Node, depth int) (*value, error) {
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

func (l *loader) loadAlias(node *yaml.Node, depth int) (*value, error) {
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

func (l *loader) loadScalar(node *yaml.Node) (*value, error) {
	if l.notUTF8 && strings.ContainsRune(node.Value, utf8.RuneError) {
		return nil, errorAt(node.Line, "this value is not UTF-8; save the file as UTF-8")
	}
	v := &value{shape: scalarShape(node), node: node}
	if v.shape != nullShape {
		v.text = node.Value
	}
	return v, nil
}

func scalarShape(node *yaml.Node) shape {
	switch node.Tag {
	case "!!null":
		return nullShape
	case "!!int", "!!float", "!!bool":
		return bareShape
	}
	if node.Style == 0 && (slices.Contains(trueWords, node.Value) || slices.Contains(falseWords, node.Value)) {
		return bareShape
	}
	return stringShape
}

func (l *loader) loadList(node *yaml.Node, depth int) (*value, error) {
	list := &value{shape: listShape, node: node}
	for _, child := range node.Content {
		item, err := l.load(child, depth+1)
		if err != nil {
			return nil, err
		}
		list.items = append(list.items, item)
	}
	return list, nil
}

func (l *loader) loadMap(node *yaml.Node, depth int) (*value, error) {
	result := &value{shape: mapShape, node: node}
	lines := make(map[string]int, len(node.Content)/2)
	for keyNode, valueNode := range pairs(node) {
		key, err := l.load(keyNode, depth+1)
		if err != nil {
			return nil, err
		}
		if !key.isScalar() {
			return nil, &Error{
				Line: keyNode.Line, Message: "broken YAML: a key is itself a map or a list", unparsable: true,
			}
		}
		if first, repeated := lines[key.node.Value]; repeated {
			return nil, errorAt(keyNode.Line, "duplicate key %q, first set on line %d; remove one of them",
				key.node.Value, first)
		}
		lines[key.node.Value] = keyNode.Line
		child, err := l.load(valueNode, depth+1)
		if err != nil {
			return nil, err
		}
		result.entries = append(result.entries, &entry{key: key.node.Value, keyNode: keyNode, value: child})
	}
	return result, resolveMergeKey(result, lines)
}

// resolveMergeKey puts in place of "<<" the entries that it brings and that are not already taken.
func resolveMergeKey(v *value, taken map[string]int) error {
	i := slices.IndexFunc(v.entries, func(e *entry) bool { return isMergeKey(e.keyNode) })
	if i < 0 {
		return nil
	}
	merge := v.entries[i]
	sources := []*value{merge.value}
	if merge.value.is(listShape) {
		sources = merge.value.items
	}
	var inherited []*entry
	for _, source := range sources {
		if !source.is(mapShape) {
			return errorAt(merge.line(), "broken YAML: << takes a map or a list of maps")
		}
		for _, e := range source.entries {
			if _, overridden := taken[e.key]; !overridden {
				taken[e.key] = e.line()
				inherited = append(inherited, e)
			}
		}
	}
	v.entries = slices.Replace(v.entries, i, i+1, inherited...)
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
