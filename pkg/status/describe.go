package status

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/etcd"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/kubeconfig"
)

// servedCertificate stands for the certificate that an API server presents, where others have a path.
const servedCertificate = "served"

func (s *survey) report(options Options, now time.Time) *Report {
	report := &Report{
		KubernetesVersion:    cmp.Or(s.state.Config.KubernetesVersion, s.state.ServerVersion),
		ControlPlaneEndpoint: s.state.Config.ControlPlaneEndpoint,
		ExternalEtcd:         !s.stackedEtcd(),
		Nodes:                []Node{},
		Tolerance:            s.tolerance(),
		Operation: Operation{
			State: s.activity.state(), Lock: s.activity.lock, Unfinished: s.activity.work(),
		},
		Findings:     append(check.Findings{}, options.Waivers.Apply(s.findings(options, now))...),
		Unseen:       s.unseen(),
		Inconclusive: s.inconclusive(),
	}
	placed := map[uint64]bool{}
	for _, n := range s.nodes {
		described := s.describe(n)
		if member, found := s.member(n); found {
			described.Etcd, placed[member.ID] = new(s.describeMember(member)), true
		}
		report.Nodes = append(report.Nodes, described)
	}
	if s.etcd != nil {
		for _, member := range s.etcd.Members {
			if !placed[member.ID] {
				report.OtherEtcdMembers = append(report.OtherEtcdMembers, s.describeMember(member))
			}
		}
	}
	return report
}

func (s *survey) describe(n *node) Node {
	described := Node{
		Name: n.Name, Condition: s.condition(n), KubeletVersion: n.KubeletVersion(),
		KubeadmVersion: n.Machine.KubeadmVersion, Components: map[string]Component{},
		KubeletServer: n.kubeletServer(), NearestExpiry: earliest(s.expiries(n)),
	}
	if endpoint, known := n.APIEndpoint(); known {
		described.APIEndpoint = endpoint.String()
	}
	for _, name := range s.components() {
		component := Component{Condition: s.componentCondition(n, name)}
		if pod := n.Pods[name]; pod != nil {
			component.Version = imageTag(kubeadm.ComponentContainer(pod, name))
			for _, status := range pod.Status.ContainerStatuses {
				component.Restarts += status.RestartCount
			}
		}
		described.Components[name] = component
	}
	return described
}

func imageTag(container *corev1.Container) string {
	if container == nil {
		return ""
	}
	return kubeadm.TagOf(container.Image)
}

func (s *survey) describeMember(member etcd.Member) Member {
	described := Member{
		Name: member.Name, ID: fmt.Sprintf("%x", member.ID), Role: "voter", Leader: member.Leader,
		Healthy: member.Problem == "", Version: member.Version, DatabaseBytes: member.DBSize,
		InUseBytes: member.DBSizeInUse, QuotaBytes: s.quotaOf(member),
	}
	if member.Learner {
		described.Role = "learner"
	}
	return described
}

// kubeletServer returns the host and port of the kubelet's API server.
// It prefers what the kubelet really uses to its file, which counts only from its next start.
func (n *node) kubeletServer() string {
	if n.kubelet.server != "" {
		return n.kubelet.server
	}
	current, _ := kubeconfig.Read(n.Files[kubeadm.KubeletKubeconfig].Data)
	if server, err := url.Parse(current.Cluster.Server); err == nil {
		return server.Host
	}
	return ""
}

// expiries gives the first of the node's certificates to end, and the first of its authorities.
func (s *survey) expiries(n *node) (leaf, authority *Expiry) {
	if n.api.answered() {
		leaf = &Expiry{Certificate: servedCertificate, NotAfter: n.api.certificate.NotAfter}
	}
	if n.inside == nil {
		return leaf, nil
	}
	first := func(paths []string) (found *Expiry) {
		for _, path := range paths {
			if certificate, _ := cluster.CertificateIn(n.Files, path); certificate != nil {
				found = earliest(found, &Expiry{Certificate: path, NotAfter: certificate.NotAfter})
			}
		}
		return found
	}
	leaves, authorities := s.certificatePaths()
	onDisk := first(leaves)
	for _, named := range n.inside.certificates {
		onDisk = earliest(onDisk, &Expiry{Certificate: named.Path, NotAfter: named.Old.NotAfter})
	}
	return earliest(onDisk, leaf), first(authorities)
}

func earliest(a, b *Expiry) *Expiry {
	if a == nil || b != nil && b.NotAfter.Before(a.NotAfter) {
		return b
	}
	return a
}

func (s *survey) inconclusive() bool {
	missed := slices.ContainsFunc(s.nodes, func(n *node) bool { return n.inside == nil })
	return s.denied.Pods || len(s.nodes) == 0 || s.deep && (missed || s.etcd == nil)
}

// quotaOf asks the member, or else its node's flags.
func (s *survey) quotaOf(member etcd.Member) int64 {
	if n := s.nodeOf(member); n != nil {
		flag, _ := n.Flags(kubeadm.Etcd).Get("quota-backend-bytes")
		return member.QuotaOr(flag)
	}
	return member.Quota
}

func (s *survey) nodeOf(member etcd.Member) *node {
	for _, n := range s.nodes {
		if own, found := s.member(n); found && own.ID == member.ID {
			return n
		}
	}
	return nil
}
