package host

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestJobResult(t *testing.T) {
	j := &job{host: &Host{Node: "n1"}, script: Script{Name: "work", Timeout: time.Minute}}
	for _, test := range []struct{ ending, output, err string }{
		{"exit 0 4\na\nb\nwarning", "a\nb\n", "<nil>"},
		{"exit 3 1\naoops\n", "a", "work on n1 failed with status 3: oops"},
		{"timeout 0 1\naslow", "a", "stopped after 1m0s"},
		{"lost\n", "", "did not run to its end"},
		{"absent\n", "", "did not run to its end"},
		{"exit 0 9\nshort", "", "did not run to its end"},
	} {
		if output, err := j.result([]byte(test.ending)); string(output) != test.output ||
			!strings.Contains(fmt.Sprint(err), test.err) {
			t.Errorf("%q: got %q, %v", test.ending, output, err)
		}
	}
}

func TestAJobNameIsNoPath(t *testing.T) {
	for _, name := range []string{"", "..", "a/b", "-a", "a b"} {
		if _, err := new(Host).RunDetached(t.Context(), name, Script{}); err == nil {
			t.Errorf("%q was taken", name)
		}
	}
}
