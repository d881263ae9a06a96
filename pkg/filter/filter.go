// Package filter selects items from slices.
package filter

import "slices"

// Where returns the items that keep accepts, in a new slice.
func Where[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}

// Last returns a copy of the items, with those that match moved to the end. The order is otherwise kept.
func Last[T any](items []T, matches func(T) bool) []T {
	var first, last []T
	for _, item := range items {
		if matches(item) {
			last = append(last, item)
		} else {
			first = append(first, item)
		}
	}
	return append(first, last...)
}
