package staticpod

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// The names of kept edits sort last, since the edits were made to what all other patches gave.
const (
	keptEditsSuffix = "zz-kept-edits.yaml"
	keptFlagsSuffix = "zz-kept-flags+json.yaml"
	// KeptKubeletEdits is the patch that holds a node's edits to the kubelet's config.
	KeptKubeletEdits = kubeletTarget + "zz-kept-edits+merge.yaml"
)

type patchOperation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value string `json:"value,omitempty"`
}

// Patch returns the edits other than flags as a strategic merge patch in YAML, or nil if there are none.
func (e Edits) Patch() ([]byte, error) {
	var patch map[string]any
	if err := json.Unmarshal(e.patch, &patch); err != nil || len(patch) == 0 {
		return nil, err
	}
	dropOrders(patch)
	return yaml.Marshal(patch)
}

// dropOrders removes the directives that list every item, since another release has other items.
func dropOrders(value any) {
	switch value := value.(type) {
	case map[string]any:
		maps.DeleteFunc(value, func(key string, _ any) bool { return strings.HasPrefix(key, "$setElementOrder/") })
		for _, field := range value {
			dropOrders(field)
		}
	case []any:
		for _, item := range value {
			dropOrders(item)
		}
	}
}

// Merged returns the patches with others added, which replace those of the same name.
// A worker takes only the kubelet's.
func (p Patches) Merged(others Patches, controlPlane bool) Patches {
	result := Patches{}
	maps.Copy(result, p)
	for name, content := range others {
		if controlPlane || strings.HasPrefix(name, kubeletTarget) {
			result[name] = content
		}
	}
	return result
}

// With returns the patches with one more document at the end of a file.
func (p Patches) With(name string, document []byte) Patches {
	result := Patches{}
	maps.Copy(result, p)
	result[name] = slices.Concat(p[name], []byte("---\n"), document)
	return result
}

// Keep returns the patches with the edits added. FitKeptFlags must follow.
func (p Patches) Keep(edits Edits) (Patches, error) {
	if edits.program != nil {
		return nil, errors.New("it runs another program, which no patch of cpjoin's can keep")
	}
	result := Patches{}
	maps.Copy(result, p)
	if patch, err := edits.Patch(); err != nil {
		return nil, err
	} else if patch != nil {
		result = result.With(edits.component+keptEditsSuffix, patch)
	}
	if len(edits.flags) == 0 {
		return result, nil
	}
	flags, err := p.keptFlags(edits.component)
	if err != nil {
		return nil, err
	}
	maps.Copy(flags, edits.flags)
	unfitted := corev1.Container{Name: edits.component}
	for _, name := range slices.Sorted(maps.Keys(flags)) {
		unfitted.Command = append(unfitted.Command, "--"+name)
	}
	result[edits.component+keptFlagsSuffix], err = flagsPatch(
		&corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{unfitted}}}, edits.component, flags)
	return result, err
}

// WithoutKeptFlags returns the patches that do not depend on where a flag stands in a command.
func (p Patches) WithoutKeptFlags() Patches {
	result := maps.Clone(p)
	maps.DeleteFunc(result, func(name string, _ []byte) bool { return strings.HasSuffix(name, keptFlagsSuffix) })
	return result
}

// FitKeptFlags rewrites the kept flags' patches for manifests that were rendered WithoutKeptFlags.
// Only a JSON patch can take a flag out of a command, and it does so by position, which releases change.
func (p Patches) FitKeptFlags(rendered Manifests) (Patches, error) {
	result := maps.Clone(p)
	for component, pod := range rendered {
		flags, err := p.keptFlags(component)
		if err == nil && len(flags) > 0 {
			result[component+keptFlagsSuffix], err = flagsPatch(pod, component, flags)
		}
		if err != nil {
			return nil, err
		}
	}
	return result, nil
}

func (p Patches) keptFlags(component string) (map[string]kubeadm.Flags, error) {
	var operations []patchOperation
	if err := yaml.Unmarshal(p[component+keptFlagsSuffix], &operations); err != nil {
		return nil, fmt.Errorf("reading the patch %s: %w", component+keptFlagsSuffix, err)
	}
	byName := map[string]kubeadm.Flags{}
	for _, operation := range operations {
		_, flags := kubeadm.ParseFlags([]string{operation.Value})
		for _, flag := range flags {
			if kept := byName[flag.Name]; operation.Op == "add" {
				byName[flag.Name] = append(kept, flag)
			} else {
				byName[flag.Name] = kept
			}
		}
	}
	return byName, nil
}

// flagsPatch tests each word before it removes it,
// so under another release plain kubeadm fails rather than removing the wrong one.
func flagsPatch(pod *corev1.Pod, component string, flags map[string]kubeadm.Flags) ([]byte, error) {
	index := max(0, slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == component }))
	container, operations := pod.Spec.Containers[index], []patchOperation{}
	for _, list := range []struct {
		field string
		words []string
	}{{"command", container.Command}, {"args", container.Args}} {
		for position, word := range slices.Backward(list.words) {
			name, _, _ := strings.Cut(strings.TrimLeft(word, "-"), "=")
			if _, replaced := flags[name]; replaced && strings.HasPrefix(word, "-") {
				path := fmt.Sprintf("/spec/containers/%d/%s/%d", index, list.field, position)
				operations = append(operations, patchOperation{"test", path, word},
					patchOperation{Op: "remove", Path: path})
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(flags)) {
		for _, flag := range flags[name] {
			operations = append(operations, patchOperation{
				"add", fmt.Sprintf("/spec/containers/%d/command/-", index), strings.Join(flag.Words, "="),
			})
		}
	}
	return yaml.Marshal(operations)
}
