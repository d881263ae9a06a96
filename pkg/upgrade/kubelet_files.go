package upgrade

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/kubeconfig"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

var (
	kubeletFiles = []string{
		kubeadm.KubeletConfig, kubeadm.KubeletInstanceConfig, kubeadm.KubeletFlags, kubeadm.KubeletKubeconfig,
	}
	pauseFlag = regexp.MustCompile(`(?:^|\s+)--pod-infra-container-image[= ]\S+`)
)

// criSocket is the one that kubeadm would use: the instance file's, or else the one that the kubelet runs with.
func criSocket(files host.Files, settings cluster.KubeletSettings) string {
	var instance cluster.KubeletSettings
	_ = yaml.Unmarshal(files[kubeadm.KubeletInstanceConfig].Data, &instance) // a file that says nothing is made anew
	return kubeadm.SocketURL(cmp.Or(instance.ContainerRuntimeEndpoint, settings.ContainerRuntimeEndpoint))
}

func (u *nodeUpgrade) adoptKubeletFiles(rendered rendering) error {
	gates, options := u.to.config.FeatureGates, u.kubeadmOptions()
	set := func(path string, data []byte) {
		if !bytes.Equal(u.before[path].Data, data) {
			u.after[path], u.changesKubelet = host.NewFile(path, data, 0o644), true
		}
	}
	if next := rendered.files[kubeadm.KubeletConfig].Data; u.remakes(kubeadm.KubeletConfig) &&
		!staticpod.SameSettings(u.before[kubeadm.KubeletConfig].Data, next) {
		set(kubeadm.KubeletConfig, next)
	}
	// The rest follows from the version and kubeadm's gates.
	if u.job.options.KeepVersions && (maps.Equal(gates, u.job.State.Config.FeatureGates) ||
		kubeadm.MinorOf(u.fromKubelet) != u.to.release.Minor) {
		return nil
	}
	if kubeadm.NoPauseFlag.In(u.to.release.Minor) {
		set(kubeadm.KubeletFlags, withoutPauseFlag(u.before[kubeadm.KubeletFlags].Data, u.Name))
	}
	// The instance file and the kubeconfig change only along with something else, since neither is worth a restart.
	if !u.changesKubelet && len(u.stop) == 0 && u.fromKubelet == u.toKubelet() {
		return nil
	}
	if u.to.release.GateEnabled(kubeadm.GateNodeLocalCRISocket, gates) &&
		criSocket(u.before, cluster.KubeletSettings{}) == "" {
		u.after[kubeadm.KubeletInstanceConfig] = host.NewFile(kubeadm.KubeletInstanceConfig,
			kubeadm.InstanceConfig(u.identity.CRISocket), 0o644)
	}
	if u.RunsAPIServer() && u.to.release.KubeletUsesLocalAPIServer(gates) && !options.skips("kubeconfig") {
		local, err := kubeconfig.WithServer(u.before[kubeadm.KubeletKubeconfig].Data,
			"https://"+u.identity.Endpoint.String())
		if err != nil {
			return fmt.Errorf("%s: %w", kubeadm.KubeletKubeconfig, err)
		}
		set(kubeadm.KubeletKubeconfig, local)
	}
	return nil
}

// withoutPauseFlag returns kubeadm-flags.env without --pod-infra-container-image.
// It never leaves the flags empty, since some kubeadm releases cannot upgrade such a node.
func withoutPauseFlag(file []byte, node string) []byte {
	found := kubeadm.FindKubeletArgs(string(file))
	if len(found) == 0 {
		return file
	}
	start, end := found[0].Start, found[0].End
	// Continued lines are joined, as systemd does. A backslash that was left behind would escape the closing quote.
	joined := strings.ReplaceAll(string(file[start:end]), "\\\n", "")
	if !pauseFlag.MatchString(joined) {
		return file
	}
	flags := cmp.Or(strings.TrimSpace(pauseFlag.ReplaceAllString(joined, "")), "--hostname-override="+node)
	return slices.Concat(file[:start], []byte(flags), file[end:])
}
