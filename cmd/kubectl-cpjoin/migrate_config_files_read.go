package main

import (
	"io"
	"io/fs"
	"iter"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/configfile"
)

const standardInput = "-"

// In a directory, these quote or keep old configuration on purpose.
var (
	skippedDirectories = []string{".git", ".hg", ".svn"}
	skippedSuffixes    = []string{
		".md", ".mdx", ".markdown", ".rst", ".adoc", ".html", ".diff", ".patch", ".log", ".bak", ".orig", ".rej", "~",
	}
)

type configInput struct {
	name    string
	content []byte
	// info describes the file as it was when read, and is nil for standard input.
	info fs.FileInfo
	// discovered is set for a file that was found in a directory rather than named.
	discovered bool
}

// inputs yields each file once, however many of the paths lead to it.
func (f *fileMigration) inputs() iter.Seq2[configInput, error] {
	return func(yield func(configInput, error) bool) {
		seen := map[string]bool{}
		once := func(input configInput, err error) bool {
			identity := realPath(input.name)
			if err == nil && seen[identity] {
				return true
			}
			seen[identity] = true
			return yield(input, err)
		}
		for _, path := range f.paths {
			if !f.yieldPath(path, once) {
				return
			}
		}
	}
}

func (f *fileMigration) yieldPath(path string, yield func(configInput, error) bool) bool {
	if path == standardInput {
		content, err := readLimited(f.streams.In)
		return yield(configInput{name: "<stdin>", content: content}, err)
	}
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return yield(readConfigFile(path))
	}

	more := true
	// The separator makes a link to a directory count as that directory. Every error goes to yield.
	root := path + string(filepath.Separator)
	_ = filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
		switch excluded := name != root && f.excludes(name); {
		case excluded && entry != nil && entry.IsDir():
			return filepath.SkipDir
		case excluded:
		case err != nil:
			more = yield(configInput{name: name}, err)
		case entry.IsDir() && slices.Contains(skippedDirectories, entry.Name()):
			return filepath.SkipDir
		case mayBeConfigFile(name):
			input, err := readConfigFile(name)
			input.discovered = true
			if err != nil || configfile.MentionsKubeadm(input.content) {
				more = yield(input, err)
			} else if len(input.content) > configfile.MaxSize && !slices.Contains(input.content, 0) {
				f.say("warning: %s: skipped, as its first 2 MiB hold no kubeadm document", name)
			}
		}
		if !more {
			return filepath.SkipAll
		}
		return nil
	})
	return more
}

// excludes reports whether a pattern of --exclude matches the last elements of a path.
func (f *fileMigration) excludes(name string) bool {
	for tail, more := filepath.ToSlash(name), true; more; _, tail, more = strings.Cut(tail, "/") {
		if slices.ContainsFunc(f.excluded, func(pattern string) bool {
			matches, _ := path.Match(path.Clean(filepath.ToSlash(pattern)), tail) // validate has checked it.
			return matches
		}) {
			return true
		}
	}
	return false
}

// mayBeConfigFile reports whether a file is worth reading.
// Documentation, backups, directories, pipes, devices and dangling links are not.
func mayBeConfigFile(name string) bool {
	lower := strings.ToLower(name)
	if slices.ContainsFunc(skippedSuffixes, func(suffix string) bool { return strings.HasSuffix(lower, suffix) }) {
		return false
	}
	info, err := os.Stat(name)
	return os.IsPermission(err) || err == nil && info.Mode().IsRegular()
}

func readConfigFile(name string) (configInput, error) {
	input := configInput{name: name}
	file, err := os.Open(name)
	if err != nil {
		return input, err
	}
	defer file.Close()
	input.info, err = file.Stat()
	if err != nil {
		return input, err
	}
	input.content, err = readLimited(file)
	return input, err
}

// readLimited reads just enough for Migrate to tell that an input is too large.
func readLimited(r io.Reader) ([]byte, error) {
	return io.ReadAll(io.LimitReader(r, configfile.MaxSize+1))
}

// realPath resolves a path as far as it can.
func realPath(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	return path
}
