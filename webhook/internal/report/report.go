// Package report tells people what the rules found, through logs, Events and metrics.
package report

import (
	"log/slog"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/cpjoin/cpjoin/pkg/admission"
)

// Source is the part of the webhook that found something.
type Source string

// The sources.
const (
	Admission Source = "admission"
	Sweep     Source = "sweep"
)

// maxMessage keeps a huge annotation that a message quotes out of logs and Events.
const maxMessage = 1024

// Reporter turns decisions into logs, metrics and Events.
// It never blocks: Events are queued, and dropped if the queue is full.
type Reporter struct {
	Events record.EventRecorder
}

// NewRecorder returns a recorder that writes Events in the background until stop is called.
func NewRecorder(client kubernetes.Interface) (recorder record.EventRecorder, stop func()) {
	broadcaster := record.NewBroadcaster()
	broadcaster.StartRecordingToSink(&corev1client.EventSinkImpl{Interface: client.CoreV1().Events("")})
	return broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "cpjoin-webhook"}), broadcaster.Shutdown
}

// Report records a decision about an object.
func (r Reporter) Report(source Source, object *corev1.ObjectReference, decision admission.Decision) {
	if decision.Reason == "" {
		return
	}
	findings.WithLabelValues(string(source), string(decision.Reason), string(decision.Action)).Inc()
	if decision.Action == admission.Count {
		return
	}
	message := Shorten(decision.Message)
	slog.Info(message, "source", source, "reason", decision.Reason, "action", decision.Action, "kind", object.Kind,
		"name", object.Name)

	// A pod with a generated name has none yet, so there is nothing to attach an Event to.
	if object.Name == "" {
		return
	}
	// A repaired pod is still a warning, as its manifest stays broken.
	eventType := corev1.EventTypeWarning
	if object.Kind == "Node" && decision.Action != admission.Warn {
		eventType = corev1.EventTypeNormal
	}
	r.Events.Event(object, eventType, string(decision.Reason), message)
}

// Shorten cuts the middle out of a long message, since the cure comes last.
func Shorten(message string) string {
	if len(message) <= maxMessage {
		return message
	}
	runes := []rune(message)
	if len(runes) <= maxMessage {
		return message
	}
	return string(runes[:maxMessage/2]) + "..." + string(runes[len(runes)-maxMessage/2:])
}

// Pod refers to a pod as `kubectl describe` looks for it: a mirror pod by its manifest's hash.
func Pod(pod *corev1.Pod) *corev1.ObjectReference {
	uid := pod.UID
	if hash, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]; mirror {
		uid = types.UID(hash)
	}
	return &corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: uid}
}

// Node refers to a Node as its kubelet does, with the name for a UID.
func Node(name string) *corev1.ObjectReference {
	return &corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: name, UID: types.UID(name)}
}
