// Package kubeconfig reads and edits the text of kubeconfig files. Its errors never pass on a parser's, which may
// quote a key.
package kubeconfig

import (
	"errors"
	"maps"
	"slices"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/utils/lru"
)

// Current is what a kubeconfig's current context names. What it lacks is empty.
type Current struct {
	Cluster clientcmdapi.Cluster
	User    clientcmdapi.AuthInfo
	// HasCluster and HasUser tell a missing entry from an empty one.
	HasCluster, HasUser bool
}

// parsed holds kubeconfigs by their text, since a node's few are named by many flags and read by many checks.
var parsed = lru.New(256)

// decode returns a copy that the caller may change.
func decode(text []byte) (*clientcmdapi.Config, error) {
	cached, _ := parsed.Get(string(text))
	if config, found := cached.(*clientcmdapi.Config); found {
		return config.DeepCopy(), nil
	}
	config, err := clientcmd.Load(text)
	if err == nil {
		parsed.Add(string(text), config.DeepCopy())
	}
	return config, err
}

func load(text []byte) (*clientcmdapi.Config, clientcmdapi.Context, error) {
	config, err := decode(text)
	switch {
	case err != nil:
		return nil, clientcmdapi.Context{}, errors.New("it is not a valid kubeconfig")
	case config.Contexts[config.CurrentContext] == nil:
		// As for client-go, the entries without a name then count. A webhook's kubeconfig may have only those.
		return config, clientcmdapi.Context{}, nil
	}
	return config, *config.Contexts[config.CurrentContext], nil
}

// Read returns the cluster and the user of a kubeconfig's current context. It fails only on text that is no kubeconfig.
func Read(text []byte) (current Current, err error) {
	config, context, err := load(text)
	if err != nil {
		return current, err
	}
	if cluster := config.Clusters[context.Cluster]; cluster != nil {
		current.Cluster, current.HasCluster = *cluster, true
	}
	if user := config.AuthInfos[context.AuthInfo]; user != nil {
		current.User, current.HasUser = *user, true
	}
	return current, nil
}

// Clusters lists all clusters by name, as for cluster-info, which has no context. Unreadable text has none.
func Clusters(text []byte) (clusters []*clientcmdapi.Cluster) {
	if config, _, err := load(text); err == nil {
		for _, name := range slices.Sorted(maps.Keys(config.Clusters)) {
			clusters = append(clusters, config.Clusters[name])
		}
	}
	return clusters
}

// WithServer returns the kubeconfig with its current cluster at another URL.
// If it is there already, the bytes are the same.
func WithServer(text []byte, server string) ([]byte, error) {
	config, context, err := load(text)
	if err != nil {
		return nil, err
	}
	switch cluster := config.Clusters[context.Cluster]; {
	case cluster == nil:
		return nil, errors.New("its current-context names no cluster")
	case cluster.Server == server:
		return text, nil
	default:
		cluster.Server = server
		return clientcmd.Write(*config)
	}
}
