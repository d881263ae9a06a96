package configfile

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
	kind := config.textAt("kind")
	for _, place := range argumentPaths {
		if e := config.find(place.path...); e != nil && place.kind == kind {
			fields = append(fields, argumentField{place.component, e})
		}
	}
	return fields
}

// convertArguments turns a map of arguments into a list. It keeps their order, so that each stays beside its
// comments, and inside the conditions of a template.
func convertArguments(field *entry) error {
	arguments := field.value
	switch {
	case arguments.is(stringShape) && hasPlaceholder(arguments.text):
		return &Error{
			Line: field.line(), Message: field.key + " is a placeholder, not a map or a list", unparsable: true,
		}
	case arguments.is(listShape):
		for _, item := range arguments.items {
			if e := item.find("value"); e != nil && e.value.is(bareShape) {
				e.value = asString(e.value)
			}
		}
	case arguments.is(mapShape):
		if arguments.find("name") != nil && arguments.find("value") != nil {
			return errorAt(field.line(),
				`%s has the keys name and value, but is not a list; put "- " before name`, field.key)
		}
		list := &value{shape: listShape, node: arguments.node}
		for _, e := range arguments.entries {
			item := newMap(&entry{key: "name", value: newString(e.key)}, &entry{
				key: "value", value: asString(e.value), origin: e,
			})
			item.argument = e
			list.items = append(list.items, item)
		}
		field.value = list
	}
	return nil
}

// asString spells a number or a boolean as it was typed. Null is the empty string, as it is to kubeadm.
func asString(v *value) *value {
	if v.is(bareShape) || v.is(nullShape) {
		return newString(v.text)
	}
	return v
}
