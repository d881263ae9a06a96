package backup

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/snapshot"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
	"github.com/cpjoin/cpjoin/pkg/survey"
)

// gatherPKI reads a node's static pods and all that they take from its disk, but for what kubeadm issues to each node.
// The manifests themselves are saved, since a flag such as the one for encryption may have been added by hand.
func gatherPKI(ctx context.Context, s *survey.Survey, node *cluster.Node) (snapshot.PKI, error) {
	config := s.State.Config
	endpoint, _ := node.AsRun().APIEndpoint()
	pki := snapshot.PKI{Node: node.Name, Endpoint: endpoint, ClusterConfiguration: config.Text, Files: host.Files{}}
	var pods []*corev1.Pod
	for file, pod := range staticpod.In(node.Files) {
		if !staticpod.IsStray(file, pod) {
			pki.Files[file.Path], pods = file, append(pods, pod)
		}
	}
	own := slices.Concat(config.IssuedFiles(), node.Manifests.EtcdDirs(),
		[]string{kubeadm.KubeletKubeconfig, kubeadm.SuperAdminKubeconfig, config.PKI(""), config.PKI("etcd")})
	needs := staticpod.NeedsOf(pods, own)
	pending, err := configurationIn(ctx, node.Host, append(needs.Volumes, staticpod.StateDir))
	pending = slices.Concat(pending, needs.Named, config.SharedFiles())
	for seen := own; err == nil && len(pending) > 0; {
		var read host.Files
		read, err = node.Host.Read(ctx, 0, slices.DeleteFunc(slices.Clone(pending), func(path string) bool {
			return slices.Contains(seen, path)
		})...)
		seen, pending = append(seen, pending...), nil
		for path, file := range read {
			if file.Kind == host.Regular && file.Size > host.MaxFileSize {
				return pki, fmt.Errorf("%s on %s is too large to save", path, node.Name)
			} else if file.Kind != host.Special {
				pki.Files[path] = file
				pending = append(pending, staticpod.HostPathsIn(string(file.Data), pods...)...)
			}
		}
	}
	if err != nil {
		return pki, err
	}
	scratch, err := node.Host.List(ctx, 0, needs.Scratch...)
	maps.DeleteFunc(scratch, func(_ string, file host.File) bool { return file.Kind != host.Directory })
	maps.Copy(pki.Files, scratch)
	if err != nil {
		return pki, err
	}
	kubelet, err := node.Host.ReadFile(ctx, kubeadm.KubeletConfig)
	pki.KubeletConfiguration = string(kubelet)
	return pki, err
}

// configurationIn lists the volumes, with the entries of those that are small enough to be configuration.
func configurationIn(ctx context.Context, on *host.Host, volumes []string) ([]string, error) {
	listed, err := on.List(ctx, staticpod.VolumeDepth, volumes...)
	paths := slices.Clone(volumes)
	for _, volume := range volumes {
		if entries := listed.Below(volume); staticpod.IsConfiguration(entries) {
			for _, entry := range entries {
				paths = append(paths, entry.Path)
			}
		}
	}
	return paths, err
}
