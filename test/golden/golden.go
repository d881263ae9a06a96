// Package golden compares text with a file that `make reference` rewrites.
package golden

import (
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var update = flag.Bool("update", false, "rewrite the golden files")

// Expect fails the test unless the file holds the text.
func Expect(tb testing.TB, path, text string) {
	tb.Helper()
	if *update {
		if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
			tb.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			tb.Fatal(err)
		}
	}
	saved, err := os.ReadFile(path)
	if err != nil {
		tb.Fatalf("%v; run `make reference`", err)
	}
	if diff := cmp.Diff(string(saved), text); diff != "" {
		tb.Errorf("%s differs (-saved +got); if that is meant, run `make reference`:\n%s", path, diff)
	}
}
