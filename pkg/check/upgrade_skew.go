package check

import (
	"fmt"
	"maps"
	"slices"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

const maximumKubeletLag = 3

// SkewViolations holds the versions before, during and after an upgrade against Kubernetes' skew policy. The maps
// are by node name. The moving nodes go to the target one minor at a time, API servers first.
func SkewViolations(target string, apiServers, kubelets, kubeadms map[string]string, moving map[string]bool) Findings {
	findings := slices.Concat(notNewer("API server", apiServers, target), notNewer("kubelet", kubelets, target))
	run := skew{target: target, apiServers: readable(apiServers), moving: moving}
	// The rest would describe a downgrade that is not going to happen.
	if findings.Blocking() == 0 && len(run.apiServers) > 0 {
		findings = append(findings, run.betweenAPIServers()...)
		for node, kubelet := range readable(kubelets) {
			findings = slices.Concat(findings, run.kubeletBehind(node, kubelet), run.kubeletAhead(node, kubelet))
		}
	}
	for node, installed := range readable(kubeadms) {
		findings = append(findings, strayKubeadm(node, installed, kubelets[node], target)...)
	}
	return findings
}

type skew struct {
	target     string
	apiServers map[string]string
	moving     map[string]bool
}

func minorOf(version string) int { return int(kubeadm.Numbers(version).Minor()) }

func newer(a, b string) bool { return kubeadm.Numbers(a).GreaterThan(kubeadm.Numbers(b)) }

func isVersion(text string) bool { return kubeadm.Numbers(text).Major() != 0 }

func readable(versions map[string]string) map[string]string {
	versions = maps.Clone(versions)
	maps.DeleteFunc(versions, func(_, version string) bool { return !isVersion(version) })
	return versions
}

// extremes names the nodes with the oldest and the newest version.
func extremes(versions map[string]string) (oldest, newest string) {
	nodes := slices.Sorted(maps.Keys(versions))
	slices.SortStableFunc(nodes, func(a, b string) int { return minorOf(versions[a]) - minorOf(versions[b]) })
	return nodes[0], nodes[len(nodes)-1]
}

func notNewer(component string, versions map[string]string, target string) Findings {
	var findings Findings
	for node, version := range versions {
		switch {
		case !isVersion(version):
			findings = append(findings, VersionSkew.Warn(node,
				fmt.Sprintf("its %s's version is %q, so its skew cannot be judged", component, version),
				"compare it with Kubernetes' version skew policy yourself")...)
		case minorOf(version) > minorOf(target):
			findings = append(findings, VersionSkew.Block(node,
				fmt.Sprintf("its %s is %s, which is newer than %s, and cpjoin does not downgrade to an earlier minor",
					component, version, target),
				"upgrade to "+version+" or later")...)
		}
	}
	return findings
}

func (s skew) finalAPIServers() map[string]string {
	final := maps.Clone(s.apiServers)
	for node := range final {
		if s.moving[node] {
			final[node] = s.target
		}
	}
	return final
}

func (s skew) betweenAPIServers() Findings {
	if oldest, newest := extremes(s.apiServers); minorOf(s.apiServers[newest])-minorOf(s.apiServers[oldest]) > 1 {
		return VersionSkew.Block(oldest,
			fmt.Sprintf("its API server is %s and that of %s is %s, more than one minor apart",
				s.apiServers[oldest], newest, s.apiServers[newest]),
			"bring it within one minor with `kubeadm upgrade node`, or replace the node")
	}
	final := s.finalAPIServers()
	if oldest, newest := extremes(final); minorOf(final[newest])-minorOf(final[oldest]) > 1 {
		return VersionSkew.Block(oldest,
			fmt.Sprintf("its API server would stay at %s while that of %s goes to %s, more than one minor apart",
				final[oldest], newest, final[newest]),
			"upgrade all control-plane nodes together, or one minor at a time")
	}
	return nil
}

func (s skew) kubeletBehind(node, kubelet string) Findings {
	final := s.finalAPIServers()
	_, newest := extremes(final)
	meets, fate := minorOf(final[newest]), "stays at"
	if s.moving[node] {
		// It catches up in every round, so only the first one counts.
		oldest, newestNow := extremes(s.apiServers)
		meets, fate = max(min(meets, minorOf(s.apiServers[oldest])+1), minorOf(s.apiServers[newestNow])),
			"waits for its turn at"
	}
	if meets-minorOf(kubelet) <= maximumKubeletLag {
		return nil
	}
	return VersionSkew.Block(node,
		fmt.Sprintf("its kubelet %s %s, more than %d minors behind an API server of 1.%d",
			fate, kubelet, maximumKubeletLag, meets),
		fmt.Sprintf("first upgrade this node to 1.%d or later, or remove it from the cluster", meets-maximumKubeletLag))
}

func (s skew) kubeletAhead(node, kubelet string) Findings {
	final, finalKubelet := s.finalAPIServers(), kubelet
	if s.moving[node] {
		finalKubelet = s.target
	}
	oldest, _ := extremes(s.apiServers)
	finalOldest, _ := extremes(final)
	if _, local := s.apiServers[node]; local {
		// A control-plane kubelet talks to its own API server, so it may be ahead of the others.
		oldest, finalOldest = node, node
	}
	switch {
	case minorOf(finalKubelet) > minorOf(final[finalOldest]):
		return VersionSkew.Block(node,
			fmt.Sprintf("its kubelet would be %s, newer than the API server of %s, which stays at %s",
				finalKubelet, finalOldest, final[finalOldest]),
			"upgrade "+finalOldest+" first, or in the same run")
	case minorOf(kubelet) > minorOf(s.apiServers[oldest]):
		return VersionSkew.Warn(node,
			fmt.Sprintf("its kubelet is %s, newer than the API server of %s, which is %s",
				kubelet, oldest, s.apiServers[oldest]),
			"go ahead: this upgrade ends that")
	}
	return nil
}

func strayKubeadm(node, installed, kubelet, target string) Findings {
	cure := "upgrading the node installs kubeadm " + target + "; until then, do not run kubeadm on it"
	switch {
	case minorOf(installed) > minorOf(target):
		return VersionSkew.Warn(node,
			fmt.Sprintf("its installed kubeadm is %s, which is newer than %s", installed, target), cure)
	case isVersion(kubelet) && !sameMinor(installed, kubelet):
		return VersionSkew.Warn(node,
			fmt.Sprintf("its installed kubeadm is %s, but its kubelet is %s", installed, kubelet), cure)
	}
	return nil
}
