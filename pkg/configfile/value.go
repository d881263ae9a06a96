package configfile

import (
	"slices"

	"go.yaml.in/yaml/v3"
)

type shape int

const (
	nullShape shape = iota
	stringShape
	// bareShape is a number or a boolean.
	bareShape
	mapShape
	listShape
)

// value is what a piece of YAML means, with aliases and merge keys resolved.
// Its read-only methods accept nil, which stands for an absent value.
type value struct {
	shape   shape
	text    string
	entries []*entry
	items   []*value
	// node is where the value is written, and nil for one that the migration made.
	node *yaml.Node
	// argument is the map entry that this {name, value} item replaces.
	argument *entry
	// dropped marks a document that goes.
	dropped bool
	// removed holds the entries that the migration took out.
	removed []*entry
}

type entry struct {
	key   string
	value *value
	// keyNode is nil for an entry that the migration added.
	keyNode *yaml.Node
	// origin is the entry that this one takes the place, and the comments, of.
	origin *entry
	// after names the sibling that an added entry follows; by default it goes last.
	after string
	// leftoverComment is set on a removed entry whose text should stay behind as a comment.
	leftoverComment string
}

func newString(text string) *value { return &value{shape: stringShape, text: text} }

func newMap(entries ...*entry) *value { return &value{shape: mapShape, entries: entries} }

func (v *value) is(s shape) bool { return v != nil && v.shape == s }

func (v *value) isScalar() bool { return !v.is(mapShape) && !v.is(listShape) }

func (v *value) isUnset() bool { return v == nil || v.shape == nullShape }

// find returns the entry at a path of keys, or nil.
func (v *value) find(path ...string) *entry {
	var found *entry
	for _, key := range path {
		if v == nil {
			return nil
		}
		i := slices.IndexFunc(v.entries, func(e *entry) bool { return e.key == key })
		if i < 0 {
			return nil
		}
		found = v.entries[i]
		v = found.value
	}
	return found
}

func (v *value) get(path ...string) *value {
	if e := v.find(path...); e != nil {
		return e.value
	}
	return nil
}

// textAt returns the scalar at a path as it was typed, or "".
func (v *value) textAt(path ...string) string {
	if found := v.get(path...); found != nil {
		return found.text
	}
	return ""
}

func (v *value) list() []*value {
	if v == nil {
		return nil
	}
	return v.items
}

func (v *value) fields() []*entry {
	if v == nil {
		return nil
	}
	return v.entries
}

// remove takes a key out of a map and returns its entry, or nil.
func (v *value) remove(key string) *entry {
	found := v.find(key)
	if found != nil {
		v.entries = slices.DeleteFunc(v.entries, func(e *entry) bool { return e == found })
		v.removed = append(v.removed, found)
	}
	return found
}

// set adds an entry to a map, or gives its value to the entry that has its key.
func (v *value) set(e *entry) {
	if existing := v.find(e.key); existing != nil {
		existing.value = e.value
		return
	}
	v.entries = append(v.entries, e)
}

func (v *value) line() int {
	switch {
	case v.argument != nil:
		return v.argument.line()
	case v.node != nil:
		return v.node.Line
	}
	return 0
}

func (e *entry) line() int {
	switch {
	case e.keyNode != nil:
		return e.keyNode.Line
	case e.origin != nil:
		return e.origin.line()
	}
	return e.value.line()
}

func (v *value) clone() *value {
	c := &value{shape: v.shape, text: v.text, node: v.node}
	for _, e := range v.entries {
		c.entries = append(c.entries, &entry{key: e.key, keyNode: e.keyNode, value: e.value.clone()})
	}
	for _, item := range v.items {
		c.items = append(c.items, item.clone())
	}
	return c
}

// equal compares meanings: the order of keys does not count, the order of items does.
func equal(a, b *value) bool {
	if a == nil || b == nil {
		return a == b
	}
	if a.shape != b.shape || a.text != b.text || len(a.entries) != len(b.entries) {
		return false
	}
	var byKey map[string]*value
	for i, e := range a.entries {
		other := b.entries[i].value
		if b.entries[i].key != e.key {
			if byKey == nil {
				byKey = indexByKey(b.entries)
			}
			other = byKey[e.key]
		}
		if !equal(e.value, other) {
			return false
		}
	}
	return slices.EqualFunc(a.items, b.items, equal)
}

func indexByKey(entries []*entry) map[string]*value {
	index := make(map[string]*value, len(entries))
	for _, e := range entries {
		index[e.key] = e.value
	}
	return index
}
