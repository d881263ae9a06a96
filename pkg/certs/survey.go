package certs

import (
	"context"
	_ "embed"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/renewal"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

//go:embed survey.sh
var surveyScript string

const surveyedAtOnce = 16

type node struct {
	*cluster.Node
	controlPlane, chosen bool

	// host is nil unless the node has been reached.
	host    *host.Host
	machine cluster.Machine
	// files holds the manifests, the certificates and the kubeconfigs, but no authority's key.
	files     host.Files
	manifests staticpod.Manifests
	// kubeadm is a path.
	kubeadm string
	// keys lists the authorities' keys that it has, and stale the kubeconfigs that are newer than their components.
	keys, stale []string
	// renewal is what a renewal would do to its certificates.
	renewal renewal.Plan
	// unread says what could not be read of it.
	unread []string
	result NodeResult
}

func (n *node) peer() controlplane.Peer {
	return controlplane.Peer{Node: n.Node.Node, Host: n.host, Machine: n.machine, Manifests: n.manifests}
}

// survey starts a helper pod on each node, and inspects those that it reaches.
func (j *job) survey(ctx context.Context, nodes []*node, inspect func(context.Context, *node) error) error {
	if len(nodes) == 0 {
		return nil
	}
	return j.session.Show("start helper pods and read the certificates", func() error {
		var group errgroup.Group
		group.SetLimit(surveyedAtOnce)
		for _, n := range nodes {
			group.Go(func() (err error) {
				var findings check.Findings
				n.host, n.machine, findings, err = j.session.Reach(ctx, j.state, n.Name)
				j.report(findings)
				if n.host != nil {
					err = inspect(ctx, n)
				}
				// The other nodes still have an answer to give.
				if err != nil && ctx.Err() == nil {
					j.report(check.HelperExec.Block(n.Name, "it could not be inspected: "+err.Error(), "see that the node is up, and run the command again"))
				}
				return ctx.Err()
			})
		}
		return group.Wait()
	})
}

// read finds the node's certificates, on disk and as served.
func (j *job) read(ctx context.Context, n *node) (err error) {
	config := j.state.Config
	paths, args := []string{kubeletServingRotated, kubeletServingOwn, kubeadm.ManifestsDir}, []string{n.Name}
	for _, authority := range config.Authorities() {
		args = append(args, authority.Key)
	}
	for _, file := range slices.Concat(controlPlaneFiles(config, nil), kubeletFiles(nil)) {
		paths = append(paths, file.Path)
	}
	var output []byte
	group, reading := errgroup.WithContext(ctx)
	group.Go(func() (err error) { n.files, err = n.host.Read(reading, 1, paths...); return err })
	group.Go(func() (err error) {
		output, err = n.host.Run(reading, host.Script{Name: "survey-certificates", Text: surveyScript, Args: args})
		return err
	})
	if err := group.Wait(); err != nil {
		return err
	}
	n.interpretSurvey(string(output))
	// A label says less than the manifest does.
	n.controlPlane = n.files.Has(kubeadm.ManifestPath(kubeadm.APIServer))
	if n.controlPlane {
		n.manifests, err = staticpod.ParseManifests(n.files, config.Components())
		if err != nil {
			return err
		}
	}
	ports := n.ports(config)
	if err := n.readNamedFiles(ctx, ports); err != nil {
		return err
	}
	if n.controlPlane {
		if err := renewal.Read(ctx, n.host, config, n.manifests, n.files); err != nil {
			return err
		}
		n.designRenewal(config, time.Now().Add(n.machine.ClockAheadMax))
	}
	n.result.Certificates, n.unread = n.inventory(config, ports)
	n.result.Served = n.handshakes(ctx, ports)
	return nil
}

func (n *node) designRenewal(config kubeadm.ClusterConfiguration, now time.Time) {
	hasKey := func(key string) bool { return slices.Contains(n.keys, key) }
	n.renewal = renewal.Design(renewal.Node{Config: config, Manifests: n.manifests, Files: n.files, HasKey: hasKey, Now: now})
}

func (n *node) interpretSurvey(output string) {
	n.keys, n.stale = nil, nil
	for line := range strings.Lines(output) {
		switch key, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " "); key {
		case "kubeadm":
			n.kubeadm = value
		case "key":
			n.keys = append(n.keys, value)
		case "stale":
			n.stale = append(n.stale, value)
		}
	}
}

// readNamedFiles adds the certificates that kubeconfigs and flags point to.
func (n *node) readNamedFiles(ctx context.Context, ports []Served) error {
	var named []string
	for _, port := range ports {
		named = append(named, port.Path)
	}
	for path, file := range n.files {
		if strings.HasSuffix(path, ".conf") {
			_, certificate, _ := cluster.ClientCertificate(file.Data) // the inventory reports a damaged one
			named = append(named, certificate)
		}
	}
	more, err := n.host.Read(ctx, 0, where(named, func(path string) bool { return path != "" && !n.files.Has(path) })...)
	maps.Copy(n.files, more)
	return err
}
