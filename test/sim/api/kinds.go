package api

import (
	"fmt"
	"reflect"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

// Object is a pointer to a built-in kind, such as *corev1.Pod.
type Object interface {
	runtime.Object
	metav1.Object
	Marshal() ([]byte, error)
}

type kind struct {
	gvk      schema.GroupVersionKind
	resource schema.GroupResource
	goType   reflect.Type
}

var kindsByResource, kindsByType = builtInKinds()

func builtInKinds() (map[schema.GroupVersionResource]*kind, map[reflect.Type]*kind) {
	byResource, byType := map[schema.GroupVersionResource]*kind{}, map[reflect.Type]*kind{}
	for gvk, goType := range scheme.Scheme.AllKnownTypes() {
		if pointer := reflect.PointerTo(goType); pointer.Implements(reflect.TypeFor[Object]()) {
			resource, _ := meta.UnsafeGuessKindToResource(gvk)
			k := &kind{gvk: gvk, resource: resource.GroupResource(), goType: goType}
			byResource[resource], byType[pointer] = k, k
		}
	}
	return byResource, byType
}

func kindFor[T Object]() *kind { return kindsByType[reflect.TypeFor[T]()] }

func kindOf(object runtime.Object) *kind { return kindsByType[reflect.TypeOf(object)] }

func (k *kind) new() Object { return reflect.New(k.goType).Interface().(Object) }

func clone(object Object) Object { return object.DeepCopyObject().(Object) }

// part is an object's Spec or Status, and is not valid if it has none.
func part(object Object, name string) reflect.Value {
	return reflect.ValueOf(object).Elem().FieldByName(name)
}

// selector is what a list or a watch asks for.
type selector struct {
	kind      *kind
	namespace string
	labels    labels.Selector
	fields    fields.Selector
	// name and node are what fields demands of those two, if anything.
	name, node string
}

func everything(k *kind, namespace string) selector {
	return selector{kind: k, namespace: namespace, labels: labels.Everything(), fields: fields.Everything()}
}

func selectorOf(r Request) (selector, error) {
	byLabel, err := labels.Parse(r.query.Get("labelSelector"))
	if err != nil {
		return selector{}, apierrors.NewBadRequest(err.Error())
	}
	byField, err := fields.ParseSelector(r.query.Get("fieldSelector"))
	if err != nil {
		return selector{}, apierrors.NewBadRequest(err.Error())
	}
	for _, requirement := range byField.Requirements() {
		if !fieldsOf(r.kind.new()).Has(requirement.Field) {
			return selector{}, apierrors.NewBadRequest(fmt.Sprintf("field label not supported: %s", requirement.Field))
		}
	}
	selection := selector{kind: r.kind, namespace: r.Namespace, labels: byLabel, fields: byField}
	selection.name, _ = byField.RequiresExactMatch("metadata.name")
	selection.node, _ = byField.RequiresExactMatch("spec.nodeName")
	return selection, nil
}

func (s selector) matches(e *entry) bool {
	return e != nil && e.kind == s.kind && (s.namespace == "" || s.namespace == e.object.GetNamespace()) &&
		(s.name == "" || s.name == e.object.GetName()) &&
		s.labels.Matches(labels.Set(e.object.GetLabels())) && (s.fields.Empty() || s.fields.Matches(fieldsOf(e.object)))
}

func fieldsOf(object Object) fields.Set {
	set := fields.Set{"metadata.name": object.GetName(), "metadata.namespace": object.GetNamespace()}
	switch o := object.(type) {
	case *corev1.Pod:
		set["spec.nodeName"], set["status.phase"] = o.Spec.NodeName, string(o.Status.Phase)
	case *corev1.Node:
		set["spec.unschedulable"] = strconv.FormatBool(o.Spec.Unschedulable)
	case *corev1.Secret:
		set["type"] = string(o.Type)
	case *corev1.Event:
		set["involvedObject.name"], set["involvedObject.fieldPath"] = o.InvolvedObject.Name, o.InvolvedObject.FieldPath
		set["involvedObject.kind"], set["reason"] = o.InvolvedObject.Kind, o.Reason
	}
	return set
}
