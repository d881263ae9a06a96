package staticpod

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	jsonpatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// Drift compares a live manifest with what its own release renders from the stored configuration.
type Drift struct {
	Component      string
	Rendered, Live *corev1.Pod
	// Configured holds flags, volumes and variables that are no edit where the manifest lacks them:
	// they are not yet applied.
	Configured kubeadm.Component
}

// ErasedBy returns the hand edits that are not in the next manifest.
// It leaves out the image, since keeping that would pin the version.
func (d Drift) ErasedBy(next *corev1.Pod) (Edits, error) {
	edits, err := Diff(d.Component, d.Rendered, d.liveAsConfigured())
	if err != nil || edits.Empty() {
		return edits, err
	}
	kept, err := edits.Apply(next)
	if err != nil {
		return Edits{}, err
	}
	return Diff(d.Component, next, kept)
}

func (d Drift) liveAsConfigured() *corev1.Pod {
	pod := d.Live.DeepCopy()
	live, rendered := kubeadm.ComponentContainer(pod, d.Component), kubeadm.ComponentContainer(d.Rendered, d.Component)
	live.Image = rendered.Image
	flags := map[string]kubeadm.Flags{}
	for _, arg := range d.Configured.ExtraArgs {
		if _, present := kubeadm.ContainerFlags(live).Get(arg.Name); !present {
			flags[arg.Name] = slices.DeleteFunc(kubeadm.ContainerFlags(rendered), func(flag kubeadm.Flag) bool {
				return flag.Name != arg.Name
			})
		}
	}
	rewriteCommand(live, nil, flags)
	volumes, variables := d.Configured.ExtraVolumes, d.Configured.ExtraEnvs
	pod.Spec.Volumes = adopt(pod.Spec.Volumes, d.Rendered.Spec.Volumes, volumes, func(v corev1.Volume) string {
		return v.Name
	})
	live.VolumeMounts = adopt(live.VolumeMounts, rendered.VolumeMounts, volumes, func(m corev1.VolumeMount) string {
		return m.Name
	})
	live.Env = adopt(live.Env, rendered.Env, variables, func(v corev1.EnvVar) string { return v.Name })
	return pod
}

// adopt returns the live items, with the configured ones that only rendered has.
// It puts them in rendered's order, since order is no edit.
func adopt[T any](live, rendered []T, configured []kubeadm.Named, name func(T) string) []T {
	var result []T
	for _, item := range rendered {
		index := slices.IndexFunc(live, func(other T) bool { return name(other) == name(item) })
		if slices.Contains(configured, kubeadm.Named{Name: name(item)}) && index < 0 {
			result = append(result, item)
		} else if index >= 0 {
			result = append(result, live[index])
		}
		if index >= 0 {
			live = slices.Delete(slices.Clone(live), index, index+1)
		}
	}
	return append(result, live...)
}

// KubeletEditsErasedBy returns, as a merge patch in YAML, how the live config.yaml differs from both the one that
// it was made from and the next. It is nil if there is no such edit. Fields that a flag overrides do not count.
func KubeletEditsErasedBy(origin, live, next []byte, overridden ...string) ([]byte, error) {
	documents, err := normalized(origin, live, next)
	if err != nil {
		return nil, err
	}
	patch, err := jsonpatch.CreateMergePatch(documents[0], documents[1])
	if err == nil {
		patch, err = jsonpatch.MergePatch(documents[2], patch)
	}
	if err == nil {
		patch, err = jsonpatch.CreateMergePatch(documents[2], patch)
	}
	for _, field := range overridden {
		if err == nil {
			patch, err = jsonpatch.MergePatch(patch, fmt.Appendf(nil, "{%q: null}", field))
		}
	}
	if err != nil || string(patch) == "{}" {
		return nil, err
	}
	return yaml.JSONToYAML(patch)
}

// SameSettings reports whether two YAML documents differ at most in layout, and in fields that say nothing.
func SameSettings(a, b []byte) bool {
	documents, err := normalized(a, b)
	return err == nil && jsonpatch.Equal(documents[0], documents[1])
}

func normalized(texts ...[]byte) ([][]byte, error) {
	var documents [][]byte
	for _, text := range texts {
		fields := map[string]any{}
		if err := yaml.Unmarshal(text, &fields); err != nil {
			return nil, err
		}
		dropUnset(fields)
		document, err := json.Marshal(fields)
		if err != nil {
			return nil, err
		}
		documents = append(documents, document)
	}
	return documents, nil
}

// dropUnset removes the empty fields that kubeadm writes, of which each release has others.
func dropUnset(fields map[string]any) {
	maps.DeleteFunc(fields, func(name string, value any) bool {
		// These are pointers or maps for which empty turns a default off.
		if name == "resolvConf" || name == "evictionHard" {
			return value == nil
		}
		if inner, isMap := value.(map[string]any); isMap {
			dropUnset(inner)
			return len(inner) == 0
		}
		return value == nil || value == "" || value == "0s"
	})
}
