package api

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path"
	"strings"
	"sync/atomic"
	"syscall"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Errors of the network, for hooks to return.
var (
	ErrRefused error = &net.OpError{Op: "dial", Net: "tcp", Err: os.NewSyscallError("connect", syscall.ECONNREFUSED)}
	ErrReset   error = &net.OpError{Op: "read", Net: "tcp", Err: os.NewSyscallError("read", syscall.ECONNRESET)}
)

// Request is a call to the API, in the terms of RBAC.
type Request struct {
	// Verb is get, list, watch, create, update, patch, delete or deletecollection.
	Verb string
	// Resource is empty for a path such as /version. Name is empty for a creation.
	Group, Resource, Subresource, Namespace, Name string
	Path                                          string
	DryRun                                        bool
	HTTP                                          *http.Request

	kind  *kind
	query url.Values
	body  []byte
	// rest is what follows the subresource.
	rest string
}

// String is such as "update leases kube-system/cpjoin".
func (r Request) String() string {
	if r.Resource == "" {
		return r.Verb + " " + r.Path
	}
	return strings.TrimSpace(
		r.Verb + " " + path.Join(r.Resource, r.Subresource, r.rest) + " " + path.Join(r.Namespace, r.Name))
}

// Writes reports whether the request may change a stored object.
func (r Request) Writes() bool {
	return r.Verb != "get" && r.Verb != "list" && r.Verb != "watch" && !r.DryRun &&
		!strings.HasPrefix(r.Resource, "selfsubject")
}

// Hook stands between a client and the server. serve carries the request out, and returns its error if it has one.
// A hook fails a request by not calling serve, and loses its reply by returning another error. It may call serve
// after it has returned. An error of the API is sent as its status, and any other is an error of the network.
type Hook func(ctx context.Context, r Request, serve func() error) error

type transport struct {
	server *Server
	hook   Hook
}

// Transport carries requests through hook, which may be nil.
func (s *Server) Transport(hook Hook) http.RoundTripper {
	if hook == nil {
		hook = func(_ context.Context, _ Request, serve func() error) error { return serve() }
	}
	return transport{s, hook}
}

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	r, err := parse(request)
	if err != nil {
		return nil, err
	}
	ctx := request.Context()
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	var served atomic.Pointer[http.Response]
	err = t.hook(ctx, r, func() error {
		if up := t.server.Up; up != nil && !up() {
			return ErrRefused
		}
		response, err := t.server.serve(r) //nolint:bodyclose // It goes to the client.
		served.Store(response)
		return err
	})
	response := served.Load()
	var status apierrors.APIStatus
	switch {
	case errors.As(err, &status):
		response = failure(r, status.Status())
	case err != nil:
		return nil, err
	case response == nil:
		return nil, io.ErrUnexpectedEOF
	}
	response.Request = request
	response.Header.Set("Date", t.server.now().UTC().Format(http.TimeFormat))
	return response, nil
}

// ServeHTTP serves a client that has made a connection of its own, such as over TLS on a net.Pipe. It serves no watch.
func (s *Server) ServeHTTP(writer http.ResponseWriter, request *http.Request) {
	response, err := s.Transport(nil).RoundTrip(request)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	defer response.Body.Close()
	writer.Header().Set("Content-Type", response.Header.Get("Content-Type"))
	writer.WriteHeader(response.StatusCode)
	_, _ = io.Copy(writer, response.Body)
}

var verbs = map[string]string{
	http.MethodGet: "get", http.MethodPost: "create", http.MethodPut: "update", http.MethodPatch: "patch",
	http.MethodDelete: "delete",
}

func parse(request *http.Request) (Request, error) {
	r := Request{Verb: verbs[request.Method], Path: request.URL.Path, HTTP: request, query: request.URL.Query()}
	r.DryRun = r.query.Has("dryRun")
	if request.Body != nil {
		defer request.Body.Close()
		var err error
		r.body, err = io.ReadAll(request.Body)
		if err != nil {
			return r, err
		}
	}
	parts := strings.Split(r.Path, "/")[1:]
	next := func() (part string) {
		if len(parts) > 0 {
			part, parts = parts[0], parts[1:]
		}
		return part
	}
	switch next() {
	case "api":
	case "apis":
		r.Group = next()
	default:
		return r, nil
	}
	version := next()
	if len(parts) > 2 && parts[0] == "namespaces" {
		r.Namespace, parts = parts[1], parts[2:]
	}
	r.Resource, r.Name, r.Subresource = next(), next(), next()
	r.rest = strings.Join(parts, "/")
	r.kind = kindsByResource[schema.GroupVersionResource{Group: r.Group, Version: version, Resource: r.Resource}]
	switch {
	case r.Name != "" || r.Resource == "":
	case r.query.Get("watch") == "true":
		r.Verb = "watch"
	case r.Verb == "get":
		r.Verb = "list"
	case r.Verb == "delete":
		r.Verb = "deletecollection"
	}
	return r, nil
}
