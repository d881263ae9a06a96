package upgrade

import (
	"fmt"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

func (j *job) checkSkew(running []string) {
	for _, version := range running {
		if kubeadm.Older(j.target, version) {
			j.Report(check.VersionSkew.Block("",
				fmt.Sprintf("the control plane has reached %s, and cpjoin does not downgrade to %s", version, j.target),
				"name "+version+" or a later version"))
			return
		}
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

func (j *job) checkConfig() {
	stored, next, file := j.State.Config, j.lastStep().config, j.options.Config
	if stored.APIVersion != next.APIVersion {
		j.Report(check.ConfigOutdated.Warn("",
			"ConfigMap kube-system/kubeadm-config is "+stored.APIVersion+
				", so the upgrade converts it, and keeps a copy",
			"nothing; `kubectl cpjoin migrate-config --dry-run` shows the change"))
	}
	if len(file.ignored) > 0 {
		j.Report(check.ConfigChange.Warn("",
			"--config also holds "+strings.Join(file.ignored, ", ")+", which an upgrade does not read",
			"change the kubelet's and kube-proxy's settings in their ConfigMaps in kube-system, or with --patches"))
	}
	written, _ := kubeadm.ParseClusterConfiguration(file.cluster) // ParseConfig has judged it
	for _, version := range []string{written.KubernetesVersion, file.upgrade.Apply.KubernetesVersion} {
		if kubeadm.MinorOf(version) > 0 && kubeadm.Older(j.target, version) {
			j.Report(check.ConfigChange.Block("",
				fmt.Sprintf("--config is written for %s, but the command names %s", version, j.target),
				"make the two agree"))
		}
	}
	for _, entry := range j.journal.Left {
		if entry.NewConfig && file.cluster == "" {
			j.Report(check.InterruptedOperation.Block("",
				"an unfinished upgrade has given some nodes a --config that the cluster has not stored",
				"pass that --config again; waiving this check takes those nodes back to the stored configuration"))
		}
	}
	j.Report(checkChange(stored, next))
	// A stored configuration that cannot be converted is compared as it is.
	if _, converted, err := configAt(j.storedConfig, j.target); file.cluster != "" && err == nil {
		j.Report(checkOmitted(converted.Text, next.Text))
	} else if file.cluster != "" {
		j.Report(checkOmitted(j.storedConfig, next.Text))
	}
	for _, v := range where(j.versionSteps, func(v *versionStep) bool { return len(j.runners(v)) > 0 }) {
		j.Report(checkSkips(v.version, file.optionsFor(true)))
	}
	if len(j.controlPlaneNodes()) > 1 {
		j.Report(check.NodeSpecificArgs(next))
	}
}

// checkSkips refuses to skip what an `upgrade apply` without phases would do all the same.
func checkSkips(version string, options commandOptions) check.Findings {
	ignored := where(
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
func checkChange(stored, next kubeadm.ClusterConfiguration) check.Findings {
	var findings check.Findings
	for _, field := range []struct {
		name    string
		changed bool
	}{
		{"controlPlaneEndpoint", stored.ControlPlaneEndpoint != next.ControlPlaneEndpoint},
		{"certificatesDir", stored.CertificatesDir != next.CertificatesDir},
		{"networking.serviceSubnet", stored.Networking.ServiceSubnet != next.Networking.ServiceSubnet},
		{"networking.dnsDomain", stored.Networking.DNSDomain != next.Networking.DNSDomain},
		{"whether etcd is local or external", stored.StackedEtcd() != next.StackedEtcd()},
	} {
		if field.changed {
			findings = append(findings,
				check.ConfigChange.Block("", "--config changes "+field.name+", which an upgrade cannot do safely",
					"give it the value that it has in ConfigMap kube-system/kubeadm-config; "+
						"a field that is left out takes its default")...)
		}
	}
	return findings
}
