package screen

import (
	"os"
	"testing"
)

func TestNoColorLeavesTheLiveRows(t *testing.T) {
	terminal, err := os.OpenFile("/dev/ptmx", os.O_RDWR, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer terminal.Close()
	for _, test := range []struct {
		noColor, term string
		live, colour  bool
	}{{"", "xterm", true, true}, {"1", "xterm", true, false}, {"", "dumb", false, false}} {
		t.Setenv("NO_COLOR", test.noColor)
		t.Setenv("TERM", test.term)
		if got := Of(terminal); got.Live != test.live || got.Colour != test.colour || Of(t.Output()).Live {
			t.Errorf("%+v: got %v", test, got)
		}
	}
}
