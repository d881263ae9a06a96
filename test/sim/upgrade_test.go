package sim

import (
	"debug/elf"
	"encoding/binary"
	"errors"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/release"
	"github.com/cpjoin/cpjoin/pkg/upgrade"
	"github.com/cpjoin/cpjoin/test/sim/api"
)

func init() { verbs["upgrade"] = minorUpgrade }

// nextVersion brings a new minor of etcd too.
const nextVersion = "v1.34.3"

// earlierVersion has an earlier patch of etcd too.
const earlierVersion = "v1.33.3"

func minorUpgrade(Topology) Scenario {
	return Scenario{
		Prepare: func(c *Cluster) { c.Do(c.addWorkloads) },
		Command: func(dir string) Command {
			return command(upgrade.Propose, func(snapshot string) upgrade.Options {
				return upgrade.Options{
					Version: nextVersion, Source: release.Source{Dir: writeRelease(dir + "/release")},
					Parallel: 5, MaxUnavailable: intstr.FromInt(1), SnapshotPath: snapshot,
				}
			})(dir)
		},
		Achieved: func(c *Cluster) error { return errors.Join(c.upgraded(), eachNode((*Node).upgraded)(c)) },
	}
}

// writeRelease makes programs of an ELF header and their version.
func writeRelease(dir string) string { return writeReleaseOf(dir, nextVersion) }

func writeReleaseOf(dir, version string) string {
	header := must(binary.Append(nil, binary.LittleEndian, elf.Header64{
		Ident: [elf.EI_NIDENT]byte{
			0x7f, 'E', 'L', 'F', byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB), byte(elf.EV_CURRENT),
		},
		Machine: uint16(elf.EM_X86_64), Version: uint32(elf.EV_CURRENT),
	}))
	must(dir, os.MkdirAll(dir, 0o700))
	for _, program := range programs {
		must(dir, os.WriteFile(dir+"/"+program, []byte(string(header)+program+" "+version), 0o700))
	}
	return dir
}

// addWorkloads gives the cluster a CoreDNS that its admin has scaled, and the worker a pod with a budget.
func (c *Cluster) addWorkloads() {
	c.API.Put(addOnDefaults(dnsName, Version, readSetup([]byte(c.topology.clusterConfiguration())).config)...)
	api.Edit(c.API, metav1.NamespaceSystem, dnsName, func(dns *appsv1.Deployment) { dns.Spec.Replicas = new(int32(7)) })
	pod := &corev1.Pod{
		ObjectMeta: named("shop", "web"),
		Spec:       corev1.PodSpec{NodeName: Worker, Containers: []corev1.Container{{Name: "web"}}},
	}
	pod.OwnerReferences = []metav1.OwnerReference{
		{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "web", Controller: new(true)},
	}
	pod.Status = c.Node(Worker).startedStatus(pod)
	c.API.Put(pod, &policyv1.PodDisruptionBudget{
		ObjectMeta: named("shop", "web"),
		Spec: policyv1.PodDisruptionBudgetSpec{
			Selector: &metav1.LabelSelector{}, MaxUnavailable: new(intstr.FromInt(1)),
		},
		Status: policyv1.PodDisruptionBudgetStatus{
			ObservedGeneration: 1, DisruptionsAllowed: 1, CurrentHealthy: 1, ExpectedPods: 1,
		},
	})
}

func hasTag(pod corev1.PodSpec, tag string) bool {
	return strings.HasSuffix(pod.Containers[0].Image, ":"+tag)
}

func (c *Cluster) upgraded() error {
	proxy, _ := api.Get[*appsv1.DaemonSet](c.API, metav1.NamespaceSystem, proxyName)
	dns, _ := api.Get[*appsv1.Deployment](c.API, metav1.NamespaceSystem, dnsName)
	_, undrained := api.Get[*corev1.Pod](c.API, "shop", "web")
	config := c.configMap(metav1.NamespaceSystem, kubeadm.ConfigMapName)[kubeadm.ClusterConfigKey]
	return errors.Join(
		expect(strings.Contains(config, "kubernetesVersion: "+nextVersion), "kubeadm-config has the new version"),
		expect(hasTag(proxy.Spec.Template.Spec, nextVersion) && proxy.Spec.Template.Spec.HostNetwork,
			"kube-proxy has changed only its image"),
		expect(hasTag(dns.Spec.Template.Spec, dnsTags[nextVersion]) && *dns.Spec.Replicas == 7,
			"CoreDNS has changed only its image"),
		expect(c.topology.ExternalEtcd || c.Etcd.Version() == "3.6", "etcd's cluster version has risen"),
		expect(!undrained, "the worker was drained"))
}

func (n *Node) upgraded() (failures error) {
	for _, program := range programs {
		failures = errors.Join(failures,
			expect(n.binaryVersion(program) == nextVersion, "%s on %s is new", program, n.Name))
	}
	for _, pod := range n.sortedStaticPods() {
		tag := nextVersion
		if pod.name() == kubeadm.Etcd {
			tag = etcdTags[nextVersion]
		}
		failures = errors.Join(failures,
			expect(hasTag(pod.manifest.pod.Spec, tag), "%s runs %s", pod.mirrorName(), tag))
	}
	return errors.Join(failures, expect(!n.object().Spec.Unschedulable, "%s is not cordoned", n.Name))
}

func TestAnAddOnThatCrashesIsPutBack(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		s := minorUpgrade(Topology{})
		c := New(Topology{ControlPlanes: 1}, 1, nil)
		defer c.Close()
		s.Prepare(c)
		c.Do(func() { c.crashingImage = "registry.k8s.io/kube-proxy:" + nextVersion })
		err := c.Start("admin", s.Command(dir)).Wait()
		if err == nil || !strings.Contains(err.Error(), "the new kube-proxy does not work") {
			t.Errorf("got %v", err)
		}
		time.Sleep(settleTime)
		c.Do(func() {
			proxy, _ := api.Get[*appsv1.DaemonSet](c.API, metav1.NamespaceSystem, proxyName)
			if _, undrained := api.Get[*corev1.Pod](c.API, "shop", "web"); !undrained ||
				!hasTag(proxy.Spec.Template.Spec, Version) {
				t.Error("the worker was drained, or kube-proxy is not on its old image")
			}
			c.crashingImage = ""
		})
		err = c.Start("admin", s.Command(dir)).Wait()
		time.Sleep(settleTime)
		c.Do(func() { err = errors.Join(err, s.Achieved(c)) })
		if err != nil {
			t.Errorf("once the image works: %v", err)
		}
	})
}
