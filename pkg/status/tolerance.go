package status

import (
	"fmt"
	"slices"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// tolerance is the least of what etcd's quorum, each other component and the endpoint allow.
func (s *survey) tolerance() *Tolerance {
	if s.denied.Pods || len(s.nodes) == 0 {
		return nil
	}
	var limits []Tolerance
	if healthy, voters := s.voters(); voters > 0 {
		quorum := voters/2 + 1
		limit := fmt.Sprintf("etcd has %d of %d voters, and needs %d", healthy, voters, quorum)
		// The API has just answered, which it cannot without a quorum.
		if s.etcd == nil && healthy < quorum {
			limit = fmt.Sprintf(
				"etcd has a quorum, although only %d of %d pods show as ready, so its members are not known",
				healthy, voters)
		}
		limits = append(limits, Tolerance{Failures: healthy - quorum, Limit: limit})
	}
	for _, component := range []string{kubeadm.APIServer, kubeadm.ControllerManager, kubeadm.Scheduler} {
		ready := s.countReady(component)
		limits = append(limits, Tolerance{
			Failures: ready - 1, Limit: fmt.Sprintf("%s is ready on %d of %d nodes", component, ready, len(s.nodes)),
		})
	}
	if s.knowsConfig() {
		for _, finding := range s.endpointFindings() {
			switch finding.Check {
			case check.EndpointMissing:
				limits = append(limits, Tolerance{Limit: "with no controlPlaneEndpoint, clients know only one node"})
			case check.EndpointIsNode:
				limits = append(limits, Tolerance{
					Limit: "the controlPlaneEndpoint is " + finding.Node + "'s own address",
				})
			}
		}
	}
	for _, n := range s.nodes {
		if unlisted := s.unlistedBy(n); len(unlisted) > 0 {
			listed := len(s.nodes) - len(unlisted)
			limits = append(limits, Tolerance{
				Failures: listed - 1,
				Limit:    fmt.Sprintf("haproxy on %s lists %d of %d API servers", n.Name, listed, len(s.nodes)),
			})
		}
	}
	if s.endpointUnresolved() {
		limits = append(limits, Tolerance{
			Limit: "the controlPlaneEndpoint's name could not be resolved, and may be one node's",
		})
	}
	least := slices.MinFunc(limits, func(a, b Tolerance) int { return a.Failures - b.Failures })
	least.Failures, least.Estimated = max(least.Failures, 0), s.etcd == nil
	return &least
}

// voters counts etcd's healthy voters, and all of them. It asks etcd if it can.
// Otherwise every control-plane node is taken for a voter, so that one whose mirror pod is gone counts against the
// quorum, and so is each other member that etcd's log misses.
func (s *survey) voters() (healthy, all int) {
	switch {
	case s.etcd != nil:
		for _, member := range s.etcd.Voters() {
			all++
			if member.Problem == "" {
				healthy++
			}
		}
	case s.stackedEtcd():
		healthy, all = s.countReady(kubeadm.Etcd), len(s.nodes)+s.unaccountedMembers()
	}
	return healthy, all
}

func (s *survey) countReady(component string) int {
	count := 0
	for _, n := range s.nodes {
		if s.componentCondition(n, component) == Ready {
			count++
		}
	}
	return count
}
