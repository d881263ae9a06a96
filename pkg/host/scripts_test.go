//go:build linux

package host

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// launch runs a script here as it runs on a node, with the last bytes of its input cut off.
func launch(t *testing.T, script string, stdin []byte, cut int, args ...string) (output, status string) {
	t.Helper()
	input := append([]byte(script), stdin...)
	cmd := exec.Command("sh",
		append([]string{"-c", launchScript, "sh", "END", strconv.Itoa(len(script)), "", "test"}, args...)...)
	cmd.Env, cmd.Stdin = append(os.Environ(), "LC_ALL=C"), bytes.NewReader(input[:len(input)-cut])
	stdout, _ := cmd.Output() // only the marker counts
	output, status, _ = strings.Cut(strings.TrimPrefix(string(stdout), "+"), "\nEND ")
	return output, status
}

func own(path string, data string) File {
	return File{Path: path, Kind: Regular, Mode: 0o640, UID: os.Getuid(), GID: os.Getgid(), Data: []byte(data)}
}

func TestHalfAScriptDoesNotRun(t *testing.T) {
	if output, status := launch(t, "echo one; echo two", nil, 5); output != "" || status != "" {
		t.Errorf("got %q, %q", output, status)
	}
}

func TestFilesRoundTrip(t *testing.T) {
	dir := t.TempDir()
	files := []File{
		own(dir+"/new/a $(b) 'c' *", "\x00binary\nend\n"), own(dir+"/-empty", ""),
		own(dir+"/.hidden", strings.Repeat("x", 300_000)),
	}
	stream, err := encodeFiles(files)
	if _, status := launch(t, writeScript, stream, 0); err != nil || status != "0 end" {
		t.Fatal(status, err)
	}
	listing, _ := launch(t, readScript, nil, 0, strconv.Itoa(MaxFileSize), "2", dir, dir+"/missing")
	read, err := parseFiles([]byte(listing))
	if err != nil || len(read) != len(files)+2 {
		t.Fatalf("read %d entries: %v", len(read), err)
	}
	for _, file := range files {
		if got := read[file.Path]; !bytes.Equal(got.Data, file.Data) || got.Mode != file.Mode {
			t.Errorf("%s came back with mode %o and %d bytes", file.Path, got.Mode, len(got.Data))
		}
	}
}

func TestWriteKeepsWhatIsThere(t *testing.T) {
	dir := t.TempDir()
	target, link := filepath.Join(dir, "target"), filepath.Join(dir, "link")
	if err := errors.Join(os.WriteFile(target, []byte("old"), 0o600), os.Symlink(target, link)); err != nil {
		t.Fatal(err)
	}
	stream, _ := encodeFiles([]File{own(link, "new content")})
	for _, test := range []struct {
		cut          int
		status, want string
	}{{8, "1 end", "old"}, {0, "0 end", "new content"}} {
		_, status := launch(t, writeScript, stream, test.cut)
		content, _ := os.ReadFile(target)
		info, _ := os.Stat(target)
		entries, _ := os.ReadDir(dir)
		if status != test.status || string(content) != test.want || info.Mode() != 0o600 || len(entries) != 2 {
			t.Errorf("cut by %d: status %q, content %q, mode %s, %d entries", test.cut, status, content,
				info.Mode(), len(entries))
		}
	}
}
