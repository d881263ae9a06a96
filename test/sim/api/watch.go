package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

// watcher is the body of a watch's response. The server's mutex covers it.
type watcher struct {
	server    *Server
	request   Request
	selection selector
	unread    bytes.Buffer
	ended     bool
	// news wakes the reader. Waiting on a channel lets synctest's clock move on, which waiting on a mutex does not.
	news chan struct{}
}

func (s *Server) watch(r Request) (*http.Response, error) {
	selection, err := selectorOf(r)
	if err != nil {
		return nil, err
	}
	w := &watcher{server: s, request: r, selection: selection, news: make(chan struct{}, 1)}
	since, _ := strconv.ParseUint(r.query.Get("resourceVersion"), 10, 64)
	s.mutex.Lock()
	defer s.mutex.Unlock()
	switch {
	case since == 0:
		for _, e := range s.selected(selection) {
			w.tell(change{now: e})
		}
	case len(s.history) > 0 && since+1 < s.history[0].revision:
		expired := apierrors.NewResourceExpired(fmt.Sprintf("too old resource version: %d", since))
		w.send(watch.Error, r.encodeStatus(expired.Status()))
		w.end()
	default:
		// Its revisions are consecutive, and end with the present one.
		for _, past := range s.history[len(s.history)-int(s.revision-min(since, s.revision)):] {
			w.tell(past)
		}
	}
	s.watchers = append(slices.DeleteFunc(s.watchers, (*watcher).over), w)
	response := respond(http.StatusOK, r.mediaType()+";stream=watch", nil)
	response.Body, response.ContentLength = w, -1
	return response, nil
}

// publish needs the mutex.
func (s *Server) publish(c change) {
	s.history = append(s.history[max(0, len(s.history)+1-historyLength):], c)
	changed := cmp.Or(c.now, c.old).kind
	for _, w := range s.watchers {
		if w.selection.kind == changed && !w.ended {
			w.tell(c)
		}
	}
}

func (w *watcher) over() bool { return w.ended || w.request.HTTP.Context().Err() != nil }

// CloseWatches ends every open watch, as an API server does when it stops.
func (s *Server) CloseWatches() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, w := range s.watchers {
		w.end()
	}
}

// tell reports an object that enters or leaves the selection as added or deleted.
func (w *watcher) tell(c change) {
	before, after := w.selection.matches(c.old), w.selection.matches(c.now)
	event, e := watch.Modified, c.now
	switch {
	case !before && !after:
		return
	case !before:
		event = watch.Added
	case !after:
		last := clone(c.old.object)
		last.SetResourceVersion(strconv.FormatUint(c.revision, 10))
		event, e = watch.Deleted, newEntry(last)
	}
	w.send(event, w.request.encode(e.kind.gvk, e.object, e.protobuf))
}

func (w *watcher) send(eventType watch.EventType, object []byte) {
	event := metav1.WatchEvent{Type: string(eventType), Object: runtime.RawExtension{Raw: object}}
	if w.request.mediaType() == runtime.ContentTypeJSON {
		w.unread.Write(must(json.Marshal(event)))
	} else {
		frame := must(event.Marshal())
		w.unread.Write(binary.BigEndian.AppendUint32(nil, uint32(len(frame))))
		w.unread.Write(frame)
	}
	w.wake()
}

func (w *watcher) end() {
	w.ended = true
	w.wake()
}

func (w *watcher) wake() {
	select {
	case w.news <- struct{}{}:
	default:
	}
}

func (w *watcher) Read(buffer []byte) (int, error) {
	ctx := w.request.HTTP.Context()
	for ctx.Err() == nil {
		w.server.mutex.Lock()
		count, _ := w.unread.Read(buffer)
		ended := w.ended
		w.server.mutex.Unlock()
		switch {
		case count > 0 || len(buffer) == 0:
			return count, nil
		case ended:
			return 0, io.EOF
		}
		select {
		case <-w.news:
		case <-ctx.Done():
		}
	}
	return 0, context.Cause(ctx)
}

func (w *watcher) Close() error {
	w.server.mutex.Lock()
	defer w.server.mutex.Unlock()
	w.end()
	return nil
}
