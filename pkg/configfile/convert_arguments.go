package configfile

import "github.com/cpjoin/cpjoin/pkg/yamledit"

// argumentField is the list of extra arguments of one component.
type argumentField struct {
	component string
	entry     *entry
}

var argumentPaths = []struct {
	kind, component string
	path            []string
}{
	{clusterKind, "kube-apiserver", []string{"apiServer", "extraArgs"}},
	{clusterKind, "kube-controller-manager", []string{"controllerManager", "extraArgs"}},
	{clusterKind, "kube-scheduler", []string{"scheduler", "extraArgs"}},
	{clusterKind, "etcd", []string{"etcd", "local", "extraArgs"}},
	{initKind, "kubelet", []string{"nodeRegistration", "kubeletExtraArgs"}},
	{joinKind, "kubelet", []string{"nodeRegistration", "kubeletExtraArgs"}},
}

func argumentFields(config *value) []argumentField {
	var fields []argumentField
	kind := config.TextAt("kind")
	for _, place := range argumentPaths {
		if e := config.Find(place.path...); e != nil && place.kind == kind {
			fields = append(fields, argumentField{place.component, e})
		}
	}
	return fields
}

// convertArguments turns a map of arguments into a list. It keeps their order, so that each stays beside its
// comments, and inside the conditions of a template.
func convertArguments(field *entry) error {
	arguments := field.Value
	switch {
	case arguments.Is(yamledit.List):
		for _, item := range arguments.Items {
			if e := item.Find("value"); e != nil && e.Value.Is(yamledit.Bare) {
				e.Value = asString(e.Value)
			}
		}
	case arguments.Is(yamledit.Map):
		if arguments.Find("name") != nil && arguments.Find("value") != nil {
			return errorAt(field.Line(),
				`%s has the keys name and value, but is not a list; put "- " before name`, field.Key)
		}
		list := &value{Shape: yamledit.List}
		for _, e := range arguments.Entries {
			item := yamledit.NewMap(&entry{Key: "name", Value: yamledit.NewString(e.Key)}, &entry{
				Key: "value", Value: asString(e.Value), Origin: e,
			})
			item.Origin = e
			list.Items = append(list.Items, item)
		}
		field.Value = list
	}
	return nil
}

// asString spells a number or a boolean as it was typed. Null is the empty string, as it is to kubeadm.
func asString(v *value) *value {
	if v.Is(yamledit.Bare) || v.Is(yamledit.Null) {
		return yamledit.NewString(v.Text)
	}
	return v
}
