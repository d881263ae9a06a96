package staticpod

import (
	"bytes"
	"fmt"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"sigs.k8s.io/yaml"
)

// PatchKubeletConfig applies the kubeletconfiguration patches to a kubelet's config.yaml, as kubeadm would,
// and then the node's instance config, which wins over patches. If nothing changes, neither do the bytes.
func (p Patches) PatchKubeletConfig(config, instanceConfig []byte) ([]byte, error) {
	original, err := yaml.YAMLToJSON(config)
	if err != nil {
		return nil, fmt.Errorf("reading the kubelet's config: %w", err)
	}
	patched := original
	for _, name := range p.Names() {
		if match := patchName.FindStringSubmatch(name); match[1] == kubeletTarget {
			patched, err = applyPatchFile(patched, p[name], match[2])
			if err != nil {
				return nil, fmt.Errorf("applying %s to the kubelet's config: %w", name, err)
			}
		}
	}
	if bytes.Equal(patched, original) {
		return config, nil
	}
	patched, err = applyPatchFile(patched, instanceConfig, "merge")
	if err != nil {
		return nil, fmt.Errorf("applying the kubelet's instance config: %w", err)
	}
	if jsonpatch.Equal(patched, original) {
		return config, nil
	}
	return yaml.JSONToYAML(patched)
}

func applyPatchFile(target, text []byte, patchType string) ([]byte, error) {
	documents, err := patchDocuments(text)
	for _, document := range documents {
		switch patchType {
		case "json":
			var operations jsonpatch.Patch
			operations, err = jsonpatch.DecodePatch(document)
			if err == nil {
				target, err = operations.Apply(target)
			}
		case "merge":
			target, err = jsonpatch.MergePatch(target, document)
		default:
			target, err = strategicpatch.StrategicMergePatchUsingLookupPatchMeta(target, document, noMergeKeys{})
		}
		if err != nil {
			break
		}
	}
	return target, err
}

// noMergeKeys is the schema of a type whose lists are all replaced whole, as KubeletConfiguration's are.
type noMergeKeys struct{}

func (noMergeKeys) Name() string { return "KubeletConfiguration" }

func (noMergeKeys) LookupPatchMetadataForStruct(
	string,
) (strategicpatch.LookupPatchMeta, strategicpatch.PatchMeta, error) {
	return noMergeKeys{}, strategicpatch.PatchMeta{}, nil
}

func (noMergeKeys) LookupPatchMetadataForSlice(
	string,
) (strategicpatch.LookupPatchMeta, strategicpatch.PatchMeta, error) {
	return noMergeKeys{}, strategicpatch.PatchMeta{}, nil
}
