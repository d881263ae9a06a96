// Package addon brings CoreDNS and kube-proxy to a new release without losing an admin's edits. It merges three ways:
// kubeadm's old default, the live object, and kubeadm's new default. It talks to nothing.
package addon

import (
	"fmt"
	"path"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"
)

// The add-ons, named as kubeadm's phases, their workloads and their ConfigMaps are.
const (
	Proxy = "kube-proxy"
	DNS   = "coredns"
)

// Object is an API object. It is untyped, so that fields newer than this program survive.
type Object map[string]any

// Objects is one add-on, or any other set.
type Objects []Object

var (
	// kubeadm prints its progress among the manifests, and no line break after some separators.
	progressLine = regexp.MustCompile(`(?m)^\[.*$`)
	separator    = regexp.MustCompile(`(?m)^---`)
)

// ParseDefaults reads what `kubeadm init phase addon NAME --print-manifest` prints.
func ParseDefaults(text string) (Objects, error) {
	var objects Objects
	for _, document := range separator.Split(progressLine.ReplaceAllString(text, ""), -1) {
		if strings.TrimSpace(document) == "" {
			continue
		}
		// Through its type, values come out as the API server spells them: 500m for 0.5, and nothing for false.
		typed, _, err := scheme.Codecs.UniversalDeserializer().Decode([]byte(document), nil, nil)
		if err != nil {
			return nil, fmt.Errorf("reading kubeadm's add-on manifest: %w", err)
		}
		fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
		if err != nil {
			return nil, err
		}
		objects = append(objects, Object(fields).content())
	}
	return objects, nil
}

func (o Object) text(fields ...string) string {
	value, _, _ := unstructured.NestedString(o, fields...)
	return value
}

func (o Object) clone() Object { return runtime.DeepCopyJSON(o) }

// Kind returns the object's kind, such as "Deployment".
func (o Object) Kind() string { return o.text("kind") }

// ID names the object, as in "kube-system/deployment/coredns" or "clusterrole/system:coredns".
func (o Object) ID() string {
	return path.Join(o.text("metadata", "namespace"), strings.ToLower(o.Kind()), o.text("metadata", "name"))
}

// Collection is the API path at which the object is created.
func (o Object) Collection() string {
	root := "/apis/" + o.text("apiVersion")
	if o.text("apiVersion") == "v1" {
		root = "/api/v1"
	}
	if namespace := o.text("metadata", "namespace"); namespace != "" {
		root += "/namespaces/" + namespace
	}
	return root + "/" + strings.ToLower(o.Kind()) + "s"
}

// Path is the object's API path.
func (o Object) Path() string { return o.Collection() + "/" + o.text("metadata", "name") }

// content is a copy without what the API server keeps for itself.
func (o Object) content() Object {
	copied := o.clone()
	delete(copied, "status")
	for _, field := range []string{"resourceVersion", "uid", "generation", "creationTimestamp", "managedFields"} {
		unstructured.RemoveNestedField(copied, "metadata", field)
	}
	return copied
}

// Unversioned is a copy whose write does not depend on when it was read.
func (o Object) Unversioned() Object { return o.content() }

// YAML is the object as `kubectl apply` would take it back, and empty for none.
func (o Object) YAML() string {
	if o == nil {
		return ""
	}
	text, _ := yaml.Marshal(o.content()) // it came from JSON
	return string(text)
}

// Find returns the object with that ID, or nil.
func (objects Objects) Find(id string) Object {
	for _, object := range objects {
		if object.ID() == id {
			return object
		}
	}
	return nil
}

func (o Object) isWorkload() bool { return o.Kind() == "Deployment" || o.Kind() == "DaemonSet" }

// Manager names the tool other than kubeadm that an object with this metadata belongs to, if any.
func Manager(labels, annotations map[string]string) string {
	switch by := labels["app.kubernetes.io/managed-by"]; {
	case by != "" && by != "kubeadm":
		return by
	case annotations["meta.helm.sh/release-name"] != "":
		return "Helm"
	case labels["addonmanager.kubernetes.io/mode"] != "":
		return "an installer"
	}
	return ""
}

func (o Object) manager() string {
	object := unstructured.Unstructured{Object: o}
	return Manager(object.GetLabels(), object.GetAnnotations())
}
