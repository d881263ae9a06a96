// Package endpoint gives a cluster a controlPlaneEndpoint, or changes it: the serving certificates first,
// then what the cluster tells its clients, then the clients on each node.
package endpoint

import (
	"context"
	"crypto/x509"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/cpjoin/cpjoin/pkg/change"
	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

// The journal has one entry for this verb, which names no node.
const verb, wholeCluster = "endpoint", ""

// Options is what the user asked for.
type Options struct {
	Endpoint Address
	// From are old addresses that the cluster no longer records.
	From []Address
	// Parallel is how many workers change at once.
	Parallel int
	// KubeconfigCommand moves the user's own kubeconfig, and is "" if that is there already.
	KubeconfigCommand string
}

// record is what can no longer be observed once the ConfigMaps have changed.
type record struct {
	Endpoint Address   `json:"endpoint"`
	Previous []Address `json:"previous"`
	// RestartProxy means that kube-proxy's pods may be older than its ConfigMap.
	RestartProxy bool `json:"restartProxy"`
}

// job is one run.
type job struct {
	session *operation.Session
	state   *cluster.State
	options Options
	route   route
	// interrupted is what an earlier run recorded, if resumed is set.
	interrupted record
	resumed     bool

	controlPlane, workers []*node
	authority             *x509.CertPool
	clusterInfoUID        types.UID
	// config is kubeadm's configuration as it will be.
	config kubeadm.ClusterConfiguration
	// edits are those to ConfigMaps, in order.
	edits []configMapEdit
	proxy proxyState

	leftovers change.Leftovers
	// moved means that this run has kept some node's new kubeconfigs.
	moved atomic.Bool

	findings check.Findings
	result   Result
}

// Permissions lists what the command needs beyond a session's.
func Permissions() []cluster.Permission {
	const system = metav1.NamespaceSystem
	return []cluster.Permission{
		{Verbs: []string{"list"}, Resource: "configmaps", Namespace: system},
		{Verbs: []string{"update"}, Resource: "configmaps", Namespace: system, Name: kubeadm.ConfigMapName},
		{Verbs: []string{"update"}, Resource: "configmaps", Namespace: system, Name: proxyName},
		{Verbs: []string{"update"}, Resource: "configmaps", Namespace: metav1.NamespacePublic, Name: clusterInfoName},
		{Verbs: []string{"delete"}, Resource: "pods", Namespace: system},
		{Verbs: []string{"list"}, Group: "apps", Resource: "daemonsets", Namespace: system},
		{Verbs: []string{"list"}, Group: "apps", Resource: "deployments", Namespace: system},
		{Verbs: []string{"list"}, Group: "apps", Resource: "statefulsets", Namespace: system},
		{Verbs: []string{"list"}, Group: "batch", Resource: "cronjobs", Namespace: system},
	}
}

// Propose observes the cluster and every node, and plans the change. It changes nothing, except that it starts helper pods.
func Propose(ctx context.Context, session *operation.Session, options Options) (*operation.Proposal, error) {
	state, err := cluster.Observe(ctx, session.Client)
	if err != nil {
		return nil, err
	}
	if findings := check.Unsupported(state); len(findings) > 0 {
		return &operation.Proposal{Findings: findings}, nil
	}
	j := &job{session: session, state: state, options: options}
	stages := []func(context.Context) error{j.begin, j.readConfigMaps, j.surveyControlPlane, j.surveyWorkers, j.rehearse, j.designConfig, j.findMentions}
	for _, stage := range stages {
		if err := stage(ctx); err != nil {
			return nil, err
		}
		stopped := &operation.Proposal{Findings: session.Waivers.Apply(j.findings)}
		if stopped.Findings.Blocking() > 0 {
			return stopped, nil
		}
		if j.leftovers.Any() {
			return j.leftovers.Propose(stopped, func(ctx context.Context) (*operation.Proposal, error) { return Propose(ctx, session, options) }), nil
		}
	}
	return &operation.Proposal{
		Plan: j.plan(), Summary: j.summary(), Findings: session.Waivers.Apply(j.findings), Details: &j.result, Conclusion: j.conclusion,
	}, nil
}

func (j *job) begin(ctx context.Context) error {
	records, err := operation.Unfinished[record](j.session.Journal, verb)
	if err != nil {
		return err
	}
	further := j.options.From
	j.interrupted, j.resumed = records[wholeCluster]
	if j.resumed {
		// The user may have thought better of the interrupted run's endpoint, which some clients then use.
		further = slices.Concat(further, j.interrupted.Previous, []Address{j.interrupted.Endpoint})
	}
	j.route = newRoute(j.state, j.options.Endpoint, further...)
	j.result = Result{Endpoint: j.route.to, Previous: j.route.previous, Status: Unchanged, KubeconfigCommand: j.options.KubeconfigCommand}

	nodes, err := cluster.AllNodes(ctx, j.session.Client)
	if err != nil {
		return err
	}
	for i, item := range nodes {
		if j.state.Nodes[item.Name] == nil {
			j.state.Nodes[item.Name] = &cluster.Node{Node: &nodes[i]}
		}
		n := &node{job: j, Node: j.state.Nodes[item.Name], outcome: &NodeResult{Name: item.Name, Status: Unchanged}}
		if n.Pods[kubeadm.APIServer] != nil || n.HasLabel(kubeadm.ControlPlaneRole) {
			j.controlPlane = append(j.controlPlane, n)
		} else {
			j.workers = append(j.workers, n)
		}
		j.result.Nodes = append(j.result.Nodes, n.outcome)
	}
	j.report(j.session.Journal.Others(verb, []string{wholeCluster}), check.LayoutManagedElsewhere(j.state), outsideServices(j.route.to, j.state.Config))
	return nil
}

// outsideServices refuses what would pass every probe today, and keep each node from coming back after a reboot.
func outsideServices(address Address, config kubeadm.ClusterConfiguration) check.Findings {
	for subnet := range strings.SplitSeq(config.Networking.ServiceSubnet, ",") {
		if services, err := netip.ParsePrefix(strings.TrimSpace(subnet)); err == nil && services.Contains(address.ip()) {
			return check.EndpointIsService.Block("", fmt.Sprintf("%s is in the Service subnet %s, which works only once kube-proxy has reached the endpoint", address, services),
				"choose an address that does not depend on the cluster")
		}
	}
	return nil
}

func (j *job) report(findings ...check.Findings) {
	j.findings = append(j.findings, slices.Concat(findings...)...)
}
