package addon

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
)

// merger applies to a live value what changed between two defaults. A missing value is nil.
type merger struct {
	// requested means that the user asked for the change, so that it wins over an edit of the same field.
	requested bool
}

func same(a, b any) bool { return reflect.DeepEqual(a, b) }

func (m merger) value(old, live, next any) any {
	switch {
	case same(old, next):
		return live
	case same(old, live):
		return next
	}
	switch live := live.(type) {
	case map[string]any:
		if next, ok := next.(map[string]any); ok {
			old, _ := old.(map[string]any)
			return m.fields(old, live, next)
		}
	case []any:
		old, _ := old.([]any)
		next, _ := next.([]any)
		return m.list(old, live, next)
	}
	if m.requested {
		return next
	}
	return live
}

func (m merger) fields(old, live, next map[string]any) map[string]any {
	merged := maps.Clone(live)
	for _, name := range slices.Concat(slices.Collect(maps.Keys(old)), slices.Collect(maps.Keys(next))) {
		if value := m.value(old[name], live[name], next[name]); value != nil {
			merged[name] = value
		} else if live[name] != nil {
			delete(merged, name)
		}
	}
	return merged
}

// list merges a list item by item. It keeps the live order, and puts new items last.
func (m merger) list(old, live, next []any) []any {
	merged := []any{}
	for _, item := range live {
		if value := m.value(match(old, item), item, match(next, item)); value != nil {
			merged = append(merged, value)
		}
	}
	for _, item := range next {
		if match(live, item) == nil && m.value(match(old, item), nil, item) != nil {
			merged = append(merged, item)
		}
	}
	return merged
}

// match finds the item's counterpart in another list.
func match(list []any, item any) any {
	for _, candidate := range list {
		if identity(candidate) == identity(item) {
			return candidate
		}
	}
	return nil
}

// identity tells the items of a list apart, as the API's merge keys do. An item without a key is its whole value.
func identity(item any) string {
	fields, _ := item.(map[string]any)
	switch {
	case fields["mountPath"] != nil:
		return fmt.Sprint(fields["mountPath"])
	case fields["containerPort"] != nil:
		return fmt.Sprint(fields["containerPort"], "/", fields["protocol"])
	case fields["kind"] != nil:
		return fmt.Sprint(fields["kind"], " ", fields["namespace"], " ", fields["name"])
	case fields["name"] != nil:
		return fmt.Sprint(fields["name"])
	}
	return fmt.Sprint(item)
}
