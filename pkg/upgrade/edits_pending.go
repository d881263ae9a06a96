package upgrade

import (
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

// pendingArgs returns, by component, the stored extraArgs that are taken to be newer than the node's manifest. That is
// so only if the user has asked to apply the stored configuration, and no record says that the manifest was edited.
func (n *node) pendingArgs() map[string][]string {
	pending := map[string][]string{}
	if n.apiVersion() != n.job.target || n.job.options.Config.documents.Cluster != "" || n.job.options.KeepEdits {
		return pending
	}
	for _, component := range n.modifiedComponents() {
		if n.written.Files[kubeadm.ManifestPath(component)] == "" {
			pending[component] = argsNotIn(n.job.State.Config.ExtraArgs(component), n.Manifests.Flags(component))
		}
	}
	return pending
}

func argsNotIn(args kubeadm.Args, live kubeadm.Flags) (names []string) {
	for _, arg := range args {
		applied := func(other kubeadm.Arg) bool {
			return other.Name == arg.Name &&
				slices.ContainsFunc(live, func(f kubeadm.Flag) bool {
					return f.Name == other.Name && f.Value == other.Value
				})
		}
		if !slices.ContainsFunc(args, applied) && !slices.Contains(names, arg.Name) {
			names = append(names, arg.Name)
		}
	}
	return names
}

// withoutArgs is the configuration as it was before those extraArgs were added. Against what that renders, kubeadm's
// default for such a flag is no edit, and any other value is.
func withoutArgs(config kubeadm.ClusterConfiguration, names map[string][]string) (kubeadm.ClusterConfiguration, error) {
	if len(slices.Concat(slices.Collect(maps.Values(names))...)) == 0 {
		return config, nil
	}
	var fields map[string]any
	if err := yaml.Unmarshal([]byte(config.Text), &fields); err != nil {
		return config, err
	}
	for component, dropped := range names {
		section := fields
		for key := range strings.SplitSeq(configFields[component], ".") {
			section, _ = section[key].(map[string]any)
		}
		switch args := section["extraArgs"].(type) {
		case map[string]any:
			maps.DeleteFunc(args, func(name string, _ any) bool { return slices.Contains(dropped, name) })
		case []any:
			section["extraArgs"] = slices.DeleteFunc(args, func(arg any) bool {
				return slices.Contains(dropped, entryName(arg))
			})
		}
	}
	text, err := yaml.Marshal(fields)
	if err != nil {
		return config, err
	}
	return kubeadm.ParseClusterConfiguration(string(text))
}

// replacedDefaults lists the live flags that pending extraArgs replace, other than those that are reported as edits.
func (n *node) replacedDefaults(component string, edits staticpod.Edits) (lines []string) {
	pending := n.pendingArgs()[component]
	for _, flag := range n.Manifests.Flags(component) {
		if _, edited := edits.Flags().Get(flag.Name); slices.Contains(pending, flag.Name) && !edited {
			lines = append(lines, staticpod.DescribeFlag(flag))
		}
	}
	return lines
}
