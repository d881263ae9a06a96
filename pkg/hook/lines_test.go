package hook

import (
	"fmt"
	"slices"
	"testing"
)

func TestOutputIsPassedOnInWholeLines(t *testing.T) {
	var got []string
	lines := &lineWriter{write: func(line string) { got = append(got, line) }}
	for _, piece := range []string{"one", " line\r\n10%\r", "100%\nno end"} {
		fmt.Fprint(lines, piece)
	}
	lines.flush()
	if want := []string{"one line", "100%", "no end"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
