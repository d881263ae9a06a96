package upgrade

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

const (
	clusterHead = "apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\n"
	upgradeHead = "apiVersion: kubeadm.k8s.io/v1beta4\nkind: UpgradeConfiguration\n"
)

func TestParseConfigReadsFilesAsSaved(t *testing.T) {
	text := "# ours\n---\n" + clusterHead + "imageRepository: example.org\n---\n" + upgradeHead +
		"apply: {skipPhases: [addon], certificateRenewal: false}\ntimeouts: {kubeletHealthCheck: 30s}\n" +
		"---\napiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n---\n"
	utf16 := []byte{0xff, 0xfe}
	for _, char := range []byte(text) {
		utf16 = append(utf16, char, 0)
	}
	for name, file := range map[string]string{
		"plain": text, "Windows": "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"), "UTF-16": string(utf16),
	} {
		config, err := ParseConfig("config.yaml", []byte(file))
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if _, cluster, err := configAt(config.documents.Cluster, "v1.34.3"); err != nil ||
			cluster.ImageRepository != "example.org" {
			t.Errorf("%s: the ClusterConfiguration is %+v (%v)", name, cluster, err)
		}
		controlPlane, worker := config.optionsFor(true), config.optionsFor(false)
		if !controlPlane.skips("addon/coredns") || controlPlane.renews() || !controlPlane.upgradesEtcd() ||
			worker.skips("addon") {
			t.Errorf("%s: the options are %+v and %+v", name, controlPlane, worker)
		}
		if config.timeout(kubeletTimeout) != 30*time.Second ||
			config.timeout(componentTimeout) != defaultHealthTimeout ||
			!slices.Equal(config.ignored, []string{"KubeletConfiguration"}) {
			t.Errorf("%s: got %+v", name, config)
		}
	}
}

func TestParseConfigRefuses(t *testing.T) {
	for file, want := range map[string]string{
		"":                                   "holds neither",
		clusterHead + "apiServr: {}\n":       "apiServr",
		clusterHead + "---\n" + clusterHead:  "ClusterConfiguration",
		upgradeHead + "node: {dryRun: true}": "--dry-run",
		upgradeHead + "apply: {skipPhases: [control-plane]}": `"control-plane" cannot be skipped`,
		upgradeHead + "apply: {patches: {directory: /p}}":    "--patches",
	} {
		if _, err := ParseConfig("config.yaml", []byte(file)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", file, err, want)
		}
	}
}

func TestCheckChange(t *testing.T) {
	stored, _ := kubeadm.ParseClusterConfiguration(
		clusterHead + "controlPlaneEndpoint: lb:6443\nnetworking: {dnsDomain: cluster.local}\n")
	for text, blocking := range map[string]int{
		"controlPlaneEndpoint: lb:6443\nscheduler: {extraArgs: [{name: v, value: '2'}]}": 0,
		"": 1,
		"controlPlaneEndpoint: lb:6443\netcd: {external: {}}\nnetworking: {serviceSubnet: 10.0.0.0/16}": 2,
	} {
		next, _ := kubeadm.ParseClusterConfiguration(clusterHead + text)
		if findings := checkChange("--config", stored, next); findings.Blocking() != blocking {
			t.Errorf("%q gives %v", text, findings)
		}
	}
}
