package status

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/kubernetes"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/etcd"
	"github.com/cpjoin/cpjoin/pkg/guard"
	"github.com/cpjoin/cpjoin/pkg/haproxy"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/renewal"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

// A node that is known to be down is not tried, so this is only for one that fails meanwhile.
const insideTimeout = 20 * time.Second

// inside is what a helper pod saw, beyond what a cluster.Node holds.
type inside struct {
	guards map[string]guard.State
	// balancers are its haproxy static pods.
	balancers []*haproxy.Pod
	// certificates are those that its components' flags and kubeconfigs name, wherever they are.
	certificates []renewal.Credential
}

func (s *survey) lookInside(ctx context.Context, client kubernetes.Interface, helpers *host.Pool) error {
	if !s.knowsConfig() || s.denied.Nodes {
		return nil
	}
	missing, err := cluster.MissingPermissions(ctx, client, []cluster.Permission{
		{Verbs: []string{"create", "delete", "get", "list", "watch"}, Resource: "pods", Namespace: helpers.Namespace()},
		{Verbs: []string{"create"}, Resource: "pods/exec", Namespace: helpers.Namespace()},
	})
	s.deepObstacles = check.MissingPermissions(missing)
	if err != nil || len(missing) > 0 {
		return err
	}
	var group sync.WaitGroup
	for _, n := range s.nodes {
		if n.Ready() && !n.kubelet.silent && !s.down(n) {
			group.Go(func() { n.outside = s.enter(ctx, client, helpers, n) })
		}
	}
	group.Wait()
	s.askEtcd(ctx)
	return nil
}

// enter reads a node through a helper pod. It leaves the node as it was unless all of it could be read.
func (s *survey) enter(ctx context.Context, client kubernetes.Interface, helpers *host.Pool, n *node) (err error) {
	limit := insideTimeout
	if deadline, set := ctx.Deadline(); set {
		limit = max(limit, (time.Until(deadline) / 3).Round(time.Second))
	}
	ctx, cancel := context.WithTimeoutCause(ctx, limit,
		fmt.Errorf("its helper pod did not answer within %s, which grows with --timeout", limit))
	defer cancel()
	seen, done := &node{Node: new(*n.Node), inside: &inside{}}, make(chan error, 1)
	seen.Host, err = helpers.Open(ctx, n.Object, s.state.PauseImage(ctx, client, n.Object))
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	// A script outlives its context, lest it write behind an undo. These only read, so nobody waits for them.
	go func() { done <- seen.read(ctx, s.state, s.wantedFiles()) }()
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case err := <-done:
		if err == nil {
			n.Host, n.Machine, n.Files, n.Manifests = seen.Host, seen.Machine, seen.Files, seen.Manifests
			n.inside = seen.inside
		}
		return err
	}
}

func (n *node) read(ctx context.Context, state *cluster.State, paths []string) (err error) {
	n.Machine, err = cluster.InspectMachineResolving(ctx, n.Host, state.EndpointName())
	if err != nil {
		return err
	}
	var group errgroup.Group
	group.Go(func() (err error) {
		n.Files, err = n.Host.Read(ctx, 1, append(paths, kubeadm.ManifestsDir)...)
		if err == nil {
			n.inside.balancers, err = haproxy.Find(ctx, nil, n.Host, n.Files)
		}
		if err == nil {
			err = n.readCertificates(ctx, state.Config)
		}
		return err
	})
	group.Go(func() (err error) {
		n.inside.guards, err = guard.List(ctx, n.Host)
		return err
	})
	return group.Wait()
}

// readCertificates reads the certificates that the node's components use.
// It leaves out the kubelet's, which it rotates itself.
func (n *node) readCertificates(ctx context.Context, config kubeadm.ClusterConfiguration) error {
	n.Manifests = staticpod.ReadableManifests(n.Files, config.Components())
	files := maps.Clone(n.Files)
	delete(files, kubeadm.KubeletKubeconfig)
	err := renewal.Read(ctx, n.Host, config, n.Manifests, files)
	n.inside.certificates = renewal.Credentials(config, n.Manifests, files)
	return err
}

// wantedFiles lists the files to read on each node. It leaves the authorities' keys on the node.
func (s *survey) wantedFiles() []string {
	leaves, authorities := s.certificatePaths()
	ca, cert, key := s.state.Config.EtcdClientFiles()
	paths := slices.Concat(leaves, authorities, []string{ca, cert, key})
	for _, component := range s.components() {
		paths = append(paths, kubeadm.ManifestPath(component))
	}
	slices.Sort(paths)
	return slices.DeleteFunc(slices.Compact(paths), func(name string) bool { return name == "" })
}

// certificatePaths lists kubeadm's certificates and kubeconfigs, and its CAs.
// It has kubelet.conf for a certificate embedded there. The one that the kubelet rotates is in another file.
func (s *survey) certificatePaths() (leaves, authorities []string) {
	config := s.state.Config
	leaves = slices.DeleteFunc(append(config.IssuedFiles(), kubeadm.KubeletKubeconfig), func(name string) bool {
		return path.Ext(name) == ".key"
	})
	for _, authority := range config.Authorities() {
		authorities = append(authorities, authority.Cert)
	}
	if external := config.Etcd.External; external != nil {
		leaves, authorities = append(leaves, external.CertFile), append(authorities, external.CAFile)
	}
	return leaves, authorities
}

func (s *survey) askEtcd(ctx context.Context) {
	client := s.connectEtcd()
	if client == nil {
		return
	}
	defer client.Close()
	status, err := client.Status(ctx)
	s.etcdProblem = err
	if err == nil {
		s.etcd = &status
	}
}

// connectEtcd returns a client of etcd, or nil if no node that was entered has a way to it.
func (s *survey) connectEtcd() *etcd.Client {
	var peers controlplane.Peers
	for _, n := range s.nodes {
		if n.Manifests[kubeadm.Etcd] != nil {
			peers = append(peers, n.Node)
		}
	}
	config := s.state.Config
	ca, cert, key := s.state.Config.EtcdClientFiles()
	// A node in the middle of a join or a removal lacks the credentials, so each is tried.
	for _, n := range s.nodes {
		if n.inside == nil {
			continue
		}
		var client *etcd.Client
		files := n.Files
		if !config.StackedEtcd() {
			credentials := etcd.Credentials{CA: files[ca].Data, Cert: files[cert].Data, Key: files[key].Data}
			client, _ = etcd.NewClient(credentials, config.Etcd.External.Endpoints, n.Host.Dial)
		} else if len(peers) > 0 {
			client, _ = peers.ConnectEtcd(config, files)
		}
		if client != nil {
			return client
		}
	}
	return nil
}
