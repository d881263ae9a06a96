package deploy_test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"slices"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/endpoint"
	"github.com/cpjoin/cpjoin/pkg/images"
	"github.com/cpjoin/cpjoin/pkg/join"
	"github.com/cpjoin/cpjoin/pkg/migrate"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/reboot"
	"github.com/cpjoin/cpjoin/pkg/remove"
	"github.com/cpjoin/cpjoin/pkg/upgrade"
)

// declared is what the commands ask the `permissions` check for, with the options that need the most.
func declared(helpers string) []cluster.Permission {
	return slices.Concat(
		operation.Permissions(helpers), images.Permissions(helpers), upgrade.Permissions(helpers, upgrade.Options{}),
		join.Permissions(), join.NewMachinePermissions(), remove.Permissions(remove.Options{DeleteNode: true}),
		migrate.Permissions(), endpoint.Permissions(), operation.HistoryPermissions(),
		reboot.Permissions(reboot.Options{}), upgrade.Permissions(helpers, upgrade.Options{KeepVersions: true}))
}

// optional is what the commands use but cannot demand of everyone.
func optional(helpers string) []cluster.Permission {
	return []cluster.Permission{
		// Without these, exec falls back to SPDY, a helper's start is seen later, and `endpoints --watch` polls.
		{Verbs: []string{"get"}, Resource: "pods/exec", Namespace: helpers},
		{Verbs: []string{"watch"}, Resource: "events", Namespace: helpers},
		{Verbs: []string{"watch"}, Resource: "nodes"},
		// Only with a kubeadm that relies on cluster.KubeletClientBinding.
		{Verbs: []string{"create"}, Group: rbacv1.GroupName, Resource: "clusterrolebindings"},
		{Verbs: []string{"bind"}, Group: rbacv1.GroupName, Resource: "clusterroles", Name: "system:kubelet-api-admin"},
	}
}

func TestGrantsWhatIsUsedAndNoMore(t *testing.T) {
	// A namespace of their own shows whether a right is granted for the helpers or for kube-system.
	for _, helpers := range []string{metav1.NamespaceSystem, "elsewhere"} {
		t.Run("helpers in "+helpers, func(t *testing.T) {
			granted, used := grants(t, helpers), split(slices.Concat(declared(helpers), optional(helpers)))
			for _, right := range uncovered(used, granted) {
				t.Errorf("used but not granted: %+v", right)
			}
			for _, right := range uncovered(granted, used) {
				t.Errorf("granted but not used: %+v", right)
			}
		})
	}
}

// right is one verb. An empty namespace or name means all. A wildcard is only a name that no command uses.
type right struct{ verb, group, resource, namespace, name string }

func split(permissions []cluster.Permission) (rights []right) {
	for _, p := range permissions {
		for _, verb := range p.Verbs {
			rights = append(rights, right{verb, p.Group, p.Resource, p.Namespace, p.Name})
		}
	}
	return rights
}

func uncovered(rights, by []right) []right {
	return slices.DeleteFunc(slices.Clone(rights), func(r right) bool {
		return slices.ContainsFunc(by, func(wider right) bool {
			return wider.verb == r.verb && wider.group == r.group && wider.resource == r.resource &&
				(wider.namespace == "" || wider.namespace == r.namespace) && (wider.name == "" || wider.name == r.name)
		})
	})
}

// object is a role or a binding.
type object struct {
	metav1.TypeMeta
	Metadata metav1.ObjectMeta
	Rules    []rbacv1.PolicyRule
	RoleRef  rbacv1.RoleRef
	Subjects []rbacv1.Subject
}

// grants returns what the file gives its group, with the helpers' binding moved to their namespace.
func grants(t *testing.T, helpers string) (rights []right) {
	t.Helper()
	roles, bindings := read(t)
	operators := []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.GroupKind, Name: "cpjoin:operators"}}
	for _, binding := range bindings {
		role, namespace := binding.RoleRef.Name, binding.Metadata.Namespace
		if roles[role] == nil || !slices.Equal(binding.Subjects, operators) ||
			(binding.Kind == "ClusterRoleBinding") != (namespace == "") {
			t.Errorf("%s %s must give one of the file's roles to %v, in a namespace only if it is a RoleBinding",
				binding.Kind, binding.Metadata.Name, operators)
		}
		if role == "cpjoin:helpers" && namespace == metav1.NamespaceSystem {
			namespace = helpers
		}
		for _, rule := range roles[role] {
			if len(rule.APIGroups) != 1 || len(rule.Resources) != 1 {
				t.Fatalf("%s: a rule must have one group and one resource: %v", role, rule)
			}
			names := rule.ResourceNames
			if len(names) == 0 {
				names = []string{""}
			}
			for _, name := range names {
				for _, verb := range rule.Verbs {
					rights = append(rights, right{verb, rule.APIGroups[0], rule.Resources[0], namespace, name})
				}
			}
		}
	}
	return rights
}

func read(t *testing.T) (roles map[string][]rbacv1.PolicyRule, bindings []object) {
	t.Helper()
	text, err := os.ReadFile("rbac.yaml")
	if err != nil {
		t.Fatal(err)
	}
	roles = map[string][]rbacv1.PolicyRule{}
	for decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(text)); ; {
		var next object
		switch err := decoder.Decode(&next); {
		case errors.Is(err, io.EOF):
			return roles, bindings
		case err != nil:
			t.Fatal(err)
		case next.Kind == "ClusterRole":
			roles[next.Metadata.Name] = next.Rules
		default:
			bindings = append(bindings, next)
		}
	}
}
