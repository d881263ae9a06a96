package release

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
)

func siteAt(t *testing.T, url string) site {
	t.Helper()
	parsed, err := newSite(url)
	must(t, err)
	return parsed
}

func TestOfficialPath(t *testing.T) {
	const want = "https://dl.k8s.io/release/v1.34.3/bin/linux/arm64/kubelet"
	if got := siteAt(t, "").below(build{"kubelet", "v1.34.3", "arm64"}.sitePath()).String(); got != want {
		t.Errorf("got %s", got)
	}
}

func TestAMirrorMayBeNamedWithOrWithoutRelease(t *testing.T) {
	url := serve(t, pages{"/release/file": "text", "/a/release/file": "text", "/b/file": "text"})
	for given, want := range map[string]string{
		"": "/release", "/a/": "/a/release", "/a/release": "/a/release", "/b": "/b", "/b/release/": "/b",
	} {
		text, root, err := siteAt(t, url+given).find(t.Context(), "file")
		if err != nil || text != "text" || root.String() != url+want {
			t.Errorf("%q: got %q at %s, %v", given, text, root, err)
		}
	}
	_, _, err := siteAt(t, url+"/c").find(t.Context(), "file")
	expectError(t, err, url+"/c/file", "404")
}

func TestOnlyPassingFailuresAreRetried(t *testing.T) {
	for _, test := range []struct {
		status, failures, requests int32
		succeeds                   bool
	}{
		{http.StatusBadGateway, downloadAttempts - 1, downloadAttempts, true},
		{http.StatusBadGateway, downloadAttempts, downloadAttempts, false},
		{http.StatusTooManyRequests, 1, 2, true},
		{http.StatusNotFound, 1, 1, false},
	} {
		var requests atomic.Int32
		url := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if requests.Add(1) <= test.failures {
				w.WriteHeader(int(test.status))
			}
		}))
		_, err := siteAt(t, url).text(t.Context(), "file")
		if (err == nil) != test.succeeds || requests.Load() != test.requests ||
			errors.Is(err, errNotFound) != (test.status == http.StatusNotFound) {
			t.Errorf("%+v: %d requests, %v", test, requests.Load(), err)
		}
	}
}

func TestCredentialsAreSentAndNeverShown(t *testing.T) {
	guarded := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "me" || password != "secret/é" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	broken := serve(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	read := func(url, credentials string) error {
		_, err := siteAt(t, strings.Replace(url, "://", "://"+credentials+"@", 1)).text(t.Context(), "file")
		if err != nil && strings.Contains(err.Error(), "secret") {
			t.Errorf("the error gives the password away: %v", err)
		}
		return err
	}
	must(t, read(guarded, "me:secret%2F%C3%A9"))
	expectError(t, read(guarded, "me:secret"), "401", "USER:PASSWORD")
	expectError(t, read(broken, "me:secret"), "--mirror", "--binaries")
}

func TestARedirectCannotLeaveHTTPS(t *testing.T) {
	plain := serve(t, pages{"/file": "text"})
	secure := httptest.NewTLSServer(http.RedirectHandler(plain+"/file?signature=secret", http.StatusFound))
	defer secure.Close()
	client.Transport = secure.Client().Transport
	defer func() { client.Transport = nil }()

	_, err := siteAt(t, secure.URL).text(t.Context(), "file")

	expectError(t, err, "from HTTPS to plain HTTP")
	if err != nil && strings.Contains(err.Error(), "secret") {
		t.Errorf("the error gives the signature away: %v", err)
	}
}

func TestABrokenDownloadStartsAgain(t *testing.T) {
	const content = "the whole program"
	var requests atomic.Int32
	url := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case strings.HasSuffix(r.URL.Path, ".sha256"):
			_, _ = io.WriteString(w, checksumOf(content))
		case requests.Add(1) == 1:
			w.Header().Set("Content-Length", "1000")
			_, _ = io.WriteString(w, "more bytes than the program has, and fewer than promised")
		default:
			_, _ = io.WriteString(w, content)
		}
	}))
	file, err := downloaderFrom(t, Source{Mirror: url}).open(t.Context(), build{"kubeadm", "v1.34.3", "amd64"})
	must(t, err)
	if got, err := io.ReadAll(file); string(got) != content || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}
