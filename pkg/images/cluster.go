package images

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/release"
	"github.com/cpjoin/cpjoin/pkg/survey"
)

//go:embed scratch.sh
var removeScratchScript string

// Request says which images are meant.
type Request struct {
	// Version replaces the configuration's. It is empty, or comes from FullVersion.
	Version string
	// Settings, if set, stand in for the cluster's.
	Settings *Settings
	// Source has the version's kubeadm, in case no node does.
	Source release.Source
}

// Permissions lists what ListOnCluster and Pull need, with their pods in the given namespace.
func Permissions(namespace string) []cluster.Permission {
	return []cluster.Permission{
		{Verbs: []string{"get", "list"}, Resource: "nodes"},
		{Verbs: []string{"list"}, Resource: "pods", Namespace: metav1.NamespaceSystem},
		{Verbs: []string{"create", "delete", "get", "list", "watch"}, Resource: "pods", Namespace: namespace},
		{Verbs: []string{"create"}, Resource: "pods/exec", Namespace: namespace},
		{Verbs: []string{"get"}, Resource: "configmaps", Namespace: metav1.NamespaceSystem},
		{Verbs: []string{"get"}, Resource: "configmaps", Namespace: metav1.NamespacePublic, Name: "cluster-info"},
	}
}

// ListOnCluster asks the version's kubeadm on a control-plane node. If no node has it, one holds it for the while.
// The listing is valid unless a finding blocks.
func ListOnCluster(
	ctx context.Context, session *operation.Session, state *cluster.State, request Request,
) (Listing, check.Findings, error) {
	if findings := check.Unsupported(state); len(findings) > 0 {
		return Listing{}, findings, nil
	}
	settings, err := request.settings(state.Config)
	if err != nil {
		return Listing{}, nil, err
	}
	nodes, findings, err := reachControlPlane(ctx, session, state)
	if err != nil || len(nodes) == 0 {
		return Listing{}, findings, err
	}
	version := settings.KubernetesVersion
	index := slices.IndexFunc(nodes, func(node *cluster.Node) bool { return node.Machine.KubeadmVersion == version })
	if index < 0 && request.Version == "" && request.Settings == nil {
		// For the cluster as it is, the kubeadm that it is run with will do, and nothing has to be downloaded.
		index = slices.IndexFunc(nodes, func(node *cluster.Node) bool {
			return sameMinor(node.Machine.KubeadmVersion, version)
		})
	}
	node := nodes[max(index, 0)]
	listing := Listing{
		KubernetesVersion: version, TagsFrom: Origin{Source: fromKubeadm, Version: version, Node: node.Name},
	}
	if index < 0 {
		listing.Images, err = askStaged(ctx, session, node, request.Source, settings)
		return listing, nil, err
	}
	listing.TagsFrom.Version = node.Machine.KubeadmVersion
	listing.Images, err = askOn(ctx, node.Host, "kubeadm", settings)
	return listing, listing.doubts("give " + version + " as the VERSION to have its own kubeadm asked"), err
}

func (r Request) settings(config kubeadm.ClusterConfiguration) (settings Settings, err error) {
	if r.Settings != nil {
		settings = *r.Settings
	} else {
		settings, err = parseSettings(config.Text)
	}
	if err != nil {
		return settings, fmt.Errorf("ConfigMap kube-system/%s: %w", kubeadm.ConfigMapName, err)
	}
	settings.KubernetesVersion, err = FullVersion(cmp.Or(r.Version, settings.KubernetesVersion,
		config.KubernetesVersion))
	return settings, err
}

func sameMinor(a, b string) bool {
	first, err := kubeadm.ReleaseOf(a)
	second, _ := kubeadm.ReleaseOf(b)
	return err == nil && first.Minor == second.Minor
}

// reachControlPlane returns the nodes that can be entered, and why each of the others cannot.
func reachControlPlane(
	ctx context.Context, session *operation.Session, state *cluster.State,
) ([]*cluster.Node, check.Findings, error) {
	looking, nodes := &survey.Survey{Session: session, State: state}, state.ControlPlane()
	err := session.Show(ctx, "look for kubeadm on the control-plane nodes", func(ctx context.Context) error {
		return survey.EachNode(ctx, 0, nodes, func(node *cluster.Node, ctx context.Context) error {
			return looking.Note(looking.Enter(ctx, node))
		})
	})
	return slices.DeleteFunc(nodes, func(node *cluster.Node) bool { return node.Host == nil }), looking.Findings(), err
}

func askOn(ctx context.Context, on *host.Host, binary string, settings Settings) (Images, error) {
	config, err := settings.forKubeadm()
	if err != nil {
		return Images{}, err
	}
	images, err := List(ctx, on, binary, kubeadm.ClusterConfiguration{Text: string(config)})
	return settings.withoutUnused(images), err
}

func askStaged(
	ctx context.Context, session *operation.Session, node *cluster.Node, source release.Source, settings Settings,
) (images Images, err error) {
	installed, err := release.Inspect(ctx, node.Host)
	if err != nil {
		return Images{}, err
	}
	// Each run stages in a directory of its own, since it holds no lock. /tmp is often small, or mounted noexec.
	dir, downloader := installed.Home()+"-images."+rand.String(8), release.NewDownloader(source)
	defer downloader.Close()
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
		defer cancel()
		if _, failure := node.Host.Run(ctx,
			host.Script{Name: "remove-scratch", Text: removeScratchScript, Args: []string{dir}}); failure != nil {
			err = errors.Join(err, fmt.Errorf("%s may be left on %s: %w", dir, node.Name, failure))
		}
	}()
	what := fmt.Sprintf("%s: fetch kubeadm %s", node.Name, settings.KubernetesVersion)
	err = session.Show(ctx, what, func(ctx context.Context) error {
		return downloader.Stage(ctx, node.Host, node.Object.Status.NodeInfo.Architecture, installed,
			settings.KubernetesVersion, dir)
	})
	if err != nil {
		return Images{}, fmt.Errorf(
			"no control-plane node has kubeadm %s, which names the images, and fetching it failed: %w",
			settings.KubernetesVersion, err)
	}
	return askOn(ctx, node.Host, path.Join(dir, "bin/kubeadm"), settings)
}
