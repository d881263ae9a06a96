package api

import (
	"encoding/json"
	"errors"
	"net/http"
	"path"
	"strconv"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/kubernetes/scheme"
)

func (s *Server) serve(r Request) (*http.Response, error) {
	switch {
	case r.Path == "/version":
		return s.serveVersion(), nil
	case r.Resource == "selfsubjectaccessreviews":
		return s.reviewAccess(r)
	case r.Resource == "selfsubjectreviews":
		return reviewSubject(r)
	case r.Resource != "" && !s.allows(r.attributes()):
		resource := schema.GroupResource{Group: r.Group, Resource: r.Resource}
		return nil, apierrors.NewForbidden(resource, r.Name, errors.New("the user cannot "+r.String()))
	case r.Resource == "nodes" && r.Subresource == "proxy" && s.Proxy != nil:
		if s.find(r.kind, key{name: r.Name}) == nil {
			return nil, apierrors.NewNotFound(r.kind.resource, r.Name)
		}
		return plain(s.Proxy(r, r.Name, r.rest)), nil
	case r.Resource == "pods" && r.Subresource == "eviction":
		return r.success(http.StatusCreated, s.evict(r))
	case r.kind != nil && (r.Subresource == "" || r.Subresource == "status"):
		return s.serveObjects(r)
	case s.Other != nil:
		return plain(s.Other(r)), nil
	}
	return plain(http.StatusNotFound, []byte("404 page not found\n")), nil
}

func (s *Server) serveObjects(r Request) (*http.Response, error) {
	switch r.Verb {
	case "get":
		e, err := s.existing(r)
		return r.reply(http.StatusOK, e, err)
	case "list":
		return s.list(r)
	case "watch":
		return s.watch(r)
	case "create":
		e, err := s.create(r)
		return r.reply(http.StatusCreated, e, err)
	case "update", "patch":
		e, err := s.update(r)
		return r.reply(http.StatusOK, e, err)
	case "delete", "deletecollection":
		return r.success(http.StatusOK, s.serveDelete(r))
	}
	return nil, apierrors.NewMethodNotSupported(r.kind.resource, r.HTTP.Method)
}

func (s *Server) existing(r Request) (*entry, error) {
	e := s.find(r.kind, key{r.Namespace, r.Name})
	if e == nil {
		return nil, apierrors.NewNotFound(r.kind.resource, r.Name)
	}
	return e, nil
}

func plain(code int, body []byte) *http.Response {
	if len(body) > 0 && body[0] == '{' {
		return respond(code, runtime.ContentTypeJSON, body)
	}
	return respond(code, "text/plain", body)
}

func (s *Server) serveVersion() *http.Response {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	parsed := utilversion.MustParseGeneric(s.version)
	return plain(http.StatusOK, must(json.Marshal(version.Info{
		Major: utilversion.Itoa(parsed.Major()), Minor: utilversion.Itoa(parsed.Minor()), GitVersion: s.version,
		Platform: "linux/amd64",
	})))
}

// attributes gives a list or a watch of one name that name, as RBAC does.
func (r Request) attributes() authorizationv1.ResourceAttributes {
	attributes := authorizationv1.ResourceAttributes{
		Verb: r.Verb, Group: r.Group, Resource: r.Resource, Subresource: r.Subresource,
		Namespace: r.Namespace, Name: r.Name,
	}
	if r.kind != nil && r.query.Has("fieldSelector") {
		if selection, err := selectorOf(r); err == nil {
			attributes.Name, _ = selection.fields.RequiresExactMatch("metadata.name")
		}
	}
	return attributes
}

func (s *Server) allows(attributes authorizationv1.ResourceAttributes) bool {
	return s.Allow == nil || s.Allow(attributes)
}

func (s *Server) reviewAccess(r Request) (*http.Response, error) {
	review := &authorizationv1.SelfSubjectAccessReview{}
	err := r.decode(review)
	review.Status.Allowed = review.Spec.ResourceAttributes == nil || s.allows(*review.Spec.ResourceAttributes)
	return r.reply(http.StatusCreated, newEntry(review), err)
}

func reviewSubject(r Request) (*http.Response, error) {
	review := &authenticationv1.SelfSubjectReview{}
	review.Status.UserInfo.Username = "kubernetes-admin"
	if state := r.HTTP.TLS; state != nil && len(state.PeerCertificates) > 0 {
		subject := state.PeerCertificates[0].Subject
		review.Status.UserInfo = authenticationv1.UserInfo{Username: subject.CommonName, Groups: subject.Organization}
	}
	return r.reply(http.StatusCreated, newEntry(review), nil)
}

// page is a part of a list as it was at one revision.
type page struct {
	revision uint64
	entries  []*entry
	next     string
}

func (s *Server) list(r Request) (*http.Response, error) {
	found, err := s.page(r)
	if err != nil {
		return nil, err
	}
	gvk := r.kind.gvk.GroupVersion().WithKind(r.kind.gvk.Kind + "List")
	list := must(scheme.Scheme.New(gvk))
	items := make([]runtime.Object, len(found.entries))
	for i, e := range found.entries {
		items[i] = e.object
	}
	header := must(meta.ListAccessor(list))
	header.SetResourceVersion(strconv.FormatUint(found.revision, 10))
	header.SetContinue(found.next)
	protobuf := func() []byte { return must(list.(interface{ Marshal() ([]byte, error) }).Marshal()) }
	if err := meta.SetList(list, items); err != nil {
		return nil, err
	}
	return respond(http.StatusOK, r.mediaType(), r.encode(gvk, list, protobuf)), nil
}

func (s *Server) page(r Request) (page, error) {
	selection, err := selectorOf(r)
	if err != nil {
		return page{}, err
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	token := r.query.Get("continue")
	found, known := s.pages[token]
	if token == "" {
		found = page{revision: s.revision, entries: s.selected(selection)}
	} else if !known {
		return page{}, apierrors.NewResourceExpired("the provided continue parameter is too old")
	}
	if limit, _ := strconv.Atoi(r.query.Get("limit")); limit > 0 && limit < len(found.entries) {
		found.next = path.Join(r.Resource, strconv.Itoa(len(s.pages)))
		s.pages[found.next] = page{revision: found.revision, entries: found.entries[limit:]}
		found.entries = found.entries[:limit]
	}
	return found, nil
}
