package rehearse

import (
	"path"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// podCommand is a container's command line as its process gets it,
// with $(NAME) replaced where the manifest gives the value.
func podCommand(container *corev1.Container) []string {
	words := slices.Concat(container.Command, container.Args)
	for _, variable := range slices.Backward(container.Env) {
		if variable.ValueFrom != nil {
			continue
		}
		for i := range words {
			words[i] = strings.ReplaceAll(words[i], "$("+variable.Name+")", variable.Value)
		}
	}
	return words
}

// podSettings returns a component's flags, however they are given:
// as flags, inside a shell's command, or as etcd's variables.
func podSettings(pod *corev1.Pod, component string) kubeadm.Flags {
	container := kubeadm.ComponentContainer(pod, component)
	words := podCommand(container)
	if len(words) > 0 && slices.Contains([]string{"sh", "bash", "ash", "dash"}, path.Base(words[0])) {
		words = strings.Fields(
			strings.NewReplacer(`"`, "", `'`, "", `\`, " ", ";", " ").Replace(strings.Join(words, " ")))
	}
	var settings kubeadm.Flags
	for _, variable := range container.Env {
		name, isFlag := strings.CutPrefix(variable.Name, "ETCD_")
		if isFlag && component == kubeadm.Etcd && variable.Value != "" {
			value := podCommand(&corev1.Container{Command: []string{variable.Value}, Env: container.Env})[0]
			settings = append(settings, kubeadm.Flag{
				Name: strings.ToLower(name), Value: value, Words: []string{variable.Name + "=" + value},
			})
		}
	}
	_, flags := kubeadm.ParseFlags(words)
	settings = append(settings, flags...)
	for i := range settings {
		settings[i].Name = strings.ReplaceAll(settings[i].Name, "_", "-")
	}
	return settings
}

// settingName is a flag's name as the admin wrote it.
func settingName(setting kubeadm.Flag) string {
	name, _, _ := strings.Cut(setting.Words[0], "=")
	return name
}

// switchedOn returns the setting that turns a boolean flag on, if the last one does.
func switchedOn(settings kubeadm.Flags, name string) (kubeadm.Flag, bool) {
	for _, setting := range slices.Backward(settings) {
		if setting.Name == name {
			on, err := strconv.ParseBool(setting.Value)
			return setting, on || err != nil || !strings.Contains(setting.Words[0], "=")
		}
	}
	return kubeadm.Flag{}, false
}
