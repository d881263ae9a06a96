package controlplane

import (
	"errors"

	"k8s.io/client-go/tools/clientcmd"
)

// WithServer returns the kubeconfig with its current cluster at another URL.
// If it is there already, the bytes are the same.
func WithServer(kubeconfig []byte, server string) ([]byte, error) {
	config, err := clientcmd.Load(kubeconfig)
	if err != nil {
		// The parser's message could quote a key.
		return nil, errors.New("it is not a valid kubeconfig")
	}
	current := config.Contexts[config.CurrentContext]
	if current == nil || config.Clusters[current.Cluster] == nil {
		return nil, errors.New("its current-context names no cluster")
	}
	if config.Clusters[current.Cluster].Server == server {
		return kubeconfig, nil
	}
	config.Clusters[current.Cluster].Server = server
	return clientcmd.Write(*config)
}
