package upgrade

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

// summarise describes the plan for people.
func (j *job) summarise(proposal *operation.Proposal) {
	if len(j.nodes) == 0 {
		return
	}
	proposal.Change = j.headline()
	if j.options.KeepVersions {
		proposal.Summary = slices.Concat(j.changesSummary(), j.encryptionSummary(),
			operation.OnlyVerbose(j.modelSummary()...))
		return
	}
	// With a plan, the summary says as much as the table. Without one, the table shows where the nodes stand.
	proposal.Summary = []operation.Section{j.nodeTable()}
	if len(proposal.Plan.Steps()) > 0 && !j.options.ReadOnly {
		proposal.Summary[0].Lines = nil
	}
	if j.onlyDelivers {
		return
	}
	proposal.Facts = j.addOnFacts()
	proposal.Summary = slices.Concat(proposal.Summary, j.namesSummary(), j.encryptionSummary(),
		operation.OnlyVerbose(slices.Concat(j.modelSummary(), j.socketSummary(), j.addOnSummary())...))
}

func (j *job) headline() string {
	nodes := 0
	for _, n := range j.result.Nodes {
		if n.Status == statusPlanned {
			nodes++
		}
	}
	where := fmt.Sprintf("on %d of %d nodes", nodes, len(j.nodes))
	if len(j.nodes) == 1 && nodes == 1 {
		where = "on the only node"
	}
	if j.options.KeepVersions {
		return "the configuration, as shown above, " + where
	}
	route := []string{j.result.From}
	for _, v := range j.kubernetesSteps() {
		route = append(route, v.version)
	}
	line := strings.Join(slices.Compact(route), " -> ") + ", " + where
	switch {
	case j.onlyDelivers:
		return "only fetch the binaries and images for " + line
	case j.options.Config.documents.Cluster != "":
		return line + ", with your --config; `upgrade diff` shows the files"
	}
	return line
}

func (j *job) nodeTable() operation.Section {
	rows := []string{"NAME\tROLE\tKUBELET\tKUBEADM\tAPI SERVER\tETCD\tSTATUS"}
	for _, n := range j.result.Nodes {
		status := n.Status
		if status == statusPlanned && j.Blocked() {
			status = "blocked"
		}
		rows = append(rows, strings.Join([]string{
			n.Name, n.Role, n.Kubelet, cmp.Or(n.Kubeadm, "-"), cmp.Or(n.APIServer, "-"), cmp.Or(n.Etcd, "-"), status,
		}, "\t"))
	}
	return operation.NodeTable("Nodes", rows)
}

// socketSummary shows the one change that kubeadm makes to the Nodes.
func (j *job) socketSummary() []operation.Section {
	if !j.anyUpgrade(func(u *nodeUpgrade) bool {
		return u.to.etcdTag == "" && u.Object.Annotations[kubeadm.CRISocketAnnotation] != "" &&
			u.to.release.RemovesCRISocketAnnotation(u.to.config.FeatureGates)
	}) {
		return nil
	}
	line := "kubeadm takes " + kubeadm.CRISocketAnnotation + " off each upgraded Node, and keeps the socket in " +
		kubeadm.KubeletInstanceConfig
	return []operation.Section{{Title: "Annotations", Lines: []string{line}}}
}
