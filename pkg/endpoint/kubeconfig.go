package endpoint

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// kubeconfigEdit is a file on a node that moves to the new endpoint.
type kubeconfigEdit struct {
	path  string
	from  Address
	after []byte
}

// serverOf returns the server of the current context, or of the only cluster: cluster-info has no context.
func serverOf(kubeconfig []byte) (server string, address Address, err error) {
	config, err := clientcmd.Load(kubeconfig)
	if err != nil {
		// The parser's message could quote a key.
		return "", address, errors.New("it is not a valid kubeconfig")
	}
	current := config.Contexts[config.CurrentContext]
	for name, cluster := range config.Clusters {
		if len(config.Clusters) == 1 || current != nil && current.Cluster == name {
			address, err = addressOfServer(cluster.Server)
			return cluster.Server, address, err
		}
	}
	return "", address, errors.New("its current-context names no cluster")
}

// repoint changes only the server's URL in a kubeconfig that people may have edited, and may compare.
func repoint(kubeconfig string, to Address) (string, error) {
	server, address, err := serverOf([]byte(kubeconfig))
	if err != nil || address == to {
		return kubeconfig, err
	}
	edited := strings.ReplaceAll(kubeconfig, server, to.URL())
	if now, _, err := serverOf([]byte(edited)); err != nil || now != to.URL() {
		return "", errors.New("its server is not written as a plain URL")
	}
	return edited, nil
}

func (n *node) designKubeconfigs(ctx context.Context) {
	if !n.Files.Has(kubeadm.KubeletKubeconfig) {
		n.note(check.KubeletFiles.Block(n.Name, "kubeadm did not join it: "+kubeadm.KubeletKubeconfig+" is missing",
			"change its kubelet's kubeconfig yourself, afterwards"))
	}
	for _, path := range slices.Sorted(maps.Keys(readers)) {
		if !n.Files.Has(path) {
			continue
		}
		if err := n.designKubeconfig(ctx, path); err != nil {
			n.note(check.EndpointConfig.Block(n.Name, fmt.Sprintf("%s cannot be changed: %v", path, err),
				"repair the file, or delete it if nothing uses it"))
		}
	}
}

func (n *node) designKubeconfig(ctx context.Context, path string) error {
	_, server, err := serverOf(n.Files[path].Data)
	if err != nil {
		return err
	}
	judged := n.job.route.judge(path, server, n.own)
	if judged == elsewhere {
		resolved, err := n.resolve(ctx, server)
		if err != nil {
			return err
		}
		judged = n.job.route.judgeResolved(path, resolved, n.own)
	}
	switch judged {
	case moves:
		after, err := controlplane.WithServer(n.Files[path].Data, n.job.route.to.URL())
		n.kubeconfigs = append(n.kubeconfigs, kubeconfigEdit{path: path, from: server, after: after})
		return err
	case elsewhere:
		n.note(otherAddress(n.Name, path, server))
	case stays:
	}
	return nil
}

func otherAddress(node, what string, server Address) check.Findings {
	return check.EndpointOtherAddress.Warn(node,
		fmt.Sprintf("%s stays at %s, which is neither the old endpoint nor the new one", what, server),
		"if it should move too, pass --from "+server.String())
}

func (n *node) restartsKubelet() bool {
	return slices.ContainsFunc(n.kubeconfigs, func(e kubeconfigEdit) bool {
		return e.path == kubeadm.KubeletKubeconfig
	})
}

// restartedPods names the static pods that have read a kubeconfig which changes.
func (n *node) restartedPods() []string {
	var components []string
	for _, edit := range n.kubeconfigs {
		if reader := readers[edit.path]; reader != "" && n.Files.Has(kubeadm.ManifestPath(reader)) {
			components = append(components, reader)
		}
	}
	return components
}
