//go:build linux

package lab

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// releaseServer serves version 1.33.4, where each program's content is its name.
func releaseServer(t *testing.T, checksumOf func(program string) string) string {
	t.Helper()
	mux := http.NewServeMux()
	for _, program := range kubernetesPrograms {
		path := "GET /release/v1.33.4/bin/linux/" + runtime.GOARCH + "/" + program
		mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, program) })
		mux.HandleFunc(path+".sha256", func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, checksumOf(program))
		})
	}
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL
}

func checksum(content string) string { return fmt.Sprintf("%x\n", sha256.Sum256([]byte(content))) }

func TestDownloadRelease(t *testing.T) {
	dir := t.TempDir()
	if err := downloadRelease(t.Context(), releaseServer(t, checksum), "1.33.4", dir); err != nil {
		t.Fatal(err)
	}
	for _, program := range kubernetesPrograms {
		path := filepath.Join(dir, program)
		if content, err := os.ReadFile(path); err != nil || string(content) != program {
			t.Errorf("%s holds %q, %v", program, content, err)
		}
		if !onPath(path) {
			t.Errorf("%s is not executable", program)
		}
	}
}

func TestDownloadReleaseRefusesABadChecksum(t *testing.T) {
	for name, published := range map[string]string{"wrong": checksum("something else"), "empty": ""} {
		t.Run(name, func(t *testing.T) {
			site := releaseServer(t, func(program string) string {
				if program == "kubelet" {
					return published
				}
				return checksum(program)
			})
			dir := t.TempDir()
			if err := downloadRelease(t.Context(), site, "1.33.4", dir); !errors.Is(err, errChecksum) {
				t.Errorf("got %v, want a checksum error", err)
			}
			if exists(filepath.Join(dir, "kubelet")) {
				t.Error("the unverified kubelet was kept")
			}
		})
	}
}

func TestDownloadReleaseOfAnUnknownVersion(t *testing.T) {
	err := downloadRelease(t.Context(), releaseServer(t, checksum), "1.33.99", t.TempDir())
	if err == nil || !strings.Contains(err.Error(), "404") {
		t.Errorf("got %v, want a 404", err)
	}
}
