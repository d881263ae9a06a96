// Package upgrade takes a cluster to another Kubernetes version, or to a changed configuration, with one
// short window per node.
package upgrade

import (
	"context"
	"io"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/cpjoin/cpjoin/pkg/change"
	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/drain"
	"github.com/cpjoin/cpjoin/pkg/etcd"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/release"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
	"github.com/cpjoin/cpjoin/pkg/trial"
)

// verb names both the journal's entries and the guard.
const verb = "upgrade"

// Options is what the user asked for.
type Options struct {
	// Version is such as "v1.34.3", or "v1.34" for that minor's latest. Empty means the next minor's latest.
	Version string
	// Via fixes the versions of the minors on the way.
	Via           []string
	EtcdPatchTags []string
	Source        release.Source
	Config        Config
	Patches       staticpod.Patches
	// KeepEdits and DiscardEdits say what becomes of hand edits. With neither, they block.
	KeepEdits, DiscardEdits bool

	// Nodes or Selector chooses the nodes. With neither, all are chosen.
	Nodes            []string
	Selector         labels.Selector
	ControlPlaneOnly bool

	Parallel       int
	MaxUnavailable intstr.IntOrString
	Drain          drain.Options
	NoDrain        bool
	// BeforeNode and AfterNode are shell commands for the workstation, which write to HookOutput.
	BeforeNode, AfterNode string
	HookOutput            io.Writer
	// ByKubeadm lets stock kubeadm restart the components.
	ByKubeadm    bool
	SnapshotPath string
	// ReadOnly means that the plan will not be run.
	ReadOnly bool
}

// Permissions lists what an upgrade needs beyond a session's own.
func Permissions(namespace string, options Options) []cluster.Permission {
	const system = metav1.NamespaceSystem
	needed := append(trial.Permissions(namespace),
		cluster.Permission{Verbs: []string{"get"}, Group: "apps", Resource: "daemonsets", Namespace: system, Name: proxyName},
		cluster.Permission{Verbs: []string{"list"}, Group: "apps", Resource: "deployments", Namespace: system})
	if !options.NoDrain {
		needed = append(needed, drain.Permissions()...)
	}
	if options.ReadOnly {
		return needed
	}
	return append(needed,
		cluster.Permission{Verbs: []string{"patch"}, Resource: "nodes"},
		cluster.Permission{Verbs: []string{"update"}, Resource: "configmaps", Namespace: system, Name: kubeadm.ConfigMapName})
}

// job is one run.
type job struct {
	session    *operation.Session
	options    Options
	downloader *release.Downloader
	// workDir holds what this run stages on a node.
	workDir string

	state *cluster.State
	// storedConfig and kubeletConfig are the text in the cluster's two ConfigMaps.
	storedConfig, kubeletConfig string
	addOns                      addOns
	unfinished                  map[string]journalEntry
	target                      string
	// nodes holds every node of the cluster, by name.
	nodes      []*node
	hops       []*hop
	etcd       *etcd.Client
	etcdStatus etcd.Status
	leftovers  change.Leftovers
	// savedAddOns holds the objects that this run has backed up.
	savedAddOns []string
	// aheadOfConfig holds the names of the nodes that this run has begun to give a --config which is not yet stored.
	aheadOfConfig sync.Map
	// onlyLooks leaves out what has no bearing on the files.
	onlyLooks bool

	mutex    sync.Mutex
	findings check.Findings
	result   Result
}

// Propose checks the cluster and plans the upgrade.
func Propose(ctx context.Context, session *operation.Session, options Options) (*operation.Proposal, error) {
	j := newJob(session, options)
	proposal, err := j.propose(ctx, j.observe, j.survey, j.inspectEtcd, j.chooseHops, j.stage, j.design, j.planAddOns, j.examine, j.rehearse)
	if err != nil {
		return nil, err
	}
	j.noteStatuses()
	j.result.AddOns = j.addOnResults()
	proposal.Summary, proposal.Conclusion = j.summary(), j.conclusion
	switch {
	case j.blocked():
	case j.leftovers.Any():
		j.leftovers.Propose(proposal, func(ctx context.Context) (*operation.Proposal, error) { return Propose(ctx, session, options) })
	default:
		proposal.Plan = j.plan()
	}
	return proposal, nil
}

func newJob(session *operation.Session, options Options) *job {
	return &job{
		session: session, options: options, downloader: release.NewDownloader(options.Source), workDir: workDir(options.ReadOnly),
		result: Result{Nodes: []*NodeResult{}},
	}
}

// propose runs the phases in order, for as long as the next one has what it needs.
func (j *job) propose(ctx context.Context, phases ...func(context.Context) (goOn bool, err error)) (*operation.Proposal, error) {
	closeJob := func() { j.close(context.WithoutCancel(ctx)) }
	for _, phase := range phases {
		if goOn, err := phase(ctx); err != nil {
			closeJob()
			return nil, err
		} else if !goOn {
			break
		}
	}
	return &operation.Proposal{Findings: j.session.Waivers.Apply(j.findings), Details: &j.result, Close: closeJob}, nil
}

func (j *job) close(ctx context.Context) {
	if j.etcd != nil {
		j.etcd.Close()
	}
	j.downloader.Close()
	j.clearWorkDirs(ctx)
}

func (j *job) report(findings ...check.Findings) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	j.findings = append(j.findings, slices.Concat(findings...)...)
}

func (j *job) blocked() bool { return j.blocks(j.findings) }

func (j *job) blocks(findings check.Findings) bool {
	return j.session.Waivers.Apply(findings).Blocking() > 0
}

// inParallel works on up to --parallel nodes at once.
func (j *job) inParallel(ctx context.Context, nodes []*node, work func(*node, context.Context) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(j.options.Parallel)
	for _, n := range nodes {
		group.Go(func() error { return work(n, ctx) })
	}
	return group.Wait()
}

func where[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}
