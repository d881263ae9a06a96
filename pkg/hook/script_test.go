package hook

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestAScriptRunsAsPeopleSaveIt(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("a node runs Linux")
	}
	const plain = "read -r line || echo \"$CPJOIN_NODE has no input\" >&2\nexit 3"
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain + "\r\n")
	for name, file := range map[string]string{
		"no #! line": plain, "UTF-16": wide, "through env": "#!/usr/bin/env sh\n" + plain,
		"from Windows": "\ufeff#! /bin/sh -u\r\n" + strings.ReplaceAll(plain, "\n", "\r\n") + "\r\n",
	} {
		text, err := ScriptText([]byte(file))
		saved := filepath.Join(t.TempDir(), "stdin")
		if err := errors.Join(err, os.WriteFile(saved, []byte(text), 0o600)); err != nil {
			t.Fatal(name, err)
		}
		cmd := exec.CommandContext(t.Context(), "sh", "-c", `exec sh -c "$1" run 'CPJOIN_NODE=n $1' <"$2"`, "sh",
			runScript, saved)
		if output, _ := cmd.Output(); string(output) != "n $1 has no input\n" || cmd.ProcessState.ExitCode() != 3 {
			t.Errorf("%s: got %q, and %s", name, output, cmd.ProcessState)
		}
	}
}

func TestWhatIsNoScriptIsRefused(t *testing.T) {
	for _, file := range []string{"", " \r\n", "\x7fELF\x02\x01\x01\x00\x00\x00 and so on"} {
		if _, err := ScriptText([]byte(file)); err == nil {
			t.Errorf("%q was taken", file)
		}
	}
}

func TestTheLogComesInWholeLines(t *testing.T) {
	var got []string
	log := &lineWriter{write: func(line string) { got = append(got, line) }}
	for _, part := range []string{"on", "e\r\n10%\r", "100%\nthr", "ee"} {
		_, _ = log.Write([]byte(part))
	}
	log.flush()
	if !slices.Equal(got, []string{"one", "100%", "three"}) {
		t.Errorf("got %q", got)
	}
}
