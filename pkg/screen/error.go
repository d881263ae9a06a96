package screen

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fatih/color"

	"github.com/cpjoin/cpjoin/pkg/operation"
)

// Stop is an error that says what it leaves the user with. Either part may be empty.
type Stop struct {
	Err         error
	State, Next string
}

func (s *Stop) Error() string { return s.Err.Error() }
func (s *Stop) Unwrap() error { return s.Err }

// Error prints the cause and, for a Stop, the state that the cluster is in and the next command.
func (s Screen) Error(err error) {
	const column = len("error: ")
	fmt.Fprintln(s.Out, s.labelled(s.paint("error:", color.FgRed), column, err.Error()))
	stop, explained := errors.AsType[*Stop](err)
	if !explained {
		return
	}
	for _, row := range [][2]string{{"state:", stop.State}, {"next:", stop.Next}} {
		if row[1] != "" {
			fmt.Fprintln(s.Out, s.labelled(s.paint(row[0], color.Bold), column, row[1]))
		}
	}
}

// StateAfter says how a failed run has left the cluster.
func StateAfter(failure *operation.Failure) string {
	var parts []string
	for _, standing := range []struct {
		operation.Standing
		nodes, rest string
	}{
		{operation.Finished, "finished on", ""},
		{operation.PartWay, "part way on", "the cluster as a whole is part way"},
		{operation.RolledBack, "rolled back on", ""},
		{operation.Untouched, "this run changed nothing on", ""},
	} {
		nodes := slices.Clone(failure.Standings[standing.Standing])
		if i := slices.Index(nodes, operation.WholeCluster); i >= 0 {
			if nodes = slices.Delete(nodes, i, i+1); standing.rest != "" {
				parts = append(parts, standing.rest)
			}
		}
		var alike operation.Alike[string]
		for _, node := range nodes {
			extent := ""
			if step := failure.Reached[node]; step != "" && standing.Standing == operation.PartWay {
				extent = `, as far as "` + step + `"`
			}
			alike.Add(node, extent, extent)
		}
		for _, group := range alike.Groups {
			parts = append(parts, standing.nodes+" "+operation.SomeOf(group.Nodes)+group.Value)
		}
	}
	if len(parts) == 0 {
		return "the run has stopped after the steps that are shown as done"
	}
	return strings.Join(parts, "; ")
}
