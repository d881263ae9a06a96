package survey

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/etcd"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/snapshot"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

// EnterWithManifests is Enter, and reads the node's static pods.
func (s *Survey) EnterWithManifests(ctx context.Context, node *cluster.Node) (check.Findings, error) {
	findings, err := s.Enter(ctx, node)
	if node.Host == nil {
		return findings, err
	}
	node.Files, err = node.Host.Read(ctx, 1, kubeadm.ManifestsDir)
	node.Manifests = staticpod.ReadableManifests(node.Files, s.State.Config.Components())
	return nil, err
}

// DialEtcd makes a client of the cluster's etcd, stacked or external, with the first peer's credentials.
func (s *Survey) DialEtcd(ctx context.Context, peers controlplane.Peers) (*etcd.Client, error) {
	config := s.State.Config
	ca, cert, key := config.EtcdClientFiles()
	files, err := peers[0].Host.Read(ctx, 0, ca, cert, key)
	switch {
	case err != nil:
		return nil, err
	case config.StackedEtcd():
		return peers.ConnectEtcd(config, files)
	}
	return etcd.NewClient(etcd.Credentials{CA: files[ca].Data, Cert: files[cert].Data, Key: files[key].Data},
		config.Etcd.External.Endpoints, peers[0].Host.Dial)
}

// SaveSnapshot saves a verified snapshot, and its record.
func (s *Survey) SaveSnapshot(ctx context.Context, client *etcd.Client, path string, rotates bool) error {
	began := time.Now().UTC().Truncate(time.Second)
	source, err := client.Snapshot(ctx, path)
	if errors.Is(err, host.ErrNoSpace) {
		return fmt.Errorf("%w; free that much in /var/lib or /var/tmp on one of those nodes, beyond 256 MiB and the "+
			"15%% that a kubelet keeps free", err)
	} else if err != nil {
		return err
	}
	return snapshot.Record{
		Cluster: snapshot.Cluster{Server: s.Session.Server, CAs: snapshot.FingerprintsOf(s.State.ClusterInfoCA)},
		Time:    began, EtcdVersion: source.Version, Rotates: rotates,
	}.Save(path)
}

// SnapshotStep returns the step that saves a snapshot, to go before a plan's first change to etcd.
// It sets saved to the path once the file is whole.
func (s *Survey) SnapshotStep(client *etcd.Client, path string, saved *string) operation.Step {
	return operation.Step{
		Description: "save and verify a snapshot of etcd",
		Snapshot:    path,
		Do: func(ctx context.Context) error {
			if err := s.SaveSnapshot(ctx, client, path, false); err != nil && ctx.Err() != nil {
				return err
			} else if errors.Is(err, host.ErrNoSpace) {
				return fmt.Errorf("%w, or take a snapshot yourself and pass --no-snapshot", err)
			} else if err != nil {
				return fmt.Errorf("%w; choose another place with --snapshot-dir", err)
			}
			*saved = path
			return nil
		},
	}
}
