package guard

import (
	"context"
	"maps"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/host"
)

// State says who will undo a guarded change.
type State string

// The states of a guard that exists.
const (
	Armed State = "armed"
	Held  State = "held"
)

// Fired is a guard of which only the report is left. Restore clears that.
const Fired State = "fired"

// List returns the guards that exist on a node, by name.
func List(ctx context.Context, on *host.Host) (map[string]State, error) {
	guards, err := Traces(ctx, on)
	maps.DeleteFunc(guards, func(_ string, state State) bool { return state == Fired })
	return guards, err
}

// Traces is List with the guards that have fired.
func Traces(ctx context.Context, on *host.Host) (map[string]State, error) {
	output, err := on.Run(ctx, host.Script{Name: "guard", Text: script, Args: []string{"list", "all"}})
	guards := map[string]State{}
	for line := range strings.Lines(string(output)) {
		name, state, _ := strings.Cut(strings.TrimSpace(line), " ")
		guards[name] = State(state)
	}
	return guards, err
}
