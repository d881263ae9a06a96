package sim

import (
	"bytes"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/release"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
	"github.com/cpjoin/cpjoin/pkg/upgrade"
	"github.com/cpjoin/cpjoin/test/sim/api"
)

func init() { verbs["config"], verbs["config-encrypt"] = reconfiguration, encryptionOn }

const (
	keysPath   = pkiDir + "/encryption.yaml"
	policyPath = pkiDir + "/audit.yaml"
	policy     = "{apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{level: Metadata}]}"
)

// configApply is `config apply` with a file, which may be empty, and with --file.
func configApply(file string, files ...host.File) func(string) Command {
	return command(upgrade.Propose, func(snapshot string) upgrade.Options {
		options := upgrade.Options{KeepVersions: true, NoDrain: true, Parallel: 5, SnapshotPath: snapshot, Files: files}
		if file != "" {
			options.Config = must(upgrade.ParseDocuments("cluster.yaml", []byte(file)))
		}
		return options
	})
}

func withAPIServer(topology Topology, settings string) string {
	return strings.Replace(topology.clusterConfiguration(), "apiServer: {}", "apiServer: "+settings, 1)
}

func (c *Cluster) stored(name, key string) string {
	return c.configMap(metav1.NamespaceSystem, name)[key]
}

func (n *Node) servesName(base, name string) bool {
	pair := keyPair(n.read(pkiDir+"/"+base+".crt"), n.read(pkiDir+"/"+base+".key"))
	return pair != nil && pair.Leaf.VerifyHostname(name) == nil && pair.Leaf.VerifyHostname(n.Address.String()) == nil
}

// reconfiguration has a file with its flag, names for the API server and etcd, and a setting of the kubelet.
func reconfiguration(topology Topology) Scenario {
	if topology != (Topology{ControlPlanes: 1}) && topology != (Topology{ControlPlanes: 3}) {
		return Scenario{}
	}
	config := strings.Replace(
		withAPIServer(topology, "{certSANs: [api.test], extraArgs: [{name: audit-policy-file, value: "+policyPath+
			"}]}"),
		"  local:\n", "  local:\n    peerCertSANs: [peer.test]\n", 1)
	return Scenario{
		Command: configApply(config+"---\n"+kubeletConfiguration+"maxPods: 77\n",
			must(upgrade.NewPlacedFile(policyPath, []byte(policy)))),
		Achieved: eachNode(func(n *Node) error {
			c, server := n.cluster, n.container(kubeadm.APIServer)
			return errors.Join(
				expect(strings.Contains(c.stored(kubeadm.ConfigMapName, kubeadm.ClusterConfigKey), "api.test") &&
					strings.Contains(c.stored("kubelet-config", "kubelet"), "maxPods: 77"), "both are stored"),
				expect(bytes.Contains(n.read(kubeadm.KubeletConfig), []byte("maxPods: 77")), "%s has the setting",
					n.Name),
				expect(n.exists(policyPath) == n.controlPlane(), "only the control plane has the policy, on %s",
					n.Name),
				expect(!n.controlPlane() || server != nil && string(server.loaded[policyPath]) == policy &&
					n.servesName("apiserver", "api.test") && n.servesName("etcd/peer", "peer.test"),
					"%s runs on the policy, with the new names and the old", n.Name))
		}),
	}
}

// keysFile names KMS providers, or identity.
func keysFile(keys ...string) host.File {
	var providers []string
	for _, key := range keys {
		providers = append(providers, map[bool]string{
			true: "{identity: {}}", false: "{kms: {apiVersion: v2, name: " + key + ", endpoint: 'unix:///@kms'}}",
		}[key == "identity"])
	}
	return must(upgrade.NewPlacedFile(keysPath, []byte("{apiVersion: apiserver.config.k8s.io/v1, "+
		"kind: EncryptionConfiguration, resources: [{resources: [secrets], providers: ["+strings.Join(providers, ", ")+
		"]}]}")))
}

func encrypting(topology Topology) string {
	return withAPIServer(topology, "{extraArgs: [{name: encryption-provider-config, value: "+keysPath+"}]}")
}

func (c *Cluster) addSecrets() { c.Do(func() { c.secrets = storedSecrets{"shop/old": ""} }) }

func encryptedWith(key string) func(*Cluster) error {
	return eachNode(func(n *Node) error {
		server := n.container(kubeadm.APIServer)
		return errors.Join(
			expect(slices.Equal(slices.Compact(slices.Collect(maps.Values(n.cluster.secrets))), []string{key}),
				"all of %v have the key %q", n.cluster.secrets, key),
			expect(!n.controlPlane() || server != nil && slices.Equal(server.keys(), []string{key}) &&
				!n.exists(path.Dir(staticpod.InterimEncryptionFile)), "%s has only that key", n.Name))
	})
}

// encryptionOn lists no identity, and so takes every pass.
func encryptionOn(topology Topology) Scenario {
	if topology != (Topology{ControlPlanes: 1}) && topology != (Topology{ControlPlanes: 3}) {
		return Scenario{}
	}
	return Scenario{
		Prepare: (*Cluster).addSecrets, Command: configApply(encrypting(topology), keysFile("a")),
		Achieved: encryptedWith("a"),
	}
}

// onCluster gives a test a cluster, and a way to run commands on it. No rule may be broken by the end.
func onCluster(t *testing.T, topology Topology, test func(*testing.T, *Cluster, func(func(string) Command) error)) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		c := New(topology, 1, nil)
		defer c.Close()
		test(t, c, func(command func(string) Command) error {
			defer time.Sleep(settleTime)
			return c.Start("admin", command(dir)).Wait()
		})
		if broken := c.Violations(); len(broken) > 0 {
			t.Error(broken)
		}
	})
}

func (c *Cluster) judgedBy(look func(*Cluster) error) (err error) {
	c.Do(func() { err = look(c) })
	return err
}

func expectError(t *testing.T, err error, text string) {
	t.Helper()
	if (err == nil) != (text == "") || err != nil && !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v, want %q", err, text)
	}
}

func TestEncryptionIsTurnedOnRotatedAndTurnedOff(t *testing.T) {
	two := Topology{ControlPlanes: 2}
	onCluster(t, two, func(t *testing.T, c *Cluster, run func(func(string) Command) error) {
		c.addSecrets()
		expectError(t, errors.Join(run(configApply(encrypting(two), keysFile("a"))), c.judgedBy(encryptedWith("a"))),
			"")

		c.Do(func() { c.secrets["locked/one"] = "a" })
		expectError(t, run(configApply("", keysFile("b"))), "the old keys stay")
		c.Do(func() { delete(c.secrets, "locked/one") })
		expectError(t, errors.Join(run(configApply("", keysFile("b"))), c.judgedBy(encryptedWith("b"))), "")
		c.Do(func() {
			if kept := c.Node("n2").below(staticpod.RetiredKeysDir); len(kept) != 1 ||
				!bytes.Equal(c.Node("n2").read(kept[0]), keysFile("a").Data) {
				t.Errorf("the old key is not kept: %q", kept)
			}
		})

		expectError(t, errors.Join(run(configApply(withAPIServer(two, "{extraArgs: []}"))),
			c.judgedBy(encryptedWith(""))), "")
	})
}

// An admin has turned encryption on by hand, long ago, and now rotates the key.
func TestARotationLeavesAHandEditedManifestAsItWas(t *testing.T) {
	onCluster(t, Topology{ControlPlanes: 2}, func(t *testing.T, c *Cluster, run func(func(string) Command) error) {
		edited := map[*Node][]byte{}
		for _, n := range c.Nodes[:2] {
			edited[n] = append([]byte("# by hand\n"),
				bytes.Replace(n.Read(apiServerManifest), []byte("    - --secure-port"),
					[]byte("    - --encryption-provider-config="+keysPath+"\n    - --secure-port"), 1)...)
			n.Write(keysPath, keysFile("a").Data)
			n.Write(apiServerManifest, edited[n])
		}
		time.Sleep(settleTime)
		c.Do(func() { c.secrets = storedSecrets{"shop/old": "a"} })
		expectError(t, errors.Join(run(configApply("", keysFile("b"))), c.judgedBy(encryptedWith("b"))), "")
		for n, manifest := range edited {
			if !bytes.Equal(n.Read(apiServerManifest), manifest) {
				t.Errorf("%s has %s", n.Name, n.Read(apiServerManifest))
			}
		}
		// The edit is still known for one.
		expectError(t, run(configApply("")), "would erase hand edits")
	})
}

func TestWhatCannotChangeInPlaceIsRefusedByName(t *testing.T) {
	one := Topology{ControlPlanes: 1}
	onCluster(t, one, func(t *testing.T, c *Cluster, run func(func(string) Command) error) {
		before := c.files()
		edit := func(old, next string) string { return strings.Replace(one.clusterConfiguration(), old, next, 1) }
		for want, command := range map[string]func(string) Command{
			"networking.serviceSubnet": configApply(edit("10.96.0.0/12", "10.100.0.0/16")),
			"networking.dnsDomain":     configApply(edit("cluster.local", "example.test")),
			"local or external":        configApply(Topology{ExternalEtcd: true}.clusterConfiguration()),
			"kubernetesVersion v1.34":  configApply(edit(Version, nextVersion)),
			`unknown field "maxPod"`:   configApply(kubeletConfiguration + "maxPod: 3\n"),
			"KubeletConfiguration.staticPodPath": configApply(
				strings.Replace(kubeletConfiguration, kubeadm.ManifestsDir, "/etc/other", 1)),
			"leaves out KubeletConfiguration.": configApply(
				"{apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration, maxPods: 3}"),
			"which is missing":    configApply(encrypting(one)),
			"mounts /etc/lost":    configApply("", must(upgrade.NewPlacedFile("/etc/lost", nil))),
			"kubeadm's or etcd's": configApply("", must(upgrade.NewPlacedFile(pkiDir+"/ca.key", nil))),
		} {
			expectError(t, run(command), want)
		}
		c.expectUntouched(t, before, "leases")
	})
}

func TestAChangeOfTheConfigurationKeepsAnOlderWorkersVersion(t *testing.T) {
	one := Topology{ControlPlanes: 1}
	onCluster(t, one, func(t *testing.T, c *Cluster, run func(func(string) Command) error) {
		worker := c.Node(Worker)
		for _, program := range programs {
			worker.Write("/usr/bin/"+program, []byte(program+" v1.30.2\n"))
		}
		worker.RestartKubelet()
		time.Sleep(settleTime)
		var server *container
		c.Do(func() { server = c.Node("n1").container(kubeadm.APIServer) })
		expectError(t, run(configApply(kubeletConfiguration+"maxPods: 77\n")), "")
		c.Do(func() {
			if worker.kubelet.version != "v1.30.2" ||
				!bytes.Contains(worker.read(kubeadm.KubeletConfig), []byte("77")) ||
				server != c.Node("n1").container(kubeadm.APIServer) {
				t.Error("the worker has another version or lacks the setting, or the API server has restarted")
			}
		})
	})
}

func TestAWorkerThatWasAwayTakesTheStoredChangeLater(t *testing.T) {
	onCluster(t, Topology{ControlPlanes: 1}, func(t *testing.T, c *Cluster, run func(func(string) Command) error) {
		worker, change := c.Node(Worker), configApply(kubeletConfiguration+"maxPods: 77\n")
		worker.PowerOff()
		time.Sleep(nodeGracePeriod + 2*heartbeatInterval)
		expectError(t, run(change), "")
		c.Do(worker.boot)
		time.Sleep(settleTime)
		expectError(t, run(change), "")
		if !bytes.Contains(worker.Read(kubeadm.KubeletConfig), []byte("maxPods: 77")) {
			t.Error("its old file was taken for a hand edit")
		}
	})
}

func TestAFileThatExistsBecomesPrivate(t *testing.T) {
	one := Topology{ControlPlanes: 1}
	onCluster(t, one, func(t *testing.T, c *Cluster, run func(func(string) Command) error) {
		n := c.Node("n1")
		c.Do(func() { n.write(policyPath, []byte(policy), 0o644) })
		starts := n.KubeletStarts()
		expectError(t, run(configApply("", must(upgrade.NewPlacedFile(policyPath, []byte(policy))))), "")
		c.Do(func() {
			if n.files[policyPath].mode != 0o600 || n.kubeletStarts != starts {
				t.Errorf("its mode is %o, or something has restarted", n.files[policyPath].mode)
			}
		})
	})
}

func TestAnUpgradeGoesBackOnlyWithinItsMinor(t *testing.T) {
	onCluster(t, Topology{ControlPlanes: 1}, func(t *testing.T, c *Cluster, run func(func(string) Command) error) {
		back := func(version string) func(string) Command {
			return command(upgrade.Propose, func(snapshot string) upgrade.Options {
				return upgrade.Options{
					Version: version, Source: release.Source{Dir: writeReleaseOf(t.TempDir(), version)}, Parallel: 5,
					SnapshotPath: snapshot,
				}
			})
		}
		expectError(t, run(back("v1.32.9")), "an earlier minor")
		expectError(t, run(back(earlierVersion)), "")
		c.Do(func() {
			n := c.Node("n1")
			proxy, _ := api.Get[*appsv1.DaemonSet](c.API, metav1.NamespaceSystem, proxyName)
			got := []string{
				n.staticPods[kubeadm.APIServer].manifest.tag(), n.kubelet.version, c.Node(Worker).kubelet.version,
				kubeadm.TagOf(proxy.Spec.Template.Spec.Containers[0].Image), n.staticPods[kubeadm.Etcd].manifest.tag(),
			}
			if !slices.Equal(slices.Compact(got), []string{earlierVersion, etcdTags[Version]}) ||
				!strings.Contains(c.stored(kubeadm.ConfigMapName, kubeadm.ClusterConfigKey), earlierVersion) {
				t.Errorf("the cluster runs %q", got)
			}
		})
	})
}

func TestACanaryCanBeTakenBack(t *testing.T) {
	two := Topology{ControlPlanes: 2}
	onCluster(t, two, func(t *testing.T, c *Cluster, run func(func(string) Command) error) {
		file := withAPIServer(two, `{extraArgs: [{name: v, value: "2"}]}`)
		expectError(t, run(command(upgrade.Propose, func(string) upgrade.Options {
			return upgrade.Options{
				KeepVersions: true, NoDrain: true, Parallel: 5, Selection: cluster.Selection{Nodes: []string{"n1"}},
				Config: must(upgrade.ParseDocuments("cluster.yaml", []byte(file))),
			}
		})), "")
		hasFlag := func() bool { return bytes.Contains(c.Node("n1").Read(apiServerManifest), []byte("--v=2")) }
		tried := hasFlag()
		expectError(t, run(configApply("")), "")
		if !tried || hasFlag() {
			t.Errorf("n1 had the flag: %t, and has it now: %t", tried, hasFlag())
		}
	})
}

// Another tool has stored an old configuration again.
func TestEncryptionIsNotTurnedOffUnasked(t *testing.T) {
	one := Topology{ControlPlanes: 1}
	onCluster(t, one, func(t *testing.T, c *Cluster, run func(func(string) Command) error) {
		expectError(t, run(configApply(encrypting(one), keysFile("a"))), "")
		c.Do(func() {
			api.Edit(c.API, metav1.NamespaceSystem, kubeadm.ConfigMapName, func(stored *corev1.ConfigMap) {
				stored.Data[kubeadm.ClusterConfigKey] = one.clusterConfiguration()
			})
		})
		expectError(t, run(configApply(kubeletConfiguration+"maxPods: 77\n")), "blocked by [encryption-dropped")
	})
}
