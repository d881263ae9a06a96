package endpoint

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/kubeconfig"
)

// kubeconfigEdit is a file on a node that moves to the new endpoint.
type kubeconfigEdit struct {
	path  string
	from  Address
	after []byte
}

// serverOf returns the server of the current context, or of the only cluster: cluster-info has no context.
func serverOf(text []byte) (server string, address Address, err error) {
	current, err := kubeconfig.Read(text)
	if err != nil {
		return "", address, err
	}
	if !current.HasCluster {
		all := kubeconfig.Clusters(text)
		if len(all) != 1 {
			return "", address, errors.New("its current-context names no cluster")
		}
		current.Cluster = *all[0]
	}
	address, err = addressOfServer(current.Cluster.Server)
	return current.Cluster.Server, address, err
}

// repoint changes only the server's URL in a kubeconfig that people may have edited, and may compare.
func repoint(text string, to Address) (string, error) {
	server, address, err := serverOf([]byte(text))
	if err != nil || address == to {
		return text, err
	}
	edited := strings.ReplaceAll(text, server, to.URL())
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
		after, err := kubeconfig.WithServer(n.Files[path].Data, n.job.route.to.URL())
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
