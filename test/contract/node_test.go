//go:build linux

package contract

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/cpjoin/cpjoin/pkg/host"
)

func (n node) must(err error) {
	n.Helper()
	if err != nil {
		n.Fatal(err)
	}
}

func (n node) path(name string) string { return n.dir + "/" + name }

func (n node) file(name, text string, mode fs.FileMode) host.File {
	file := host.NewFile(n.path(name), []byte(text), mode)
	file.UID, file.GID = os.Getuid(), os.Getgid()
	return file
}

func (n node) put(name, text string) {
	n.Helper()
	n.must(n.Write(n.Context(), n.file(name, text, 0o640)))
}

// expectTree compares all that is below the test's directory, as "dir/" and "file=content".
func (n node) expectTree(want ...string) {
	n.Helper()
	files, err := n.Read(n.Context(), 5, n.dir)
	n.must(err)
	var got []string
	for _, file := range files.Below(n.dir) {
		name := strings.TrimPrefix(file.Path, n.dir+"/")
		if file.Kind == host.Directory {
			got = append(got, name+"/")
		} else {
			got = append(got, name+"="+string(file.Data))
		}
	}
	if !slices.Equal(got, want) {
		n.Errorf("the node has %q, want %q", got, want)
	}
}

func TestNodeWritesMakeDirectoriesAndKeepModes(t *testing.T) {
	onBothNodes(t, func(n node) {
		private := n.file("private", "", 0o700)
		private.Kind = host.Directory
		n.must(n.Write(n.Context(), n.file("a/b $(c)", "one\nend\n", 0o600), n.file(".empty", "", 0o644), private))
		n.must(n.Write(n.Context(), n.file("a/b $(c)", "two", 0o666)))
		n.expectTree(".empty=", "a/", "a/b $(c)=two", "private/")
		files, err := n.List(n.Context(), 2, n.dir)
		n.must(err)
		for name, want := range map[string]string{"a": "755", "a/b $(c)": "600", ".empty": "644", "private": "700"} {
			if file := files[n.path(name)]; fmt.Sprintf("%o", uint32(file.Mode)) != want || len(file.Data) > 0 {
				n.Errorf("%s is listed with mode %o and %d bytes, want %s and none", name, file.Mode,
					len(file.Data), want)
			}
		}
	})
}

func TestNodeReadsOnlyAsDeepAsAsked(t *testing.T) {
	onBothNodes(t, func(n node) {
		n.put("a/b/c", "deep")
		files, err := n.Read(n.Context(), 1, n.path("a"), n.path("missing"))
		if got := slices.Sorted(maps.Keys(files)); err != nil ||
			!slices.Equal(got, []string{n.path("a"), n.path("a/b")}) {
			n.Errorf("read %q, %v", got, err)
		}
		if _, err := n.ReadFile(n.Context(), n.path("a")); !errors.Is(err, fs.ErrNotExist) {
			n.Errorf("reading a directory as a file: %v", err)
		}
	})
}

func TestNodeUploadsOnlyIntoADirectoryThatExists(t *testing.T) {
	onBothNodes(t, func(n node) {
		n.put("program", "old")
		n.must(n.Upload(n.Context(), n.path("program"), strings.NewReader("new"), 3))
		var exit *host.ExitError
		if err := n.Upload(n.Context(), n.path("missing/program"), strings.NewReader("new"),
			3); !errors.As(err, &exit) {
			n.Errorf("got %v", err)
		}
		n.expectTree("program=new")
		if files, _ := n.List(n.Context(), 0, n.path("program")); files[n.path("program")].Mode != 0o600 {
			n.Errorf("it has mode %o", files[n.path("program")].Mode)
		}
	})
}

// briefly ends the heartbeats of a guard that act arms.
func (n node) briefly(act func(context.Context) error) {
	n.Helper()
	ctx, cancel := context.WithCancel(n.Context())
	defer cancel()
	n.must(act(ctx))
}
