package staticpod

import (
	"encoding/json"
	"maps"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// Edits is how one manifest differs from another, in a form that can be replayed on a third.
// Replaying an edit that is already there changes nothing.
type Edits struct {
	component string
	// program replaces the words before the first flag, if it is not nil.
	program []string
	// flags replaces every flag of a name. An empty list removes it.
	flags map[string]kubeadm.Flags
	// patch is a strategic merge patch for all the rest.
	patch []byte
}

// hostVolumes are added by kubeadm according to what the node's distribution has.
var hostVolumes = []string{
	"etc-pki", "etc-pki-ca-trust", "etc-pki-tls-certs", "etc-ca-certificates", "usr-share-ca-certificates",
	"usr-local-share-ca-certificates",
}

// Diff finds the edits that turn base into edited, leaving out what differs from node to node anyway.
func Diff(component string, base, edited *corev1.Pod) (Edits, error) {
	baseProgram, baseFlags, baseRest, err := split(component, base)
	if err != nil {
		return Edits{}, err
	}
	program, flags, rest, err := split(component, edited)
	if err != nil {
		return Edits{}, err
	}
	edits := Edits{component: component, flags: map[string]kubeadm.Flags{}}
	if !slices.Equal(baseProgram, program) {
		edits.program = program
	}
	sameValue := func(a, b kubeadm.Flag) bool { return a.Value == b.Value }
	for _, name := range slices.Concat(slices.Collect(maps.Keys(baseFlags)), slices.Collect(maps.Keys(flags))) {
		if !slices.EqualFunc(baseFlags[name], flags[name], sameValue) {
			edits.flags[name] = flags[name]
		}
	}
	edits.patch, err = strategicpatch.CreateTwoWayMergePatch(baseRest, rest, corev1.Pod{})
	return edits, err
}

func split(
	component string, original *corev1.Pod,
) (program []string, byName map[string]kubeadm.Flags, rest []byte, err error) {
	pod := original.DeepCopy()
	container := kubeadm.ComponentContainer(pod, component)
	program, flags := kubeadm.ParseFlags(slices.Concat(container.Command, container.Args))
	byName = map[string]kubeadm.Flags{}
	for _, flag := range flags {
		bootstrapOnly := flag.Name == "name" || flag.Name == "initial-cluster" ||
			flag.Name == "initial-cluster-state" || flag.Name == "force-new-cluster"
		if component != kubeadm.Etcd || !bootstrapOnly {
			byName[flag.Name] = append(byName[flag.Name], flag)
		}
	}
	container.Command, container.Args = nil, nil
	container.VolumeMounts = slices.DeleteFunc(container.VolumeMounts, func(m corev1.VolumeMount) bool {
		return slices.Contains(hostVolumes, m.Name)
	})
	pod.Spec.Volumes = slices.DeleteFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		return slices.Contains(hostVolumes, v.Name)
	})
	// Set rather than deleted, so that a missing annotations map is no edit either.
	pod.Annotations = maps.Collect(maps.All(pod.Annotations))
	pod.Annotations[kubeadm.APIEndpointAnnotation], pod.Annotations[kubeadm.EtcdURLAnnotation] = "", ""
	rest, err = json.Marshal(pod)
	return program, byName, rest, err
}

// Empty reports whether the two manifests were alike.
func (e Edits) Empty() bool { return e.program == nil && len(e.flags) == 0 && string(e.patch) == "{}" }

// Flags returns the flags that the edits add or change.
func (e Edits) Flags() kubeadm.Flags {
	var flags kubeadm.Flags
	for _, name := range slices.Sorted(maps.Keys(e.flags)) {
		flags = append(flags, e.flags[name]...)
	}
	return flags
}

// Apply returns a copy of the pod with the edits made.
func (e Edits) Apply(pod *corev1.Pod) (*corev1.Pod, error) {
	original, err := json.Marshal(pod)
	if err != nil {
		return nil, err
	}
	patched, err := strategicpatch.StrategicMergePatch(original, e.patch, corev1.Pod{})
	if err != nil {
		return nil, err
	}
	result, err := ParsePod(patched)
	if err != nil {
		return nil, err
	}
	if e.program != nil || len(e.flags) > 0 {
		rewriteCommand(kubeadm.ComponentContainer(result, e.component), e.program, e.flags)
	}
	return result, nil
}

// SetFlag gives one of a component's flags a single value.
func SetFlag(pod *corev1.Pod, component, name, value string) {
	rewriteCommand(kubeadm.ComponentContainer(pod, component), nil,
		map[string]kubeadm.Flags{name: {{Name: name, Value: value, Words: []string{"--" + name + "=" + value}}}})
}

func rewriteCommand(container *corev1.Container, program []string, replacements map[string]kubeadm.Flags) {
	command, flags := kubeadm.ParseFlags(slices.Concat(container.Command, container.Args))
	if program != nil {
		command = slices.Clone(program)
	}
	var result kubeadm.Flags
	pending := maps.Clone(replacements)
	for _, flag := range flags {
		if _, replaced := replacements[flag.Name]; !replaced {
			result = append(result, flag)
		}
		result = append(result, pending[flag.Name]...)
		delete(pending, flag.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(pending)) {
		result = append(result, pending[name]...)
	}
	for _, flag := range result {
		command = append(command, flag.Words...)
	}
	container.Command, container.Args = command, nil
}

// MovedTo returns the edits as they should be on another node: where they name the first node's own
// address as its own, they now name the other's.
func (e Edits) MovedTo(from, to netip.Addr) Edits {
	moved := e
	moved.patch = []byte(strings.ReplaceAll(string(e.patch), `"host":"`+from.String()+`"`, `"host":"`+to.String()+`"`))
	moved.flags = map[string]kubeadm.Flags{}
	for name, flags := range e.flags {
		moved.flags[name] = slices.Clone(flags)
		for i, flag := range flags {
			ownEtcd := name == "etcd-servers" && !strings.Contains(flag.Value, ",")
			if value := ReplaceAddress(flag.Value, from, to); value != flag.Value &&
				(ownEtcd || kubeadm.IsNodeFlag(e.component, name)) {
				moved.flags[name][i] = kubeadm.Flag{
					Name: name, Value: value, Words: []string{"--" + name + "=" + value},
				}
			}
		}
	}
	return moved
}
