// Package outage says, from the workstation, why a cluster's API does not answer, and what to do next.
package outage

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	certutil "k8s.io/client-go/util/cert"
)

// Before an API server says that etcd has failed, it may wait 2 s in each of two checks, one after the other.
const probeTimeout = 7 * time.Second

// Rescue is the next step for most outages.
const Rescue = "as root on a control-plane machine, run `kubectl-cpjoin rescue`"

const ifRight = "check --kubeconfig and --context; if they are right, "

var failedCheck = regexp.MustCompile(`(?m)^\[-\](\S+) failed`)

// FailedChecks names the checks that the answer of a component's health endpoint lists as failed.
func FailedChecks(body string) []string {
	var failed []string
	for _, match := range failedCheck.FindAllStringSubmatch(body, -1) {
		failed = append(failed, match[1])
	}
	return failed
}

// Error is the diagnosis of an API that cannot be used.
type Error struct {
	Cause, Next string
	// Etcd means that an API server answers, and its etcd does not.
	Etcd bool
}

func (e *Error) Error() string { return e.Cause + "\nNext: " + e.Next }

// Diagnose asks the API once whether it is ready. It returns nil if that shows nothing wrong.
func Diagnose(ctx context.Context, config *rest.Config) *Error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		ConnectDone: func(_, _ string, err error) { connected.CompareAndSwap(false, err == nil) },
		GotConn:     func(httptrace.GotConnInfo) { connected.Store(true) },
	})
	client, err := rest.HTTPClientFor(config)
	server, _, unparsed := rest.DefaultServerUrlFor(config)
	if err != nil || unparsed != nil {
		return nil
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, server.JoinPath("readyz").String(), nil)
	if err != nil {
		return nil
	}
	response, err := client.Do(request)
	if err != nil {
		return ofSilence(err, server.Host, connected.Load())
	}
	// A load balancer may lead the next connection to a better server. All clients of that kubeconfig share this one.
	defer func() {
		if response.StatusCode >= http.StatusInternalServerError {
			utilnet.CloseIdleConnectionsFor(client.Transport)
		}
	}()
	defer response.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(response.Body, 1<<16)) // the status alone says much
	return ofAnswer(response.StatusCode, string(body), ownCertificate(config), time.Now())
}

func ownCertificate(config *rest.Config) *x509.Certificate {
	config = rest.CopyConfig(config)
	_ = rest.LoadTLSFiles(config) // the client has just read them
	if chain, err := certutil.ParseCertsPEM(config.CertData); err == nil {
		return chain[0]
	}
	return nil
}

func date(when time.Time) string { return when.UTC().Format("2006-01-02 15:04 UTC") }

func ofAnswer(status int, body string, own *x509.Certificate, now time.Time) *Error {
	failed := FailedChecks(body)
	switch {
	case status == http.StatusUnauthorized && own == nil:
		return &Error{Cause: "the API server refuses your credentials", Next: "log in again, or use another kubeconfig"}
	case status == http.StatusUnauthorized && now.After(own.NotAfter):
		return &Error{
			Cause: fmt.Sprintf("your own client certificate, of %s, expired on %s", own.Subject.CommonName,
				date(own.NotAfter)),
			Next: "use another kubeconfig, such as a control-plane node's admin.conf; if that has expired too, " +
				Rescue,
		}
	case status == http.StatusUnauthorized:
		return &Error{
			Cause: fmt.Sprintf("the API server refuses your client certificate, of %s, which %s issued for %s to %s",
				own.Subject.CommonName, own.Issuer.CommonName, date(own.NotBefore), date(own.NotAfter)),
			Next: "see that it is of this cluster and that the clocks are right, or use a node's admin.conf",
		}
	case strings.Contains(body, "[-]etcd failed"):
		return &Error{
			Etcd:  true,
			Cause: "the API server answers, but reports that etcd has failed: its own member, or the quorum",
			Next: "try another node with --server. If all say so, bring back the machines that are down, or, " +
				Rescue +
				"; `kubectl cpjoin etcd snapshots` lists your snapshots",
		}
	case len(failed) > 0:
		return &Error{
			Cause: "the API server is not ready: these checks fail: " + strings.Join(failed, ", "),
			Next:  "wait a minute, in case it is starting or stopping; then, " + Rescue,
		}
	case status >= http.StatusBadGateway:
		return &Error{
			Cause: fmt.Sprintf("a proxy or load balancer answers %d, and has no API server behind it", status),
			Next:  Rescue,
		}
	}
	return nil
}

func ofSilence(err error, address string, connected bool) *Error {
	if invalid, is := errors.AsType[x509.CertificateInvalidError](err); is && invalid.Reason == x509.Expired {
		whose := fmt.Sprintf("the certificate of %s at %s", invalid.Cert.Subject.CommonName, address)
		if time.Now().Before(invalid.Cert.NotBefore) {
			return &Error{
				Cause: whose + " is valid only from " + date(invalid.Cert.NotBefore), Next: "set this machine's clock",
			}
		}
		return &Error{
			Cause: whose + " expired on " + date(invalid.Cert.NotAfter),
			Next:  "as root on each control-plane machine, run `kubectl-cpjoin rescue`",
		}
	}
	if untrusted, is := errors.AsType[*tls.CertificateVerificationError](err); is {
		return &Error{
			Cause: fmt.Sprintf("your kubeconfig does not trust the certificate at %s: %v", address, untrusted.Err),
			Next:  "check --kubeconfig and --context: another cluster may have that address",
		}
	}
	if lookup, is := errors.AsType[*net.DNSError](err); is {
		return &Error{Cause: "the name " + lookup.Name + " does not resolve", Next: ifRight + "check your DNS or VPN"}
	}
	switch {
	case errors.Is(err, context.Canceled):
		return nil
	case errors.Is(err, syscall.ECONNREFUSED):
		return &Error{Cause: "a machine answers at " + address + ", but nothing listens there", Next: ifRight + Rescue}
	case !connected && isNetwork(err):
		return &Error{
			Cause: "there is no route to " + address + ", or its machine is off",
			Next: ifRight + "check your network and the load balancer, or name one node with --server. " +
				"If no node answers, " + Rescue,
		}
	case connected:
		return &Error{
			Cause: address + " takes connections, but gives no answer, as a load balancer does whose API servers are " +
				"all down or not ready. Without etcd's quorum, none is ready",
			Next: "name one node with --server, to hear what it says. If that is no better, " + Rescue,
		}
	}
	return nil
}

// isNetwork is false for what fails before any packet is sent, such as a credential plugin.
func isNetwork(err error) bool {
	_, dialling := errors.AsType[*net.OpError](err)
	return dialling || errors.Is(err, context.DeadlineExceeded)
}
