package release

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"
)

func TestValidate(t *testing.T) {
	dir := tree(t, map[string]string{"kubeadm": ""})
	for _, source := range []Source{
		{}, {Dir: dir}, {Mirror: "http://[fd00::1]:8080/"}, {Mirror: "https://me:s%2Fcret@mirror.invalid/镜像"},
	} {
		if err := source.Validate(); err != nil {
			t.Errorf("%+v: %v", source, err)
		}
	}
	for source, want := range map[Source]string{
		{Dir: dir, Mirror: "https://mirror.invalid"}:     "only one",
		{Dir: filepath.Join(dir, "missing")}:             "must name a directory",
		{Dir: filepath.Join(dir, "kubeadm")}:             "must name a directory",
		{Mirror: "mirror.invalid/kubernetes"}:            "must be a URL",
		{Mirror: "file:///srv/kubernetes"}:               "must be a URL",
		{Mirror: "https://"}:                             "must be a URL",
		{Mirror: "https://me:secret%@mirror.invalid"}:    "percent-encoded",
		{Mirror: "https://me:123/secret@mirror.invalid"}: "percent-encoded",
		{Mirror: "https://mirror.invalid/?token=secret"}: "? or #",
	} {
		err := source.Validate()
		expectError(t, err, want)
		if err != nil && strings.Contains(err.Error(), "secret") {
			t.Errorf("the error gives the password away: %v", err)
		}
	}
}

func TestLatestOnASite(t *testing.T) {
	source := Source{Mirror: serve(t, pages{
		"/stable-1.34.txt": "v1.34.3\n", "/stable-1.35.txt": "<html>Sign in</html>", "/stable-1.36.txt": "v1.37.0",
	})}
	if got, err := source.Latest(t.Context(), 34); got != "v1.34.3" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
	for _, minor := range []uint{35, 36} {
		_, err := source.Latest(t.Context(), minor)
		expectError(t, err, "name the version in full")
	}
	if _, err := source.Latest(t.Context(), 37); !errors.Is(err, ErrNoRelease) {
		t.Errorf("the error is %v", err)
	}
}

func TestLatestInADirectory(t *testing.T) {
	source := Source{Dir: tree(t, map[string]string{
		"v1.34.9/a": "", "v1.34.10/a": "", "v1.34.11-rc.0/a": "", "v1.34.12": "a file", "1.34.13/a": "",
		"v1.35.0/a": "",
	})}
	if got, err := source.Latest(t.Context(), 34); got != "v1.34.10" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
	if _, err := source.Latest(t.Context(), 3); !errors.Is(err, ErrNoRelease) {
		t.Errorf("the error is %v", err)
	}
}
