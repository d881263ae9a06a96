package outage

import (
	"context"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"
	"time"

	"k8s.io/client-go/rest"
)

func expect(t *testing.T, got *Error, want string) {
	t.Helper()
	if (got == nil) != (want == "") || got != nil && !strings.Contains(got.Error(), want) {
		t.Errorf("got %v, want %q", got, want)
	}
}

func TestWhatAServerDoes(t *testing.T) {
	answer := func(status int, body string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { http.Error(w, body, status) }
	}
	for want, handler := range map[string]http.HandlerFunc{
		"":                                 answer(http.StatusForbidden, ""),
		"reports that etcd has failed":     answer(500, "[+]ping ok\n[-]etcd failed: reason withheld"),
		"these checks fail: informer-sync": answer(500, "[+]etcd ok\n[-]informer-sync failed: reason withheld"),
		"refuses your credentials":         answer(http.StatusUnauthorized, ""),
		"no API server behind it":          answer(http.StatusServiceUnavailable, ""),
		"gives no answer":                  func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		server := httptest.NewServer(handler)
		expect(t, Diagnose(t.Context(), &rest.Config{Host: server.URL}), want)
		server.Close()
		expect(t, Diagnose(t.Context(), &rest.Config{Host: server.URL}), "nothing listens there")
	}
	server := httptest.NewTLSServer(http.NotFoundHandler())
	defer server.Close()
	expect(t, Diagnose(t.Context(), &rest.Config{Host: server.URL}), "does not trust the certificate")
}

func TestWhoseCertificateHasExpiredAndWhen(t *testing.T) {
	ended := time.Date(2026, 1, 2, 3, 4, 0, 0, time.UTC)
	certificate := &x509.Certificate{Subject: pkix.Name{CommonName: "someone"}, NotAfter: ended}
	expect(t, ofAnswer(http.StatusUnauthorized, "", certificate, ended.Add(time.Second)),
		"your own client certificate, of someone, expired on 2026-01-02 03:04 UTC")
	expect(t, ofAnswer(http.StatusUnauthorized, "", certificate, ended), "refuses your client certificate, of someone")
	expect(t, ofSilence(fmt.Errorf("tls: %w", x509.CertificateInvalidError{Cert: certificate, Reason: x509.Expired}),
		"api:6443", true), "the certificate of someone at api:6443 expired on 2026-01-02")
}

func TestNoConnection(t *testing.T) {
	expect(t, ofSilence(&net.OpError{Op: "dial", Err: syscall.EHOSTUNREACH}, "api:6443", false), "no route to api:6443")
	expect(t, ofSilence(context.DeadlineExceeded, "api:6443", false), "no route")
	expect(t, ofSilence(&net.DNSError{Name: "api"}, "api:6443", false), "the name api does not resolve")
	expect(t, ofSilence(syscall.ENOENT, "api:6443", false), "")
}

func TestBothOfAServersChecksOfEtcdMayRunOutOfTime(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		time.Sleep(4100 * time.Millisecond)
		http.Error(w, "[-]etcd failed: reason withheld\n[-]etcd-readiness failed", http.StatusInternalServerError)
	}))
	defer server.Close()
	if got := Diagnose(t.Context(), &rest.Config{Host: server.URL}); got == nil || !got.Etcd {
		t.Errorf("got %v", got)
	}
}
