//go:build e2e && matrix && linux

package upgrade

import (
	"strings"
	"testing"
)

// TestMatrixMaintenance adds what takes a second patch release, or many more restarts.
func TestMatrixMaintenance(t *testing.T) {
	usual := maintenanceOptions
	defer func() { lastMaintenance, maintenanceOptions = nil, usual }()
	maintenanceOptions.Version, maintenanceOptions.Images = "1.34.3", []string{"1.34.2"}
	lastMaintenance = func(t *testing.T, r rig) {
		step(t, "an earlier patch release, and names for etcd", r.goBack)
		step(t, "a later join carries the files", func(t *testing.T) {
			r.Plugin(t, "remove", "n3", "--yes").Exits(0)
			r.Shell(t, 3, "test ! -e /etc/kubernetes/cpjoin/retired-keys; rm -rf "+configDir)
			r.Plugin(t, "node", "n3", "--yes").Exits(0)
			expectContains(t, "n3's files", r.Shell(t, 3, "stat -c '%a %n' "+configDir+"/*"), "600 "+encryptionPath)
		})
		step(t, "encryption off", func(t *testing.T) {
			r.unnoticed(t, func() {
				r.Plugin(t, "config", "apply", "--yes", r.edited(t,
					"  - {name: encryption-provider-config, value: "+encryptionPath+"}\n", "")).Exits(0)
			})
			r.expectStoredWith(t, "k8s\x00")
		})
	}
	TestConfigurationAndMaintenance(t)
}

func (r rig) goBack(t *testing.T) {
	source := "--mirror=" + r.Mirror(t, "1.34.2")
	r.Plugin(t, "upgrade", "apply", "v1.33.4", source, "--yes").Exits(1).Says("an earlier minor")
	etcd := r.Shell(t, 1, "grep image: /etc/kubernetes/manifests/etcd.yaml")
	config := strings.NewReplacer("v1.34.3", "v1.34.2", "  local:\n",
		"  local:\n    serverCertSANs: [etcd.example.test]\n    peerCertSANs: [peer.example.test]\n").Replace(
		r.clusterConfiguration(t))
	r.unnoticed(t, func() {
		r.Plugin(t, "upgrade", "apply", "v1.34.2", source, configFlag(t, config), "--yes",
			"--run", localFile(t, `echo "before $CPJOIN_VERSION: $(kubelet --version)"`)).Exits(0).Says(
			"goes back from v1.34.3 to v1.34.2", "n4 | before v1.34.2: Kubernetes v1.34.3")
	})
	expectLacks(t, "the cluster", r.clusterConfiguration(t)+r.Kubectl(t, "get", "nodes")+
		r.Kubectl(t, "-n", "kube-system", "get", "daemonsets", "-o", "wide"), "v1.34.3")
	for _, node := range r.controlPlane() {
		r.Shell(t, node, "! grep -r v1.34.3 /etc/kubernetes/manifests")
	}
	expectContains(t, "etcd's manifest", r.Shell(t, 1, "cat /etc/kubernetes/manifests/etcd.yaml"), etcd)
	// It compares what each port serves with the stored names.
	expectContains(t, "the stored configuration", r.clusterConfiguration(t), "etcd.example.test", "peer.example.test")
	r.Plugin(t, "certs", "check").Exits(0)
}
