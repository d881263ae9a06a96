//go:build linux

package host

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAnUploadAppearsWholeOrNotAtAll(t *testing.T) {
	dir := t.TempDir()
	path, content := filepath.Join(dir, "a $file é"), strings.Repeat("\x00binary\n", 300_000)
	for _, test := range []struct {
		sent, kept    string
		status, files int
	}{
		{sent: content[1:], status: statusCutShort},
		{sent: content, kept: content, files: 1},
		{sent: "", kept: content, status: statusCutShort, files: 1},
	} {
		_, output := launch(t, uploadScript, []byte(test.sent), 0, fmt.Sprint(len(content)), path)
		kept, _ := os.ReadFile(path)
		entries, _ := os.ReadDir(dir)
		if output != fmt.Sprintf("%d end", test.status) || string(kept) != test.kept || len(entries) != test.files {
			t.Errorf("sending %d bytes printed %q, and left %d bytes and %v", len(test.sent), output,
				len(kept), entries)
		}
	}
	if info, err := os.Stat(path); err != nil || info.Mode() != 0o600 {
		t.Errorf("the file is not private: %v, %v", info, err)
	}
}
