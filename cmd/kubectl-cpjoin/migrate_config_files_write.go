package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// rewriteFiles replaces each file atomically. All are written beside their originals before any is
// renamed, so a full disk or a locked directory leaves every file as it was.
func rewriteFiles(files []migratedFile, say func(format string, args ...any)) error {
	var staged []string
	defer func() {
		for _, temporary := range staged {
			_ = os.Remove(temporary)
		}
	}()
	for _, file := range files {
		temporary, err := stageFile(file)
		if err != nil {
			return fmt.Errorf("cannot rewrite %s, so no file was written: %w", file.name, err)
		}
		staged = append(staged, temporary)
	}
	for _, file := range files {
		if err := os.Rename(staged[0], realPath(file.name)); err != nil {
			return fmt.Errorf("cannot replace %s: %w", file.name, err)
		}
		staged = staged[1:]
		say("migrated %s", file.name)
		if hasOtherLinks(file.info) {
			say("warning: %s: it was a hard link, and its other names keep the old text until they are migrated too",
				file.name)
		}
	}
	return nil
}

// stageFile writes a file's new text beside it, or beside its target if it is a symbolic link.
func stageFile(file migratedFile) (string, error) {
	target := realPath(file.name)
	switch now, err := os.Stat(target); {
	case !file.info.Mode().IsRegular():
		return "", errors.New("it is not a regular file")
	case err != nil:
		return "", err
	case !os.SameFile(now, file.info) || now.Size() != file.info.Size() || !now.ModTime().Equal(file.info.ModTime()):
		return "", errors.New("it changed while it was being migrated; run the command again")
	}

	temporary, err := os.CreateTemp(filepath.Dir(target), ".cpjoin-*.bak")
	if err != nil {
		return "", err
	}
	if err := errors.Join(fillFile(temporary, target, file), temporary.Close()); err != nil {
		_ = os.Remove(temporary.Name())
		return "", err
	}
	return temporary.Name(), nil
}

func fillFile(temporary *os.File, original string, file migratedFile) error {
	if _, err := temporary.Write(file.Output); err != nil {
		return err
	}
	if err := copyOwnership(temporary, original, file.info); err != nil {
		return err
	}
	if err := temporary.Chmod(
		file.info.Mode() & (fs.ModePerm | fs.ModeSetuid | fs.ModeSetgid | fs.ModeSticky)); err != nil {
		return err
	}
	return temporary.Sync()
}
