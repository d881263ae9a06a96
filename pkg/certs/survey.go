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
	"github.com/cpjoin/cpjoin/pkg/filter"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/kubeconfig"
	"github.com/cpjoin/cpjoin/pkg/renewal"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
	"github.com/cpjoin/cpjoin/pkg/survey"
)

//go:embed survey.sh
var surveyScript string

// node is a node with its certificates.
// Its Files hold the manifests, certificates and kubeconfigs, but no CA's key.
type node struct {
	*cluster.Node
	chosen bool
	// kubeadm is the path of the node's kubeadm.
	kubeadm string
	// keys lists the authorities' keys that it has, and stale the kubeconfigs that are newer than their components.
	keys, stale []string
	// renewal is what a renewal would do to its certificates.
	renewal renewal.Plan
	// unread says what could not be read of it.
	unread []string
	result NodeResult
}

// inspect starts a helper pod on each node, and reads those that it enters.
func (j *job) inspect(ctx context.Context, nodes []*node, read func(context.Context, *node) error) error {
	if len(nodes) == 0 {
		return nil
	}
	return j.Session.Show(ctx, "start helper pods and read the certificates", func(ctx context.Context) error {
		return survey.EachNode(ctx, 0, nodes, func(n *node, ctx context.Context) error {
			err := j.Note(j.Enter(ctx, n.Node))
			if n.Host != nil {
				err = read(ctx, n)
			}
			// The other nodes still have an answer to give.
			if err != nil && ctx.Err() == nil {
				j.Report(check.HelperExec.Block(n.Name, "it could not be inspected: "+err.Error(),
					"see that the node is up, and run the command again"))
			}
			return ctx.Err()
		})
	})
}

// read finds the node's certificates, on disk and as served.
func (j *job) read(ctx context.Context, n *node) (err error) {
	config := j.State.Config
	paths, args := []string{kubeletServingRotated, kubeletServingOwn, kubeadm.ManifestsDir}, []string{n.Name}
	for _, authority := range config.Authorities() {
		args = append(args, authority.Key)
	}
	for _, file := range slices.Concat(controlPlaneFiles(config, nil), kubeletFiles(nil)) {
		paths = append(paths, file.Path)
	}
	var output []byte
	group, reading := errgroup.WithContext(ctx)
	group.Go(func() (err error) { n.Files, err = n.Host.Read(reading, 1, paths...); return err })
	group.Go(func() (err error) {
		output, err = n.Host.Run(reading, host.Script{Name: "survey-certificates", Text: surveyScript, Args: args})
		return err
	})
	if err := group.Wait(); err != nil {
		return err
	}
	n.interpretSurvey(string(output))

	if n.RunsAPIServer() {
		n.Manifests, err = staticpod.ParseManifests(n.Files, config.Components())
		if err != nil {
			return err
		}
	}
	ports := n.ports(config)
	if err := n.readNamedFiles(ctx, ports); err != nil {
		return err
	}
	if n.RunsAPIServer() {
		if err := renewal.Survey(ctx, n.Node, config); err != nil {
			return err
		}
		n.designRenewal(config, time.Now().Add(n.Machine.ClockAheadMax))
	}
	n.result.Certificates, n.unread = n.inventory(config, ports)
	n.result.Served = n.handshakes(ctx, ports)
	return nil
}

func (n *node) designRenewal(config kubeadm.ClusterConfiguration, now time.Time) {
	hasKey := func(key string) bool { return slices.Contains(n.keys, key) }
	n.renewal = renewal.Design(renewal.Node{
		Config: config, Manifests: n.Manifests, Files: n.Files, HasKey: hasKey, Now: now,
	})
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
	for path, file := range n.Files {
		if strings.HasSuffix(path, ".conf") {
			current, _ := kubeconfig.Read(file.Data) // the inventory reports a damaged one
			named = append(named, current.User.ClientCertificate)
		}
	}
	more, err := n.Host.Read(ctx, 0,
		filter.Where(named, func(path string) bool { return path != "" && !n.Files.Has(path) })...)
	maps.Copy(n.Files, more)
	return err
}
