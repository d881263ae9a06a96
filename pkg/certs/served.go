package certs

import (
	"context"
	"sync"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/renewal"
)

// ports lists where the node serves TLS, each with the file that its flags name, and then an external etcd's endpoints.
func (n *node) ports(config kubeadm.ClusterConfiguration) []Served {
	if !n.RunsAPIServer() {
		return nil
	}
	ports := renewal.Ports(n.Manifests)
	if external := config.Etcd.External; external != nil {
		for _, endpoint := range external.Endpoints {
			if port, secured := renewal.PortAt("external-etcd", endpoint); secured {
				ports = append(ports, port)
			}
		}
	}
	var served []Served
	for _, port := range ports {
		served = append(served, Served{Name: port.Name, Address: port.Address, Path: port.Path})
	}
	return served
}

// handshakes fills in what each port presents to the node.
func (n *node) handshakes(ctx context.Context, ports []Served) []Served {
	served := append([]Served{}, ports...)
	var group sync.WaitGroup
	for i := range served {
		group.Go(func() {
			port := &served[i]
			presented, err := renewal.PresentedAt(ctx, n.Host.Dial, port.Address)
			if err != nil {
				port.Error = err.Error()
				return
			}
			onDisk, _ := cluster.CertificateIn(n.Files, port.Path) // the inventory reports a damaged one
			port.parsed, port.NotAfter, port.Differs = presented, presented.NotAfter,
				onDisk != nil && !onDisk.Equal(presented)
		})
	}
	group.Wait()
	return served
}
