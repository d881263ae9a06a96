package join

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

// renderings are what the new node's kubeadm makes of the cluster's configuration. Using one kubeadm for
// all means that whatever differs on a peer, even its etcd version, shows as an edit.
type renderings struct {
	// inherited has the peers' patches; patched has the user's too.
	inherited, patched staticpod.Manifests
	// peers holds what each reached peer would run had nobody edited it.
	peers []staticpod.Manifests
}

// designManifests works out the node's static pods: kubeadm's, with the peers' hand edits, and then the user's patches.
func (c *candidate) designManifests(ctx context.Context) error {
	inherited, err := c.choosePatches()
	if err != nil {
		return err
	}
	rendered, err := c.render(ctx, inherited)
	var refusal *host.ExitError
	if errors.As(err, &refusal) {
		c.job.Report(check.Render.Block(c.Name, "its kubeadm cannot make the manifests: "+refusal.Stderr,
			"correct the patch, the kubeadm-config ConfigMap or the kubeadm version that this names"))
		return nil
	} else if err != nil {
		return err
	}
	// What another minor's kubeadm renders differs from the peers in much that nobody has edited.
	if slices.ContainsFunc(c.job.FindingsOn(c.Name), func(f check.Finding) bool {
		return f.Check == check.KubeadmVersion && f.Severity == check.Blocking
	}) {
		c.planned = rendered.patched
		return nil
	}
	manifests := staticpod.Manifests{}
	for _, component := range c.config().Components() {
		manifests[component], err = c.matchPeers(component, rendered)
		if err != nil {
			return fmt.Errorf("matching %s to the control plane: %w", component, err)
		}
	}
	c.planned = manifests
	return nil
}

func (c *candidate) render(ctx context.Context, inherited staticpod.Patches) (renderings, error) {
	peers := c.job.reachedPeers()
	result := renderings{peers: make([]staticpod.Manifests, len(peers))}
	group, ctx := errgroup.WithContext(ctx)
	render := func(into *staticpod.Manifests, node kubeadm.NodeIdentity, patches staticpod.Patches) {
		node.CRISocket = c.identity.CRISocket
		group.Go(func() (err error) {
			*into, err = controlplane.Render(ctx, c.Host, c.config(), node, patches)
			if err == nil && c.job.external(c.config().Authorities()[0]) {
				// kubeadm does this when it sees no ca.key, but a rendering sees no keys at all.
				staticpod.WithoutDefaultSigner((*into)[kubeadm.ControllerManager], c.config())
			}
			return err
		})
	}
	for i, p := range peers {
		render(&result.peers[i], p.identity, p.patches)
	}
	own := c.identity
	own.HealthTimeout = slices.MaxFunc(peers, func(a, b *peer) int {
		return cmp.Compare(a.Manifests.LongestStartup(), b.Manifests.LongestStartup())
	}).identity.HealthTimeout
	render(&result.patched, own, c.patches)
	if len(c.patches) > len(inherited) {
		render(&result.inherited, own, inherited)
	}
	err := group.Wait()
	if result.inherited == nil {
		result.inherited = result.patched
	}
	return result, err
}

// matchPeers builds the manifest once per peer. Peers agree if the results do, whether by patch or by hand.
func (c *candidate) matchPeers(component string, rendered renderings) (*corev1.Pod, error) {
	users, err := staticpod.Diff(component, rendered.inherited[component], rendered.patched[component])
	if err != nil {
		return nil, err
	}
	var chosen *corev1.Pod
	peers := c.job.reachedPeers()
	for i, p := range peers {
		edits, err := staticpod.Diff(component, rendered.peers[i][component], p.Manifests[component])
		if err != nil {
			return nil, err
		}
		pod, err := replay(rendered, component, edits.MovedTo(p.identity.Endpoint.Addr(), c.address()), users)
		if err != nil {
			return nil, err
		}
		c.exemptFromProxy(pod)
		if i == 0 {
			chosen = pod
			continue
		}
		difference, err := staticpod.Diff(component, chosen, pod)
		if err != nil {
			return nil, err
		}
		if !difference.Empty() {
			c.job.Report(check.PeersDiffer.Block(c.Name,
				fmt.Sprintf("the control-plane nodes run %s differently; compared with %s, %s has: %s",
					component, peers[0].Name, p.Name, strings.Join(difference.Describe(), "; ")),
				fmt.Sprintf("make them alike, or settle it with --patches; --ignore-checks=%s follows %s",
					check.PeersDiffer, peers[0].Name)))
		}
	}
	carried, err := staticpod.Diff(component, rendered.patched[component], chosen)
	if err != nil {
		return nil, err
	}
	for _, line := range carried.Describe() {
		c.result.Edits = append(c.result.Edits, Edit{Component: component, Change: line, From: peers[0].Name})
	}
	c.checkCarriedFlags(component, carried.Flags())
	return chosen, nil
}

func replay(rendered renderings, component string, peers, users staticpod.Edits) (*corev1.Pod, error) {
	if peers.Empty() {
		return rendered.patched[component].DeepCopy(), nil
	}
	pod, err := peers.Apply(rendered.inherited[component])
	if err != nil {
		return nil, err
	}
	return users.Apply(pod)
}

// checkCarriedFlags reports edits that may be right for the peer alone.
func (c *candidate) checkCarriedFlags(component string, flags kubeadm.Flags) {
	peers := c.job.reachedPeers()
	for _, flag := range flags {
		problem := ""
		switch {
		case kubeadm.IsNodeFlag(component, flag.Name):
			if !c.ownsEveryHostIn(flag.Value) {
				problem = "names an address that is not " + c.Name + "'s"
			}
		// With more peers, their agreement shows that the address is meant for all.
		case len(peers) == 1 && staticpod.MentionsAddress(flag.Value, peers[0].identity.Endpoint.Addr()):
			problem = fmt.Sprintf("names %s's own address, which may mean that node or each node itself", peers[0].Name)
		}
		if problem != "" {
			c.job.Report(check.CarryOver.Block(c.Name,
				fmt.Sprintf("the hand edit %s on %s's %s %s", staticpod.DescribeFlag(flag), peers[0].Name,
					component, problem),
				fmt.Sprintf("set the right value with --patches; --ignore-checks=%s copies it as it is",
					check.CarryOver)))
		}
	}
}

func (c *candidate) ownsEveryHostIn(list string) bool {
	for item := range strings.SplitSeq(list, ",") {
		name := cmp.Or(kubeadm.URLHost(item), item)
		address, err := netip.ParseAddr(name)
		if name != "localhost" &&
			(err != nil || !address.IsUnspecified() && !address.IsLoopback() && c.Machine.Addresses[address] == "") {
			return false
		}
	}
	return true
}
