package status

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// advisory are the checks that stop a change, but do not make a control plane unwell.
var advisory = []check.Name{check.UnsupportedVersion, check.EndpointMissing, check.SharedNodeAddress, check.ClusterAPI}

func (s *survey) findings(options Options, now time.Time) check.Findings {
	findings := slices.Concat(s.clusterFindings(), s.etcdFindings(), s.activity.findings(),
		s.deepObstacles.AsWarnings())
	for _, n := range s.nodes {
		findings = slices.Concat(findings, s.nodeFindings(n, now), s.expiryFindings(n, now), s.insideFindings(n))
		var failure *host.StartError
		if errors.As(n.outside, &failure) {
			findings = append(findings, check.HelperFailure(failure, options.Helpers.Namespace()).AsWarnings()...)
		}
	}
	for i, finding := range findings {
		if slices.Contains(advisory, finding.Check) {
			findings[i].Severity = check.Warning
		}
	}
	return findings
}

func (s *survey) clusterFindings() check.Findings {
	if s.denied.Config {
		return nil
	}
	if !s.knowsConfig() {
		return check.Unsupported(s.state)
	}
	findings := slices.Concat(check.ManagedElsewhere(s.state), check.UnfinishedUpgrade(s.state), s.endpointFindings(),
		check.NodeSpecificArgs(s.state.Config))
	for _, finding := range check.Unsupported(s.state) {
		// Each node reports its own missing mirror pods.
		explained := finding.Check == check.NotKubeadm && (len(s.nodes) > 0 || s.denied.Pods)
		if !explained && !s.denied.Version {
			findings = append(findings, finding)
		}
	}
	return findings
}

func (s *survey) nodeFindings(n *node, now time.Time) check.Findings {
	findings := check.BadAnnotations(n.Node, s.state.Config)
	if !s.denied.Pods && !s.foreign() {
		findings = append(findings, check.MissingMirrorPods(n.Node, s.components(), n.Files)...)
	}
	if s.condition(n) == NotReady {
		for _, finding := range check.CannotEnter(n.Name, n.Node) {
			finding.Cure += fmt.Sprintf("; if it is gone for good, run `kubectl cpjoin remove %s`", n.Name)
			findings = append(findings, finding)
		}
		return findings
	}
	findings = append(findings, check.Silence(n.Name, s.apiSilent(n), n.kubelet.silent)...)
	if s.down(n) {
		return findings
	}
	findings = append(findings, check.UnreadyComponents(n.Node, now)...)
	if pod := n.Pods[kubeadm.APIServer]; n.api.unready && cluster.PodReady(pod) {
		findings = append(findings, check.ComponentNotReady.Block(n.Name,
			"kube-apiserver fails /readyz, although its pod's status does not say so yet",
			fmt.Sprintf("`kubectl --server https://%s get --raw '/readyz?verbose'` names the check that fails",
				n.listensAt()))...)
	}
	return findings
}

// foreign is a cluster that shows no trace of kubeadm, so that nothing is missing from it.
func (s *survey) foreign() bool {
	return s.state.ConfigProblem != "" && len(s.state.ControlPlane()) == 0
}

func (s *survey) expiryFindings(n *node, now time.Time) check.Findings {
	var findings check.Findings
	leaf, authority := s.expiries(n)
	if leaf != nil {
		name := leaf.Certificate
		if name == servedCertificate {
			name = "the certificate that its API server serves"
		}
		findings = check.FirstExpiry(n.Name, name, false, leaf.NotAfter, now)
	}
	if authority != nil {
		findings = append(findings, check.FirstExpiry(n.Name, authority.Certificate, true, authority.NotAfter, now)...)
	}
	return findings
}

func (s *survey) insideFindings(n *node) check.Findings {
	if n.inside == nil {
		return nil
	}
	var findings check.Findings
	// In the middle of an upgrade, the cure would be a downgrade.
	if len(check.UnfinishedUpgrade(s.state)) == 0 {
		findings = check.VersionMismatch(n.Machine, n.KubeletVersion(),
			s.state.Config.KubernetesVersion).AsWarnings()
	}
	if unlisted := s.unlistedBy(n); len(unlisted) > 0 {
		findings = append(findings, check.HAProxyBackends.Warn(n.Name,
			"its haproxy static pod does not list the API server of "+strings.Join(unlisted, ", "),
			"add a server line for each to its configuration, and restart the pod")...)
	}
	findings = append(findings, check.BadManifestAnnotations(n.Node, n.Files)...)
	if guards := slices.Sorted(maps.Keys(n.inside.guards)); len(guards) > 0 && s.activity.state() == Idle {
		findings = append(findings, check.InterruptedOperation.Warn(n.Name,
			"it has guarded changes that the journal does not know: "+strings.Join(guards, ", "),
			"unless a command has only just started, run the one that made them again")...)
	}
	return findings
}

func (s *survey) etcdFindings() check.Findings {
	if s.etcdProblem != nil {
		return check.EtcdHealth.Block("", s.etcdProblem.Error(), "look at etcd's logs")
	}
	if s.etcd == nil {
		return check.UnaccountedMembers(s.unaccountedMembers())
	}
	var nodes []*cluster.Node
	for _, n := range s.nodes {
		nodes = append(nodes, n.Node)
	}
	findings := check.EtcdProblems(*s.etcd, nodes, nil)
	for _, member := range s.etcd.Members {
		node := ""
		if n := s.nodeOf(member); n != nil {
			node = n.Name
		}
		findings = append(findings, check.NearQuota(node, member, s.quotaOf(member))...)
	}
	return slices.DeleteFunc(findings, func(finding check.Finding) bool {
		joining := finding.Check == check.EtcdLearner && s.activity.state() == Running
		external := !s.stackedEtcd() && (finding.Check == check.EtcdOrphanMember || finding.Check == check.EtcdLearner)
		return joining || external
	})
}
