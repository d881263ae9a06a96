package images

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/cpjoin/cpjoin/pkg/configfile"
)

// ReadSettings reads the ClusterConfiguration, of any API version, in any file that migrate-config reads.
// The warnings name fields that kubeadm does not know, since a misspelt override would otherwise go unseen.
func ReadSettings(name string, content []byte) (settings Settings, warnings []string, err error) {
	clusters, all, err := configfile.Clusters(name, content)
	if err != nil {
		return settings, nil, err
	}
	for _, warning := range all {
		if warning.BadField {
			warnings = append(warnings, warning.String())
		}
	}
	settings, err = soleSettings(clusters)
	if err != nil {
		return settings, warnings, fmt.Errorf("%s: %w", name, err)
	}
	return settings, warnings, nil
}

// soleSettings returns the settings of one document, on which all branches of a template must agree.
func soleSettings(clusters []configfile.Cluster) (Settings, error) {
	if len(clusters) == 0 {
		return Settings{}, errors.New(
			"it holds no ClusterConfiguration; give the file that `kubeadm init --config` takes")
	}
	settings, err := parseSettings(clusters[0].YAML)
	if err != nil {
		return settings, err
	}
	for _, other := range clusters {
		for _, path := range []string{"", "etcd", "etcd.local", "dns", "proxy", "imageRepository"} {
			if placeholder, found := other.Unseen[path]; found {
				return settings, fmt.Errorf("%s may print settings for the images; render it first", placeholder)
			}
		}
		if other.Line != clusters[0].Line {
			return settings, fmt.Errorf("it holds a second ClusterConfiguration on line %d; keep one", other.Line)
		}
		if branch, err := parseSettings(other.YAML); err != nil || !reflect.DeepEqual(branch, settings) {
			return settings, errors.New("its images depend on the template's conditions; render it first")
		}
	}
	return settings, nil
}
