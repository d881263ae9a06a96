package addon

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"sigs.k8s.io/yaml"
)

// kubeadm takes a ConfigMap whose data matches this annotation for its own, and any other for the user's.
const hashAnnotation = "kubeadm.kubernetes.io/component-config.hash"

// ProxyConfigKey holds the KubeProxyConfiguration in kube-proxy's ConfigMap.
const ProxyConfigKey = "config.conf"

// mergeData looks into the files of a ConfigMap, which the merge of fields takes as single values.
func (u Update) mergeData(live, merged, wanted, liveWorkload, workload Object) error {
	data := below(merged, "data")
	if merged.Kind() != "ConfigMap" || data == nil {
		return nil
	}
	old, next := u.Old.Find(wanted.ID()), u.New.Find(wanted.ID())
	for key := range below(wanted, "data") {
		text, stock, asked := live.text("data", key), next.text("data", key), wanted.text("data", key)
		var err error
		switch {
		case text == "":
		case key == ProxyConfigKey && u.ProxyConfig != "":
			data[key] = u.ProxyConfig
		case key == corefileKey:
			if lost := u.LostCorefile; lost != "" && isStock(text, asked) && !isStock(lost, asked) {
				text = lost
				err = u.markRestart(workload)
			}
			if err == nil {
				data[key], err = u.corefile(text, asked, liveWorkload.Image(), workload.Image())
			}
		case stock != asked && text != old.text("data", key) && text != asked:
			data[key], err = mergeYAML(stock, text, asked)
		}
		if err != nil {
			return fmt.Errorf("key %s of %s: %w", key, wanted.ID(), err)
		}
	}
	if live.text("metadata", "annotations", hashAnnotation) == checksum(live) && u.ProxyConfig == "" {
		below(merged, "metadata", "annotations")[hashAnnotation] = checksum(merged)
	}
	return nil
}

// mergeYAML makes a requested change in an edited file. One that already has it keeps its comments and its layout.
func mergeYAML(old, live, next string) (string, error) {
	var values [3]any
	for i, text := range []string{old, live, next} {
		if err := yaml.Unmarshal([]byte(text), &values[i]); err != nil {
			return "", err
		}
	}
	merged := merger{requested: true}.value(values[0], values[1], values[2])
	if same(merged, values[1]) {
		return live, nil
	}
	text, err := yaml.Marshal(merged)
	return string(text), err
}

func checksum(configMap Object) string {
	hash := sha256.New()
	for _, key := range slices.Sorted(maps.Keys(below(configMap, "data"))) {
		hash.Write([]byte(configMap.text("data", key)))
	}
	return fmt.Sprintf("sha256:%x", hash.Sum(nil))
}
