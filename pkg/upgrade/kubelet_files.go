package upgrade

import (
	"bytes"
	"cmp"
	"fmt"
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
	kubeadmArgs = regexp.MustCompile(`(?m)^KUBELET_KUBEADM_ARGS=(?:"([^"]*)"|'([^']*)'|([^"'\n]*))`)
	pauseFlag   = regexp.MustCompile(`(?:^|\s+)--pod-infra-container-image[= ]\S+`)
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
	if kubeadm.NoPauseFlag.In(u.to.release.Minor) {
		set(kubeadm.KubeletFlags, withoutPauseFlag(u.before[kubeadm.KubeletFlags].Data, u.Name))
	}
	// The rest is no reason to touch a node.
	if !u.changesKubelet && len(u.stop) == 0 && u.fromKubelet == u.to.version {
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

// withoutPauseFlag never leaves the flags empty, since some kubeadm releases cannot upgrade such a node.
func withoutPauseFlag(file []byte, node string) []byte {
	match := kubeadmArgs.FindSubmatchIndex(file)
	if match == nil {
		return file
	}
	group := 2 + slices.IndexFunc(match[2:], func(index int) bool { return index >= 0 })
	start, end := match[group], match[group+1]
	if !pauseFlag.Match(file[start:end]) {
		return file
	}
	flags := cmp.Or(strings.TrimSpace(pauseFlag.ReplaceAllString(string(file[start:end]), "")),
		"--hostname-override="+node)
	return slices.Concat(file[:start], []byte(flags), file[end:])
}
