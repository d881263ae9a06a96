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

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/survey"
)

// verb names the journal's one entry, which is for the whole cluster.
const verb = "endpoint"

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
	// OldProxies narrows that to the pods with these IDs. It is nil until the ConfigMap has changed.
	OldProxies []string `json:"oldProxies,omitzero"`
}

// job is one run.
type job struct {
	*survey.Survey
	journal operation.Entries[record]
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

	result Result
}

// Permissions lists what the command needs beyond a session's.
func Permissions() []cluster.Permission {
	const system = metav1.NamespaceSystem
	return append([]cluster.Permission{
		{Verbs: []string{"update"}, Resource: "configmaps", Namespace: system, Name: kubeadm.ConfigMapName},
		{Verbs: []string{"update"}, Resource: "configmaps", Namespace: system, Name: proxyName},
		{Verbs: []string{"update"}, Resource: "configmaps", Namespace: metav1.NamespacePublic, Name: clusterInfoName},
		{Verbs: []string{"delete"}, Resource: "pods", Namespace: system},
		{Verbs: []string{"list"}, Group: "apps", Resource: "daemonsets", Namespace: system},
	}, cluster.SearchPermissions()...)
}

// Propose observes the cluster and every node, and plans the change.
// It changes nothing, except that it starts helper pods.
func Propose(ctx context.Context, session *operation.Session, options Options) (*operation.Proposal, error) {
	observed, err := survey.Begin(ctx, session)
	if err != nil {
		return nil, err
	}
	j := &job{Survey: observed, options: options}
	return j.Propose(ctx, survey.Verb{
		Phases: []survey.Phase{
			j.begin, j.readConfigMaps, j.surveyControlPlane, j.surveyWorkers, j.rehearse,
			j.designConfig, j.findMentions,
		},
		Plan: j.plan, Describe: j.describe,
		Again: func(ctx context.Context) (*operation.Proposal, error) { return Propose(ctx, session, options) },
	})
}

func (j *job) begin(ctx context.Context) (err error) {
	j.journal, err = operation.EntriesOf[record](j.Session.Journal, verb)
	if err != nil {
		return err
	}
	further := j.options.From
	j.interrupted, j.resumed = j.journal.Left[operation.WholeCluster]
	if j.resumed {
		// The user may have thought better of the interrupted run's endpoint, which some clients then use.
		further = slices.Concat(further, j.interrupted.Previous, []Address{j.interrupted.Endpoint})
	}
	j.route = newRoute(j.State, j.options.Endpoint, further...)
	j.result = Result{
		Endpoint: j.route.to, Previous: j.route.previous, Status: Unchanged,
		KubeconfigCommand: j.options.KubeconfigCommand,
	}

	if err := j.State.AddWorkers(ctx, j.Session.Client); err != nil {
		return err
	}
	for _, observed := range j.State.Sorted() {
		n := &node{job: j, Node: observed, outcome: &NodeResult{Name: observed.Name, Status: Unchanged}}
		if n.InControlPlane() {
			j.controlPlane = append(j.controlPlane, n)
		} else {
			j.workers = append(j.workers, n)
		}
		j.result.Nodes = append(j.result.Nodes, n.outcome)
	}
	j.Report(j.journal.Others(operation.WholeCluster), check.LayoutManagedElsewhere(j.State),
		outsideServices(j.route.to, j.State.Config))
	return nil
}

// outsideServices reports an endpoint in the Service subnet.
// It would pass every probe today, and keep each node from coming back after a reboot.
func outsideServices(address Address, config kubeadm.ClusterConfiguration) check.Findings {
	for subnet := range strings.SplitSeq(config.Networking.ServiceSubnet, ",") {
		if services, err := netip.ParsePrefix(strings.TrimSpace(subnet)); err == nil &&
			services.Contains(address.ip()) {
			return check.EndpointIsService.Block("",
				fmt.Sprintf("%s is in the Service subnet %s, which works only once kube-proxy has reached the endpoint",
					address, services),
				"choose an address that does not depend on the cluster")
		}
	}
	return nil
}
