package rehearse

import (
	"context"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/etcd"
	"github.com/cpjoin/cpjoin/pkg/host"
)

// StaticPods is a start of control-plane components that is about to happen on one node.
type StaticPods struct {
	Host *host.Host
	// Current holds the manifests on disk now. It is nil on a node that is being promoted.
	Current controlplane.Manifests
	// Next holds only the components that will start, as they will be.
	Next controlplane.Manifests
	// Files is what will be written first, by path on the node. A nil value is a file whose content is not known yet.
	Files map[string][]byte
	// Etcd is the stacked etcd's live membership. It is nil if etcd is external, or was not asked.
	Etcd *etcd.Status
}

// Check reports what would keep a component from starting, or make it start as something else.
func (s StaticPods) Check(ctx context.Context) (check.Findings, error) {
	return OneTimeFlags(s.Host.Node, s.Next), ctx.Err()
}
