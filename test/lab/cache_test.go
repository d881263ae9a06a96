//go:build linux

package lab

import (
	"errors"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
)

func TestCachedBuildsOnce(t *testing.T) {
	t.Setenv("CPJOIN_LAB_DIR", t.TempDir())
	var builds atomic.Int32
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			dir, err := cached(t.Context(), "thing", func(dir string) error {
				builds.Add(1)
				return writeFile(filepath.Join(dir, "done"), nil, 0o644)
			})
			if err != nil || !exists(filepath.Join(dir, "done")) {
				t.Errorf("got %q, %v, want a finished directory", dir, err)
			}
		})
	}
	callers.Wait()
	if builds.Load() != 1 {
		t.Errorf("built %d times", builds.Load())
	}
}

func TestCachedKeepsNothingOfAFailedBuild(t *testing.T) {
	t.Setenv("CPJOIN_LAB_DIR", t.TempDir())
	failure := errors.New("out of disk")
	_, err := cached(t.Context(), "thing", func(dir string) error {
		return errors.Join(writeFile(filepath.Join(dir, "half"), nil, 0o644), failure)
	})
	if !errors.Is(err, failure) {
		t.Fatalf("got %v, want the build's error", err)
	}
	dir, err := cached(t.Context(), "thing", func(dir string) error {
		return writeFile(filepath.Join(dir, "done"), nil, 0o644)
	})
	if err != nil || exists(filepath.Join(dir, "half")) || !exists(filepath.Join(dir, "done")) {
		t.Errorf("got %q, %v, want only the second build's file", dir, err)
	}
}
