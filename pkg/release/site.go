package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/cpjoin/cpjoin/pkg/retry"
)

const (
	officialSite     = "https://dl.k8s.io/release"
	downloadAttempts = 3
	silenceTimeout   = 20 * time.Second
	longestText      = 4096
	mostRedirects    = 10
)

var errNotFound = errors.New("not found")

// client fetches from a release site. It keeps to HTTPS once it has it, since nothing else authenticates a checksum.
var client = &http.Client{CheckRedirect: func(next *http.Request, earlier []*http.Request) error {
	if earlier[len(earlier)-1].URL.Scheme == "https" && next.URL.Scheme != "https" {
		return errors.New("redirected from HTTPS to plain HTTP")
	}
	if len(earlier) >= mostRedirects {
		return errors.New("too many redirects")
	}
	return nil
}}

// site is the root of a tree like dl.k8s.io/release. It prints without its credentials.
type site struct{ root *url.URL }

func newSite(mirror string) (site, error) {
	// Errors never quote the URL, which may hold a password.
	root, err := url.Parse(strings.TrimRight(cmp.Or(mirror, officialSite), "/"))
	switch {
	case err != nil, root.Scheme != "http" && root.Scheme != "https", root.Hostname() == "",
		strings.ContainsAny(root.Host, `"\`),
		strings.Contains(root.Path, "@"):
		return site{}, errors.New("--mirror must be a URL such as https://mirror.example.com/kubernetes, " +
			"with any special characters of a password percent-encoded")
	case root.RawQuery != "" || root.ForceQuery || root.Fragment != "":
		return site{}, errors.New(
			"--mirror cannot have a ? or # part: give credentials as https://USER:PASSWORD@HOST/PATH")
	}
	return site{root}, nil
}

func (s site) String() string {
	public := *s.root
	public.User = nil
	return public.String()
}

func (s site) below(path string) site { return site{s.root.JoinPath(path)} }

// find reads a short file, and returns the root that has it: the one given, or that with /release added or dropped.
func (s site) find(ctx context.Context, path string) (string, site, error) {
	text, err := s.text(ctx, path)
	if _, refused := errors.AsType[*statusError](err); !refused || s.String() == officialSite {
		return text, s, err
	}
	other := s.below("release")
	if strings.HasSuffix(s.root.Path, "/release") {
		other = s.below("..")
	}
	text, otherErr := other.text(ctx, path)
	if otherErr != nil {
		return "", s, err
	}
	return text, other, nil
}

func (s site) text(ctx context.Context, path string) (text string, err error) {
	err = s.get(ctx, path, func(body io.Reader) error {
		data, err := io.ReadAll(io.LimitReader(body, longestText))
		text = string(data)
		return err
	})
	return text, err
}

// get gives a file's content to consume, again from the start if the download breaks.
func (s site) get(ctx context.Context, path string, consume func(io.Reader) error) error {
	file, attempts := s.below(path), 0
	err := retry.Until(ctx, func(ctx context.Context) error {
		err := file.request(ctx, consume)
		status, answered := errors.AsType[*statusError](err)
		attempts++
		if attempts == downloadAttempts || answered && !status.mayPass() {
			return retry.Permanent(err)
		}
		return err
	})
	if _, unreachable := errors.AsType[*url.Error](err); unreachable {
		return fmt.Errorf(
			"%w; name a site that this machine can reach and trusts with --mirror, or a directory with --binaries", err)
	}
	if err != nil {
		return fmt.Errorf("downloading %s: %w", file, err)
	}
	return nil
}

func (s site) request(ctx context.Context, consume func(io.Reader) error) error {
	ctx, abandon := context.WithCancelCause(ctx)
	defer abandon(nil)
	silence := time.AfterFunc(silenceTimeout, func() { abandon(fmt.Errorf("nothing came for %s", silenceTimeout)) })
	defer silence.Stop()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.String(), nil)
	if err != nil {
		return err
	}
	if user := s.root.User; user != nil {
		password, _ := user.Password()
		request.SetBasicAuth(user.Username(), password)
	}
	response, err := client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		failure.URL = s.String() // a redirect's target may be signed
	}
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return &statusError{response.StatusCode}
	}
	return consume(io.TeeReader(response.Body, postponer{silence}))
}

// postponer puts a timer off whenever it is written to.
type postponer struct{ timer *time.Timer }

func (p postponer) Write(data []byte) (int, error) {
	p.timer.Reset(silenceTimeout)
	return len(data), nil
}

type statusError struct{ code int }

func (e *statusError) Is(target error) bool {
	return target == errNotFound && e.code == http.StatusNotFound
}

func (e *statusError) mayPass() bool {
	return e.code >= http.StatusInternalServerError || e.code == http.StatusTooManyRequests
}

func (e *statusError) Error() string {
	text := fmt.Sprintf("%d %s", e.code, http.StatusText(e.code))
	if e.code == http.StatusUnauthorized || e.code == http.StatusForbidden {
		return text + " (credentials go in --mirror, as https://USER:PASSWORD@HOST/PATH)"
	}
	return text
}
