// Package upgrade takes a cluster to another Kubernetes version, or to a changed configuration, with one
// short window per node.
package upgrade

import (
	"context"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/drain"
	"github.com/cpjoin/cpjoin/pkg/hook"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/release"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
	"github.com/cpjoin/cpjoin/pkg/survey"
	"github.com/cpjoin/cpjoin/pkg/trial"
)

// verb names both the journal's entries and the guard.
const verb = "upgrade"

// Options is what the user asked for.
type Options struct {
	// Version is such as "v1.34.3", or "v1.34" for that minor's latest. Empty means the next minor's latest.
	Version string
	// KeepVersions changes only the configuration, and takes the place of Version.
	KeepVersions bool
	// Via fixes the versions of the minors on the way.
	Via           []string
	EtcdPatchTags []string
	Source        release.Source
	Config        Config
	Patches       staticpod.Patches
	// Files are put on the nodes that need them.
	Files []host.File
	// Base, if set, is the stored configuration from which Config was edited.
	Base *Documents
	// KeepEdits and DiscardEdits say what becomes of hand edits. With neither, they block.
	KeepEdits, DiscardEdits bool

	// With an empty Selection, all nodes are chosen.
	cluster.Selection
	ControlPlaneOnly bool

	Parallel       int
	MaxUnavailable intstr.IntOrString
	Drain          drain.Options
	NoDrain        bool
	Hooks          hook.Commands
	// Script, if set, runs on each drained node before its upgrade.
	Script *hook.Script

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
		cluster.Permission{
			Verbs: []string{"get"}, Group: "apps", Resource: "daemonsets", Namespace: system, Name: proxyName,
		},
		cluster.Permission{Verbs: []string{"list"}, Group: "apps", Resource: "deployments", Namespace: system})
	if !options.NoDrain {
		needed = append(needed, drain.Permissions()...)
	}
	if options.ReadOnly {
		return needed
	}
	if options.KeepVersions {
		needed = append(needed, cluster.Permission{
			Verbs: []string{"update"}, Resource: "configmaps", Namespace: system, Name: kubeletConfigMap,
		})
	}
	return append(needed,
		cluster.Permission{Verbs: []string{"patch"}, Resource: "nodes"},
		cluster.Permission{
			Verbs: []string{"update"}, Resource: "configmaps", Namespace: system, Name: kubeadm.ConfigMapName,
		})
}

// job is one run.
type job struct {
	*survey.Survey
	options    Options
	downloader *release.Downloader
	// workDir holds what this run stages on a node.
	workDir string

	began time.Time

	// stored is the text in the cluster's ConfigMaps. next has the kubelet's and kube-proxy's, if those are replaced.
	stored, next Documents
	// earlierKubeletConfigs returns those that a change of the configuration has replaced.
	earlierKubeletConfigs func() ([]map[string]string, error)
	// encryption is set if the run changes encryption at rest.
	encryption *encryptionChange
	addOns     addOns
	journal    operation.Entries[journalEntry]
	target     string
	// nodes holds every node of the cluster, by name.
	nodes        []*node
	versionSteps []*versionStep

	// savedAddOns holds the objects that this run has backed up.
	savedAddOns []string
	// aheadOfConfig holds the names of the nodes that this run has begun to give a --config which is not yet stored.
	aheadOfConfig sync.Map
	// onlyLooks marks a diff, which leaves out what has no bearing on the files.
	onlyLooks bool
	// onlyDelivers is set for `upgrade prepare`, which restarts nothing.
	onlyDelivers bool
	// budgets paces the workers' drains.
	budgets drain.Budgets

	result Result
}

// Propose checks the cluster and plans the upgrade.
func Propose(ctx context.Context, session *operation.Session, options Options) (*operation.Proposal, error) {
	j, err := newJob(ctx, session, options)
	if err != nil {
		return nil, err
	}
	return j.Propose(ctx, survey.Verb{
		Phases:  []survey.Phase{j.observe, j.inspect, j.screen, j.inspectEtcd, j.chooseVersionSteps, j.stage},
		Reviews: []survey.Phase{j.design, j.planAddOns, j.examine, j.rehearse},
		Plan:    j.plan, Describe: j.describe,
		Again: func(ctx context.Context) (*operation.Proposal, error) { return Propose(ctx, session, options) },
	})
}

func newJob(ctx context.Context, session *operation.Session, options Options) (*job, error) {
	observed, err := survey.Begin(ctx, session)
	if err != nil {
		return nil, err
	}
	j := &job{
		Survey: observed, options: options, downloader: release.NewDownloader(options.Source),
		began: time.Now(), workDir: workDir(options.ReadOnly), budgets: drain.Budgets{Client: session.Client},
		result: Result{Nodes: []*NodeResult{}},
	}
	j.downloader.LimitSending(options.Parallel)
	j.OnClose(func(ctx context.Context) {
		j.downloader.Close()
		j.clearWorkDirs(ctx)
	})
	return j, nil
}
