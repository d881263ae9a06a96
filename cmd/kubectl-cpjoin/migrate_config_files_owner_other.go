//go:build !linux && !darwin

package main

import (
	"io/fs"
	"os"
)

// copyOwnership does nothing here: the new file gets the access rules of its directory.
func copyOwnership(*os.File, string, fs.FileInfo) error { return nil }

func hasOtherLinks(fs.FileInfo) bool { return false }
