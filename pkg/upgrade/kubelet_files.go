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

func (m *move) adoptKubeletFiles(rendered rendering) error {
	gates, options := m.hop.config.FeatureGates, m.kubeadmOptions()
	set := func(path string, data []byte) {
		if !bytes.Equal(m.before[path].Data, data) {
			m.after[path], m.changesKubelet = host.NewFile(path, data, 0o644), true
		}
	}
	if next := rendered.files[kubeadm.KubeletConfig].Data; m.remakes(kubeadm.KubeletConfig) &&
		!staticpod.SameSettings(m.before[kubeadm.KubeletConfig].Data, next) {
		set(kubeadm.KubeletConfig, next)
	}
	if kubeadm.NoPauseFlag.In(m.hop.release.Minor) {
		set(kubeadm.KubeletFlags, withoutPauseFlag(m.before[kubeadm.KubeletFlags].Data, m.Name))
	}
	// The rest is no reason to touch a node.
	if !m.changesKubelet && len(m.stop) == 0 && m.fromKubelet == m.hop.version {
		return nil
	}
	if m.hop.release.GateEnabled(kubeadm.GateNodeLocalCRISocket, gates) &&
		criSocket(m.before, cluster.KubeletSettings{}) == "" {
		m.after[kubeadm.KubeletInstanceConfig] = host.NewFile(kubeadm.KubeletInstanceConfig,
			kubeadm.InstanceConfig(m.identity.CRISocket), 0o644)
	}
	if m.RunsAPIServer() && m.hop.release.KubeletUsesLocalAPIServer(gates) && !options.skips("kubeconfig") {
		local, err := kubeconfig.WithServer(m.before[kubeadm.KubeletKubeconfig].Data,
			"https://"+m.identity.Endpoint.String())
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
