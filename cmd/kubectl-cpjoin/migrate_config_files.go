package main

import (
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"github.com/spf13/pflag"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/cpjoin/cpjoin/pkg/configfile"
)

// fileMigration is migrate-config with -f.
type fileMigration struct {
	streams                      genericiooptions.IOStreams
	paths, excluded              []string
	kubernetesVersion            string
	inPlace, diff, check, strict bool

	// target is the minor of kubernetesVersion, or 0.
	target uint
	// broken counts the errors that stop every write, and left the files that are only left as they are.
	broken, left int
}

type migratedFile struct {
	configInput
	configfile.Result
}

func (file migratedFile) isOld() bool { return file.Changed || file.StillOld }

// diff is one that patch can apply, unless the file is UTF-16.
func (file migratedFile) diff() string {
	name := filepath.ToSlash(file.name)
	if strings.Contains(name, " ") {
		name += "\t" // Without it, patch ends the name at the space.
	}
	before, after := string(file.content), string(file.Output)
	if isUTF16 := slices.Contains(file.content, 0); isUTF16 {
		before, after = configfile.Text(file.content), configfile.Text(file.Output)
	}
	return udiff.Unified(name, name, before, after)
}

func (f *fileMigration) addFlags(flags *pflag.FlagSet) {
	flags.StringArrayVarP(&f.paths, "filename", "f", nil,
		"File or directory to migrate, or - for standard input; may be repeated")
	flags.BoolVar(&f.inPlace, "in-place", false, "Rewrite the files instead of printing them")
	flags.BoolVar(&f.diff, "diff", false, "Print a unified diff instead of the result")
	flags.BoolVar(&f.check, "check", false, "Write nothing; exit 1 if a file is old, 2 on an error")
	flags.BoolVar(&f.strict, "strict", false, "Treat an unknown or misplaced field as an error")
	flags.StringArrayVar(&f.excluded, "exclude", nil,
		"Pattern of files or directories to skip inside a directory, such as '*.py' or test/old; may be repeated")
	flags.StringVar(&f.kubernetesVersion, "kubernetes-version", "",
		"Version that the files are going to; with it, --in-place also rewrites those that pin one older than 1.31")
}

func (f *fileMigration) validate() (err error) {
	switch {
	case f.inPlace && f.check:
		return errors.New("--check writes nothing, so it cannot be used with --in-place")
	case f.inPlace && slices.Contains(f.paths, standardInput):
		return errors.New("--in-place cannot rewrite standard input; name a file, or leave it out to print the result")
	}
	for _, pattern := range f.excluded {
		if _, err := path.Match(filepath.ToSlash(pattern), ""); err != nil || pattern == "" {
			return fmt.Errorf("--exclude %q is not a pattern; give one such as '*.py' or test/old", pattern)
		}
	}
	f.target, err = f.targetMinor()
	return err
}

func (f *fileMigration) run() error {
	if err := f.validate(); err != nil {
		return couldNotTell(err)
	}
	files := f.migrateAll()
	changed := slices.DeleteFunc(slices.Clone(files), func(file migratedFile) bool { return !file.Changed })
	if f.broken > 0 && !f.check {
		if f.inPlace {
			return couldNotTell(errors.New("no file was written"))
		}
		return exitError{code: 2}
	}
	if err := f.deliver(files, changed); err != nil {
		return couldNotTell(err)
	}
	switch {
	case f.broken+f.left > 0:
		return exitError{code: 2}
	case f.check && slices.ContainsFunc(files, migratedFile.isOld):
		return exitError{code: 1}
	case len(files) == 0:
		f.say("warning: no kubeadm configuration found")
	}
	return nil
}

// migrateAll migrates every input in memory, and reports each problem.
func (f *fileMigration) migrateAll() []migratedFile {
	var files []migratedFile
	for input, err := range f.inputs() {
		var result configfile.Result
		if err == nil {
			result, err = configfile.Migrate(input.name, input.content)
		}
		if err != nil {
			f.fail(err)
			continue
		}
		if input.discovered && !result.Found {
			continue
		}
		if !result.Found && len(result.Warnings) == 0 {
			f.say("warning: %s: no kubeadm document found", input.name)
		}
		for _, warning := range result.Warnings {
			if f.strict && warning.BadField {
				f.fail(errors.New(warning.String()))
			} else {
				f.say("warning: %s", warning)
			}
		}
		file := migratedFile{input, result}
		f.honourPin(&file)
		files = append(files, file)
	}
	return files
}

func (f *fileMigration) fail(err error) {
	if refusal := (*configfile.Error)(nil); errors.As(err, &refusal) && refusal.Template {
		f.left++
	} else {
		f.broken++
	}
	f.say("error: %v", err)
}

func (f *fileMigration) say(format string, args ...any) {
	fmt.Fprintf(f.streams.ErrOut, format+"\n", args...)
}

func (f *fileMigration) deliver(files, changed []migratedFile) error {
	if f.diff {
		for _, file := range changed {
			if _, err := io.WriteString(f.streams.Out, file.diff()); err != nil {
				return err
			}
		}
	}
	switch {
	case f.inPlace:
		return rewriteFiles(changed, f.say)
	case f.diff:
		return nil
	case f.check:
		for _, file := range files {
			if !file.isOld() {
				continue
			}
			if _, err := fmt.Fprintf(f.streams.Out, "%s needs migration\n", file.name); err != nil {
				return err
			}
		}
		return nil
	case len(files) == 1:
		_, err := f.streams.Out.Write(files[0].Output)
		return err
	}
	_, err := io.WriteString(f.streams.Out, joinAsStream(files))
	return err
}

// joinAsStream makes one UTF-8 YAML stream of several files.
func joinAsStream(files []migratedFile) string {
	var stream strings.Builder
	for i, file := range files {
		text := configfile.Text(file.Output)
		if i > 0 && !strings.HasPrefix(text, "---") {
			stream.WriteString("---\n")
		}
		stream.WriteString(text)
		if !strings.HasSuffix(text, "\n") {
			stream.WriteString("\n")
		}
	}
	return stream.String()
}
