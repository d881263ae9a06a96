package screen

import (
	"os"
	"testing"
)

func TestEffectsNeedATerminalThatWantsThem(t *testing.T) {
	terminal, err := os.OpenFile("/dev/ptmx", os.O_RDWR, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer terminal.Close()
	for _, test := range []struct {
		noColor, term string
		want          bool
	}{{"", "xterm", true}, {"1", "xterm", false}, {"", "dumb", false}} {
		t.Setenv("NO_COLOR", test.noColor)
		t.Setenv("TERM", test.term)
		if got := Of(terminal).Effects; got != test.want || Of(t.Output()).Effects {
			t.Errorf("%+v: got %v", test, got)
		}
	}
}
