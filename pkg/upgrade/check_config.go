package upgrade

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/filter"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

func (j *job) checkSkew(running []string) {
	if j.options.KeepVersions {
		j.checkSettled()
		return
	}
	newest := running[0]
	for _, version := range running {
		if kubeadm.Older(newest, version) {
			newest = version
		}
	}
	switch {
	case !kubeadm.Older(j.target, newest):
		j.checkKubeletsGoingBack()
	case kubeadm.MinorOf(j.target) < kubeadm.MinorOf(newest):
		j.Report(check.VersionSkew.Block("",
			fmt.Sprintf("the control plane has reached %s, and cpjoin does not downgrade to %s, an earlier minor",
				newest, j.target),
			fmt.Sprintf("name a release of 1.%d or later", kubeadm.MinorOf(newest))))
		return
	// A mirror that lags must not take a cluster back.
	case !namesPatch(j.options.Version):
		j.Report(check.VersionSkew.Block("",
			fmt.Sprintf("the control plane has reached %s, but the source's latest release is %s", newest, j.target),
			"name "+j.target+" in full to go back to it, or give a source that has a later one"))
		return
	default:
		j.Report(check.VersionSkew.Warn("",
			fmt.Sprintf("the cluster goes back from %s to %s, and loses the fixes between them", newest, j.target),
			"nothing, if you mean that; etcd keeps its version"))
	}
	if j.onlyLooks {
		return
	}
	apiServers, kubelets, kubeadms, moving := map[string]string{}, map[string]string{}, map[string]string{},
		map[string]bool{}
	for _, n := range j.nodes {
		kubelets[n.Name], moving[n.Name] = n.KubeletVersion(), n.chosen
		if n.RunsAPIServer() {
			apiServers[n.Name] = n.apiVersion()
		}
		if n.Machine.KubeadmVersion != "" {
			kubeadms[n.Name] = n.Machine.KubeadmVersion
		}
	}
	j.Report(check.SkewViolations(j.target, apiServers, kubelets, kubeadms, moving))
}

// checkKubeletsGoingBack reports the kubelets that are some patches ahead of a control plane which does not go back.
func (j *job) checkKubeletsGoingBack() {
	for _, n := range filter.Where(j.nodes, func(n *node) bool {
		return n.chosen && kubeadm.Older(j.target, n.KubeletVersion()) &&
			kubeadm.MinorOf(j.target) == kubeadm.MinorOf(n.KubeletVersion())
	}) {
		problem := fmt.Sprintf("its kubelet would go back from %s to %s", n.KubeletVersion(), j.target)
		if namesPatch(j.options.Version) {
			j.Report(check.VersionSkew.Warn(n.Name, problem, "nothing, if you mean that"))
		} else {
			j.Report(check.VersionSkew.Block(n.Name, problem,
				"name "+j.target+" in full to go back to it, or give a source that has a later release"))
		}
	}
}

func (j *job) checkConfig() {
	stored, next, file := j.State.Config, j.lastStep().config, j.options.Config
	if stored.APIVersion != next.APIVersion && j.changesConfig(j.lastStep()) {
		j.Report(check.ConfigOutdated.Warn("",
			"ConfigMap kube-system/kubeadm-config is "+stored.APIVersion+
				", so "+j.noun()+" converts it, and keeps a copy",
			"nothing; `kubectl cpjoin migrate-config --dry-run` shows the change"))
	}
	j.checkConfigFile()
	for _, entry := range j.journal.Left {
		if entry.NewConfig && file.documents.Cluster == "" {
			j.Report(check.InterruptedOperation.Block("",
				"an unfinished run has given some nodes a ClusterConfiguration that the cluster has not stored",
				"pass that file again; waiving this check takes those nodes back to the stored configuration"))
		}
	}
	j.Report(checkChange(file.source, stored, next))
	// A stored configuration that cannot be converted is compared as it is.
	if _, converted, err := configAt(j.stored.Cluster, j.target); file.documents.Cluster != "" && err == nil {
		j.Report(checkOmitted(file.source, "", converted.Text, next.Text))
	} else if file.documents.Cluster != "" {
		j.Report(checkOmitted(file.source, "", j.stored.Cluster, next.Text))
	}
	for _, v := range filter.Where(j.versionSteps, func(v *versionStep) bool { return len(j.runners(v)) > 0 }) {
		j.Report(checkSkips(v.version, file.optionsFor(true)))
	}
	if len(j.controlPlaneNodes()) > 1 {
		j.Report(check.NodeSpecificArgs(next))
	}
	if j.options.KeepVersions {
		j.checkDocuments()
	}
}

// checkConfigFile reports what the file says and the run does not follow.
func (j *job) checkConfigFile() {
	file := j.options.Config
	if len(file.ignored) > 0 {
		j.Report(check.ConfigChange.Warn("",
			file.source+" also holds "+strings.Join(file.ignored, ", ")+", which "+j.noun()+" does not read",
			"nothing; `kubectl cpjoin config apply` changes the kubelet's and kube-proxy's settings"))
	}
	written, _ := kubeadm.ParseClusterConfiguration(file.documents.Cluster) // it has been judged
	for _, version := range []string{written.KubernetesVersion, file.upgrade.Apply.KubernetesVersion} {
		problem := fmt.Sprintf("%s has the kubernetesVersion %s, but the cluster stays at %s", file.source, version,
			j.target)
		switch later := kubeadm.Older(j.target, version); {
		case kubeadm.MinorOf(version) == 0:
		case later && !j.options.KeepVersions:
			j.Report(check.ConfigChange.Block("",
				fmt.Sprintf("--config is written for %s, but the command names %s", version, j.target),
				"make the two agree"))
		case later:
			j.Report(check.ConfigChange.Block("", problem, "change the version with `kubectl cpjoin upgrade apply`"))
		case j.options.KeepVersions && kubeadm.Older(version, j.target):
			j.Report(check.ConfigChange.Warn("", problem, "nothing; only `kubectl cpjoin upgrade apply` changes it"))
		}
	}
}

// checkSkips refuses to skip what an `upgrade apply` without phases would do all the same.
func checkSkips(version string, options commandOptions) check.Findings {
	ignored := filter.Where(
		[]string{"addon/coredns", "addon/kube-proxy", "bootstrap-token", "kubelet-config", "upload-config/kubelet"},
		options.skips)
	if kubeadm.UpgradePhases.In(kubeadm.MinorOf(version)) || len(ignored) == 0 {
		return nil
	}
	return check.ConfigChange.Block("",
		fmt.Sprintf("skipPhases in --config leaves out %s, but `kubeadm upgrade apply` %s cannot skip a phase",
			strings.Join(ignored, ", "), version),
		"take that out of --config until the cluster has reached 1.31; "+
			"--keep-edits keeps hand edits to the kubelet's configuration")
}

// checkChange refuses what needs more than new manifests, such as new certificates or moved data.
func checkChange(source string, stored, next kubeadm.ClusterConfiguration) check.Findings {
	var findings check.Findings
	for _, field := range []struct {
		name    string
		changed bool
	}{
		{"controlPlaneEndpoint", stored.ControlPlaneEndpoint != next.ControlPlaneEndpoint},
		{"certificatesDir", stored.CertificatesDir != next.CertificatesDir},
		{"networking.serviceSubnet", stored.Networking.ServiceSubnet != next.Networking.ServiceSubnet},
		{"networking.dnsDomain", stored.Networking.DNSDomain != next.Networking.DNSDomain},
		{"networking.podSubnet", !holdsSubnets(next.Networking.PodSubnet, stored.Networking.PodSubnet)},
		{"whether etcd is local or external", stored.StackedEtcd() != next.StackedEtcd()},
	} {
		if field.changed {
			findings = append(findings, notInPlace(source, field.name)...)
		}
	}
	return findings
}

func notInPlace(source, field string) check.Findings {
	cure := "give it the value that `kubectl cpjoin config view` shows; a field that is left out takes its default"
	if field == "controlPlaneEndpoint" {
		cure += "; `kubectl cpjoin endpoint set` changes it"
	}
	return check.ConfigChange.Block("", source+" changes "+field+", which cannot be done in place", cure)
}

// holdsSubnets reports that the new subnets only widen the old ones. A controller manager exits over a Node whose pods'
// addresses are outside them, but only once it leads, which no window would see.
func holdsSubnets(next, stored string) bool {
	return next == "" || stored == "" || !slices.ContainsFunc(strings.Split(stored, ","), func(text string) bool {
		old, _ := netip.ParsePrefix(strings.TrimSpace(text))
		return !slices.ContainsFunc(strings.Split(next, ","), func(text string) bool {
			wider, _ := netip.ParsePrefix(strings.TrimSpace(text))
			return wider == old || wider.Bits() <= old.Bits() && wider.Contains(old.Addr())
		})
	})
}
