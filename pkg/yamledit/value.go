package yamledit

import (
	"slices"

	"go.yaml.in/yaml/v3"
)

// Shape is what kind of thing a value is.
type Shape int

// The shapes.
const (
	Null Shape = iota
	String
	// Bare is a number or a boolean.
	Bare
	Map
	List
)

// Value is what a piece of YAML means, with aliases and merge keys resolved.
// Its read-only methods accept nil, which stands for an absent value.
type Value struct {
	Shape   Shape
	Text    string
	Entries []*Entry
	Items   []*Value
	// node is where the value is written, and nil for one that the caller made.
	node *yaml.Node
	// Origin is the map entry that this {name, value} item replaces.
	Origin *Entry
	// Dropped marks a document that goes.
	Dropped bool
	// removed holds the entries that the caller took out.
	removed []*Entry
}

// Entry is a key of a map, with its value.
type Entry struct {
	Key   string
	Value *Value
	// keyNode is where the key is written, and nil for an entry that the caller added.
	keyNode *yaml.Node
	// Origin is the entry that this one takes the place, and the comments, of.
	Origin *Entry
	// After names the sibling that an added entry follows; by default it goes last.
	After string
	// LeftoverComment is set on a removed entry whose text should stay behind as a comment.
	LeftoverComment string
}

// NewString makes a string.
func NewString(text string) *Value { return &Value{Shape: String, Text: text} }

// NewMap makes a map.
func NewMap(entries ...*Entry) *Value { return &Value{Shape: Map, Entries: entries} }

// Is reports whether a value is present, and has that shape.
func (v *Value) Is(s Shape) bool { return v != nil && v.Shape == s }

// IsScalar reports whether a value is neither a map nor a list.
func (v *Value) IsScalar() bool { return !v.Is(Map) && !v.Is(List) }

// IsUnset reports whether a value is absent or null.
func (v *Value) IsUnset() bool { return v == nil || v.Shape == Null }

// Find returns the entry at a path of keys, or nil.
func (v *Value) Find(path ...string) *Entry {
	var found *Entry
	for _, key := range path {
		if v == nil {
			return nil
		}
		i := slices.IndexFunc(v.Entries, func(e *Entry) bool { return e.Key == key })
		if i < 0 {
			return nil
		}
		found = v.Entries[i]
		v = found.Value
	}
	return found
}

// Get returns the value at a path of keys, or nil.
func (v *Value) Get(path ...string) *Value {
	if e := v.Find(path...); e != nil {
		return e.Value
	}
	return nil
}

// TextAt returns the scalar at a path as it was typed, or "".
func (v *Value) TextAt(path ...string) string {
	if found := v.Get(path...); found != nil {
		return found.Text
	}
	return ""
}

// List returns the items of a list.
func (v *Value) List() []*Value {
	if v == nil {
		return nil
	}
	return v.Items
}

// Fields returns the entries of a map.
func (v *Value) Fields() []*Entry {
	if v == nil {
		return nil
	}
	return v.Entries
}

// Remove takes a key out of a map and returns its entry, or nil.
func (v *Value) Remove(key string) *Entry {
	found := v.Find(key)
	if found != nil {
		v.Entries = slices.DeleteFunc(v.Entries, func(e *Entry) bool { return e == found })
		v.removed = append(v.removed, found)
	}
	return found
}

// Set adds an entry to a map, or gives its value to the entry that has its key.
func (v *Value) Set(e *Entry) {
	if existing := v.Find(e.Key); existing != nil {
		existing.Value = e.Value
		return
	}
	v.Entries = append(v.Entries, e)
}

// Line is where a value starts, or 0.
func (v *Value) Line() int {
	switch {
	case v.Origin != nil:
		return v.Origin.Line()
	case v.node != nil:
		return v.node.Line
	}
	return 0
}

// Line is where an entry, or the one that it replaces, starts.
func (e *Entry) Line() int {
	switch {
	case e.keyNode != nil:
		return e.keyNode.Line
	case e.Origin != nil:
		return e.Origin.Line()
	}
	return e.Value.Line()
}

// Indent is the number of columns before a written key.
func (e *Entry) Indent() int { return e.keyNode.Column - 1 }

// IsQuoted reports whether a value is written in quotes.
func (v *Value) IsQuoted() bool { return v != nil && v.node != nil && isQuoted(v.node) }

// Clone returns a deep copy.
func (v *Value) Clone() *Value {
	c := &Value{Shape: v.Shape, Text: v.Text, node: v.node}
	for _, e := range v.Entries {
		c.Entries = append(c.Entries, &Entry{Key: e.Key, keyNode: e.keyNode, Value: e.Value.Clone()})
	}
	for _, item := range v.Items {
		c.Items = append(c.Items, item.Clone())
	}
	return c
}

// Equal compares meanings: the order of keys does not count, the order of items does.
func Equal(a, b *Value) bool {
	if a == nil || b == nil {
		return a == b
	}
	if a.Shape != b.Shape || a.Text != b.Text || len(a.Entries) != len(b.Entries) {
		return false
	}
	var byKey map[string]*Value
	for i, e := range a.Entries {
		other := b.Entries[i].Value
		if b.Entries[i].Key != e.Key {
			if byKey == nil {
				byKey = indexByKey(b.Entries)
			}
			other = byKey[e.Key]
		}
		if !Equal(e.Value, other) {
			return false
		}
	}
	return slices.EqualFunc(a.Items, b.Items, Equal)
}

func indexByKey(entries []*Entry) map[string]*Value {
	index := make(map[string]*Value, len(entries))
	for _, e := range entries {
		index[e.Key] = e.Value
	}
	return index
}
