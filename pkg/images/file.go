package images

import (
	"errors"
	"fmt"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/cpjoin/cpjoin/pkg/configfile"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// ReadSettings reads a kubeadm configuration file of any API version, or a saved ConfigMap kubeadm-config.
// The warnings name fields that kubeadm does not know, since a misspelt override would otherwise go unseen.
func ReadSettings(name string, content []byte) (settings Settings, warnings []string, err error) {
	migrated, err := configfile.Migrate(name, content)
	if err != nil {
		return settings, nil, err
	}
	for _, warning := range migrated.Warnings {
		if warning.BadField {
			warnings = append(warnings, warning.String())
		}
	}
	found, err := clusterConfigurations(configfile.Text(migrated.Output))
	switch {
	case err != nil:
	case len(found) == 0:
		err = errors.New("it holds no ClusterConfiguration; give the file that `kubeadm init --config` takes")
	case len(found) > 1:
		err = fmt.Errorf("it holds %d ClusterConfigurations; keep one", len(found))
	default:
		settings, err = parseSettings(found[0])
	}
	if err != nil {
		return settings, warnings, fmt.Errorf("%s: %w", name, err)
	}
	return settings, warnings, nil
}

func clusterConfigurations(stream string) (found []string, err error) {
	for text, err := range configfile.Documents(stream) {
		var document struct {
			APIVersion string            `json:"apiVersion"`
			Kind       string            `json:"kind"`
			Data       map[string]string `json:"data"`
		}
		if err == nil {
			err = yaml.Unmarshal(text, &document)
		}
		switch embedded := document.Data[kubeadm.ClusterConfigKey]; {
		case err != nil:
			return nil, fmt.Errorf("it is not a kubeadm configuration: %w", err)
		case document.Kind == "ClusterConfiguration" && strings.HasPrefix(document.APIVersion, "kubeadm.k8s.io/"):
			found = append(found, string(text))
		case document.Kind == "ConfigMap" && embedded != "":
			found = append(found, embedded)
		}
	}
	return found, nil
}
