package controlplane

import (
	"context"
	_ "embed"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/cpjoin/cpjoin/pkg/await"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/filter"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

//go:embed lull.sh
var lullScript string

const (
	lullTimeout = 3 * time.Second
	// answerTime lets etcd answer what it had received before the lull.
	answerTime = 60 * time.Millisecond
)

// InLull calls change while the API servers' requests to etcd are delayed, by a few tenths of a second. etcd fails
// whatever is in flight when its leader changes, and an API server passes that on to its client.
// A node that cannot delay them is passed over, since the change must be made all the same.
func (p Peers) InLull(ctx context.Context, change func() error) error {
	nodes := filter.Where(p, func(peer *cluster.Node) bool { return localEtcd(peer).IsValid() })
	onEach := func(ctx context.Context, verb string) {
		ctx, cancel := context.WithTimeout(ctx, lullTimeout)
		defer cancel()
		_ = await.Each(ctx, 0, nodes, func(node *cluster.Node, ctx context.Context) error {
			etcd := localEtcd(node)
			_, _ = node.Host.Run(ctx, host.Script{
				Name: "etcd-lull", Text: lullScript, Timeout: lullTimeout, Waits: true,
				Args: []string{verb, etcd.Addr().String(), fmt.Sprint(etcd.Port())},
			})
			return nil
		})
	}
	// Apart, since a new exec needs etcd. The next scripts reuse this one's.
	onEach(ctx, "prepare")
	defer onEach(context.WithoutCancel(ctx), "end")
	onEach(ctx, "begin")
	time.Sleep(answerTime)
	return change()
}

// localEtcd returns the loopback address at which the node's API server reaches etcd, if that is its only way.
// cpjoin itself uses the member's advertised address, and so is not delayed.
func localEtcd(node *cluster.Node) netip.AddrPort {
	servers, _ := node.Manifests.Flags(kubeadm.APIServer).Get("etcd-servers")
	address, err := netip.ParseAddrPort(strings.TrimPrefix(servers, "https://"))
	if err != nil || !address.Addr().IsLoopback() {
		return netip.AddrPort{}
	}
	return address
}
