package api

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"sync"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// A watch from before the history gets 410 Gone.
const historyLength = 2048

type key struct{ namespace, name string }

func keyOf(object Object) key { return key{object.GetNamespace(), object.GetName()} }

// entry is one version of an object. It never changes.
type entry struct {
	kind     *kind
	object   Object
	protobuf func() []byte
}

func newEntry(object Object) *entry {
	return &entry{
		kind: kindOf(object), object: object, protobuf: sync.OnceValue(func() []byte { return must(object.Marshal()) }),
	}
}

// change is one write. old is nil for a creation, and now for a deletion.
type change struct {
	revision uint64
	old, now *entry
}

func (s *Server) find(k *kind, at key) *entry {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.objects[k][at]
}

// selected needs the mutex.
func (s *Server) selected(selection selector) []*entry {
	var entries []*entry
	for e := range s.candidates(selection) {
		if selection.matches(e) {
			entries = append(entries, e)
		}
	}
	slices.SortFunc(entries, func(a, b *entry) int {
		if s.ListByAge {
			return cmp.Compare(a.object.GetUID(), b.object.GetUID())
		}
		return cmp.Or(cmp.Compare(a.object.GetNamespace(), b.object.GetNamespace()),
			cmp.Compare(a.object.GetName(), b.object.GetName()))
	})
	return entries
}

// stamp fills in the metadata that is the server's to set. It keeps a new object's UID and age, if it has them.
func (s *Server) stamp(old *entry, object Object) {
	object.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
	counted := kindOf(object).gvk.Group == "apps" || kindOf(object).gvk.Group == "policy"
	if old != nil {
		object.SetUID(cmp.Or(object.GetUID(), old.object.GetUID()))
		object.SetCreationTimestamp(cmp.Or(object.GetCreationTimestamp(), old.object.GetCreationTimestamp()))
		object.SetResourceVersion(old.object.GetResourceVersion())
		object.SetGeneration(old.object.GetGeneration())
		if counted && !samePart(object, old.object, "Spec") {
			object.SetGeneration(object.GetGeneration() + 1)
		}
		return
	}
	if object.GetUID() == "" {
		object.SetUID(types.UID(fmt.Sprintf("00000000-0000-4000-8000-%012d", s.nextSerial())))
	}
	object.SetCreationTimestamp(cmp.Or(object.GetCreationTimestamp(), metav1.NewTime(s.now())))
	if counted {
		object.SetGeneration(max(object.GetGeneration(), 1))
	}
}

func samePart(a, b Object, name string) bool {
	return !part(a, name).IsValid() || equality.Semantic.DeepEqual(part(a, name).Interface(), part(b, name).Interface())
}

func unchanged(old *entry, object Object) bool {
	return old != nil && bytes.Equal(old.protobuf(), must(object.Marshal()))
}

// swap replaces old, which is nil for a creation, by object, which is nil for a deletion and now belongs to the store.
// It fails if another write came first.
func (s *Server) swap(old *entry, object Object) (now *entry, ok bool) {
	if object != nil {
		now = newEntry(object)
	}
	k, at := cmp.Or(now, old).kind, keyOf(cmp.Or(now, old).object)
	s.mutex.Lock()
	if s.objects[k][at] != old {
		s.mutex.Unlock()
		return nil, false
	}
	s.revision++
	if s.objects[k] == nil {
		s.objects[k] = map[key]*entry{}
	}
	if now == nil {
		delete(s.objects[k], at)
	} else {
		object.SetResourceVersion(strconv.FormatUint(s.revision, 10))
		s.objects[k][at] = now
	}
	s.reshelve(old, now)
	s.publish(change{revision: s.revision, old: old, now: now})
	observers := s.observers
	s.mutex.Unlock()
	for _, observer := range observers {
		observer(old.orNil(), now.orNil())
	}
	return now, true
}

func (e *entry) orNil() runtime.Object {
	if e == nil {
		return nil
	}
	return e.object
}

// Get returns a copy of an object. Like the other direct calls, it passes no hook and works while the server is down.
func Get[T Object](s *Server, namespace, name string) (object T, found bool) {
	e := s.find(kindFor[T](), key{namespace, name})
	if e == nil {
		return object, false
	}
	return clone(e.object).(T), true
}

// List returns copies, sorted by namespace and name. An empty namespace means all.
func List[T Object](s *Server, namespace string) []T {
	objects := Peek[T](s, namespace)
	for i, object := range objects {
		objects[i] = clone(object).(T)
	}
	return objects
}

// Peek is List without the cost of copying. The objects must not be changed.
func Peek[T Object](s *Server, namespace string) []T {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	var objects []T
	for _, e := range s.selected(everything(kindFor[T](), namespace)) {
		objects = append(objects, e.object.(T))
	}
	return objects
}

// All returns a copy of every object, sorted by kind, namespace and name.
func (s *Server) All() []runtime.Object {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	var objects []runtime.Object
	for k := range s.objects {
		for _, e := range s.selected(everything(k, "")) {
			objects = append(objects, clone(e.object))
		}
	}
	slices.SortStableFunc(objects, func(a, b runtime.Object) int {
		return cmp.Compare(kindOf(a).gvk.Kind, kindOf(b).gvk.Kind)
	})
	return objects
}

// Put creates or replaces objects, status and all. A write that changes nothing is no event.
func (s *Server) Put(objects ...runtime.Object) {
	for _, given := range objects {
		for {
			object := clone(given.(Object))
			if s.write(s.find(kindOf(object), keyOf(object)), object) {
				break
			}
		}
	}
}

// Edit changes an object, if it exists. edit is called again if another write comes first.
func Edit[T Object](s *Server, namespace, name string, edit func(T)) (found bool) {
	for {
		old := s.find(kindFor[T](), key{namespace, name})
		if old == nil {
			return false
		}
		object := clone(old.object).(T)
		edit(object)
		if s.write(old, object) {
			return true
		}
	}
}

// Delete removes an object at once, whatever its grace period and finalizers.
func Delete[T Object](s *Server, namespace, name string) (found bool) {
	for {
		old := s.find(kindFor[T](), key{namespace, name})
		if old == nil {
			return false
		}
		if _, ok := s.swap(old, nil); ok {
			return true
		}
	}
}

func (s *Server) write(old *entry, object Object) bool {
	s.stamp(old, object)
	if unchanged(old, object) {
		return true
	}
	_, ok := s.swap(old, object)
	return ok
}

// copyPart sets an object's Spec or Status to that of another.
func copyPart(to, from Object, name string) {
	if field := part(to, name); field.IsValid() {
		field.Set(part(from, name))
	}
}

// must is for encoding, which fails only through a mistake in this package.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
