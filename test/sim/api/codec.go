package api

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

// mediaType is the first that the client accepts, of the two that are served.
func (r Request) mediaType() string {
	if strings.HasPrefix(r.HTTP.Header.Get("Accept"), runtime.ContentTypeProtobuf) {
		return runtime.ContentTypeProtobuf
	}
	return runtime.ContentTypeJSON
}

// encode takes the protobuf apart from the object, since a stored object's is worked out only once.
func (r Request) encode(gvk schema.GroupVersionKind, object runtime.Object, protobuf func() []byte) []byte {
	if r.mediaType() == runtime.ContentTypeJSON {
		object = object.DeepCopyObject()
		object.GetObjectKind().SetGroupVersionKind(gvk)
		return must(json.Marshal(object))
	}
	envelope := runtime.Unknown{
		TypeMeta: runtime.TypeMeta{APIVersion: gvk.GroupVersion().String(), Kind: gvk.Kind}, Raw: protobuf(),
	}
	const magic = "k8s\x00"
	data := make([]byte, len(magic)+envelope.Size())
	must(envelope.MarshalTo(data[copy(data, magic):]))
	return data
}

func (r Request) encodeStatus(status metav1.Status) []byte {
	return r.encode(schema.GroupVersionKind{Version: "v1", Kind: "Status"}, &status, func() []byte {
		return must(status.Marshal())
	})
}

// decode reads the request's body, in either format, into an object of the expected kind.
func (r Request) decode(into runtime.Object) error {
	object, gvk, err := scheme.Codecs.UniversalDeserializer().Decode(r.body, nil, into)
	if err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	if object != into {
		return apierrors.NewBadRequest("the body is a " + gvk.Kind)
	}
	return nil
}

func respond(code int, mediaType string, body []byte) *http.Response {
	return &http.Response{
		StatusCode: code,
		Status:     strconv.Itoa(code) + " " + http.StatusText(code),
		Header:     http.Header{"Content-Type": {mediaType}},
		Body:       io.NopCloser(bytes.NewReader(body)), ContentLength: int64(len(body)),
	}
}

func (r Request) reply(code int, e *entry, err error) (*http.Response, error) {
	if err != nil {
		return nil, err
	}
	return respond(code, r.mediaType(), r.encode(e.kind.gvk, e.object, e.protobuf)), nil
}

func (r Request) success(code int, err error) (*http.Response, error) {
	if err != nil {
		return nil, err
	}
	return respond(code, r.mediaType(),
		r.encodeStatus(metav1.Status{Status: metav1.StatusSuccess, Code: int32(code)})), nil
}

func failure(r Request, status metav1.Status) *http.Response {
	response := respond(int(status.Code), r.mediaType(), r.encodeStatus(status))
	if status.Details != nil && status.Details.RetryAfterSeconds > 0 {
		response.Header.Set("Retry-After", strconv.Itoa(int(status.Details.RetryAfterSeconds)))
	}
	return response
}
