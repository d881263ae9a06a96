// Package filter selects items from slices.
package filter

import "slices"

// Where returns the items that keep accepts, in a new slice.
func Where[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}
