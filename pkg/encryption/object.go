package encryption

import (
	"cmp"
	"reflect"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

// Object is an API object, as far as its key in etcd tells.
type Object struct {
	Resource        schema.GroupResource
	Namespace, Name string
}

// oddDirs are the directories in etcd that are not named after their resources.
var oddDirs = map[string]string{
	"nodes": "minions", "replicationcontrollers": "controllers", "ingresses": "ingress", "services": "services/specs",
	"endpoints": "services/endpoints",
}

// builtIn maps the directory of each built-in resource to it. Unlike a custom resource's, it does not name the group.
var builtIn = sync.OnceValue(func() map[string]schema.GroupResource {
	found := map[string]schema.GroupResource{}
	for kind, goType := range scheme.Scheme.AllKnownTypes() {
		// Those two groups only give other names to the objects of others.
		if reflect.PointerTo(goType).Implements(reflect.TypeFor[metav1.Object]()) && kind.Group != "extensions" &&
			kind.Group != "events.k8s.io" {
			resource, _ := meta.UnsafeGuessKindToResource(kind)
			found[cmp.Or(oddDirs[resource.Resource], resource.Resource)] = resource.GroupResource()
		}
	}
	return found
})

// objectAt reads a key below etcd's prefix.
// It fails for the API server's own records, and for what it no longer serves.
func objectAt(etcdKey string) (object Object, known bool) {
	parts := strings.Split(etcdKey, "/")
	if len(parts) > 2 && parts[0] == "services" {
		parts = append([]string{parts[0] + "/" + parts[1]}, parts[2:]...)
	}
	object.Resource, known = builtIn()[parts[0]]
	if len(parts) > 2 && strings.Contains(parts[0], ".") {
		object.Resource, known, parts = schema.GroupResource{Group: parts[0], Resource: parts[1]}, true, parts[1:]
	}
	if object.Name = parts[len(parts)-1]; len(parts) > 2 {
		object.Namespace = parts[1]
	}
	return object, known
}

// Dirs lists the directories below etcd's prefix that hold all that the configurations cover.
// For a wildcard, that is "".
func Dirs(configs ...Config) []string {
	var dirs []string
	for _, selector := range selectorsOf(configs...) {
		dir := cmp.Or(oddDirs[selector.Resource], selector.Resource)
		switch {
		case selector.Resource == "*":
			return []string{""}
		case builtIn()[dir] != selector:
			dir = selector.Group + "/" + selector.Resource
		}
		dirs = append(dirs, dir+"/")
	}
	return dirs
}
