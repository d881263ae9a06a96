package kubeadm

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Flag is one flag on a component's command line.
type Flag struct {
	Name  string
	Value string
	// Words is the flag as it was written: one word, or two for "--name value".
	Words []string
}

// Flags is a command line's flags, in order.
type Flags []Flag

// ParseFlags splits a command line into the words before the first flag, and the flags.
// The components take no operands, so a plain word after "--name" is its value.
func ParseFlags(words []string) (program []string, flags Flags) {
	for _, word := range words {
		switch {
		case strings.HasPrefix(word, "-"):
			name, value, _ := strings.Cut(strings.TrimLeft(word, "-"), "=")
			flags = append(flags, Flag{Name: name, Value: value, Words: []string{word}})
		case len(flags) == 0:
			program = append(program, word)
		default:
			last := &flags[len(flags)-1]
			if len(last.Words) == 1 && !strings.Contains(last.Words[0], "=") {
				last.Value = word
			}
			last.Words = append(last.Words, word)
		}
	}
	return program, flags
}

// ContainerFlags returns the flags in a container's command and args.
func ContainerFlags(container *corev1.Container) Flags {
	_, flags := ParseFlags(slices.Concat(container.Command, container.Args))
	return flags
}

// Get returns the value that takes effect: the last of duplicates.
func (f Flags) Get(name string) (string, bool) {
	for _, flag := range slices.Backward(f) {
		if flag.Name == name {
			return flag.Value, true
		}
	}
	return "", false
}

// ComponentContainer returns the container that runs the component, or nil if the pod has no containers.
func ComponentContainer(pod *corev1.Pod, component string) *corev1.Container {
	if len(pod.Spec.Containers) == 0 {
		return nil
	}
	index := slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == component })
	return &pod.Spec.Containers[max(index, 0)]
}

// IsNodeFlag reports whether a flag gives the address or name of the node that the component runs on.
func IsNodeFlag(component, name string) bool {
	if component != Etcd {
		return name == "advertise-address" || name == "bind-address"
	}
	return name == "name" || name == "initial-cluster" || strings.HasSuffix(name, "-urls")
}
