package api

import (
	"iter"
	"maps"

	corev1 "k8s.io/api/core/v1"
)

// shelf names a part of a kind's objects that can be listed without looking at the rest, which a cluster of thousands
// of nodes needs. One of its strings is set.
type shelf struct {
	kind                  *kind
	namespace, name, node string
}

func shelvesOf(e *entry) []shelf {
	shelves := []shelf{{kind: e.kind, name: e.object.GetName()}}
	if namespace := e.object.GetNamespace(); namespace != "" {
		shelves = append(shelves, shelf{kind: e.kind, namespace: namespace})
	}
	if pod, isPod := e.object.(*corev1.Pod); isPod && pod.Spec.NodeName != "" {
		shelves = append(shelves, shelf{kind: e.kind, node: pod.Spec.NodeName})
	}
	return shelves
}

// reshelve needs the mutex.
func (s *Server) reshelve(old, now *entry) {
	if old != nil {
		for _, at := range shelvesOf(old) {
			delete(s.shelves[at], keyOf(old.object))
			if now == nil && len(s.shelves[at]) == 0 {
				delete(s.shelves, at)
			}
		}
	}
	if now != nil {
		for _, at := range shelvesOf(now) {
			if s.shelves[at] == nil {
				s.shelves[at] = map[key]*entry{}
			}
			s.shelves[at][keyOf(now.object)] = now
		}
	}
}

// candidates holds all that the selector matches, and few others. It needs the mutex.
func (s *Server) candidates(selection selector) iter.Seq[*entry] {
	at := shelf{kind: selection.kind}
	switch {
	case selection.name != "":
		at.name = selection.name
	case selection.node != "":
		at.node = selection.node
	case selection.namespace != "":
		at.namespace = selection.namespace
	default:
		return maps.Values(s.objects[selection.kind])
	}
	return maps.Values(s.shelves[at])
}
