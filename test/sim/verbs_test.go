package sim

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/certs"
	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/endpoint"
	"github.com/cpjoin/cpjoin/pkg/join"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/migrate"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/remove"
	"github.com/cpjoin/cpjoin/test/sim/api"
)

var topologies = []Topology{
	{ControlPlanes: 1}, {ControlPlanes: 2}, {ControlPlanes: 3}, {ControlPlanes: 5},
	{ControlPlanes: 2, ExternalEtcd: true},
}

// verbs make a scenario for a topology. One with no Command does not apply there. Each file adds its own.
var verbs = map[string]func(Topology) Scenario{
	"node": promotion, "remove": removal, "remove-dead": removalOfDead, "certs": renewal, "migrate-config": migration,
	"endpoint": endpointChange, "node-new": newMachine,
}

func scenarios() (all []Scenario) {
	for _, verb := range sortedKeys(verbs) {
		for _, topology := range topologies {
			if s := verbs[verb](topology); s.Command != nil {
				s.Name, s.Topology = verb+"/"+topology.String(), topology
				all = append(all, s)
			}
		}
	}
	return all
}

// command consents to the outage that two members cannot avoid.
func command[Options any](propose func(context.Context, *operation.Session, Options) (*operation.Proposal, error),
	options func(snapshot string) Options,
) func(string) Command {
	return func(dir string) Command {
		return Command{
			IgnoreChecks: []string{string(check.EtcdTwoMembers)},
			Propose: func(ctx context.Context, session *operation.Session) (*operation.Proposal, error) {
				return propose(ctx, session, options(fmt.Sprint(dir, "/", time.Now().UnixNano(), ".db")))
			},
		}
	}
}

// expect fails with its words unless the condition holds.
func expect(holds bool, format string, args ...any) error {
	if holds {
		return nil
	}
	return fmt.Errorf("expected that "+format, args...)
}

func (n *Node) object() *corev1.Node {
	node, _ := api.Get[*corev1.Node](n.cluster.API, "", n.Name)
	return node
}

func (n *Node) controlPlane() bool { return n.exists(apiServerManifest) }

// hasRole looks at all that makes a control-plane node, or at all that must be gone from a worker.
func (n *Node) hasRole(wanted bool) error {
	_, member := n.member()
	_, labelled := n.object().Labels[kubeadm.ControlPlaneRole]
	stacked := wanted && !n.cluster.topology.ExternalEtcd
	var wrong []string
	for name, right := range map[string]bool{
		"member": member == stacked, "data": n.exists(etcdData) == stacked, "label": labelled == wanted,
		"CA key": n.exists(pkiDir+"/ca.key") == wanted, "admin.conf": n.exists(kubeadm.AdminKubeconfig) == wanted,
		"API server": n.healthy(kubeadm.APIServer) == wanted, "scheduler": n.healthy(kubeadm.Scheduler) == wanted,
		"controller manager": n.healthy(kubeadm.ControllerManager) == wanted,
		"kubelet's server":   serverIn(n.read(kubeadm.KubeletKubeconfig)) == n.at(apiPort) == wanted,
	} {
		if !right {
			wrong = append(wrong, name)
		}
	}
	return expect(len(wrong) == 0, "%s has its new role, but these do not fit: %s", n.Name, strings.Join(wrong, ", "))
}

func promotion(Topology) Scenario {
	return Scenario{
		Command: command(join.Propose, func(snapshot string) join.Options {
			return join.Options{Nodes: []string{Worker}, SnapshotPath: snapshot}
		}),
		Achieved: func(c *Cluster) error { return c.Node(Worker).hasRole(true) },
	}
}

// newMachine differs from a promotion only before etcd is touched, so one topology is enough.
func newMachine(topology Topology) Scenario {
	if topology != (Topology{ControlPlanes: 1}) {
		return Scenario{}
	}
	propose := func(ctx context.Context, session *operation.Session, o join.Options) (*operation.Proposal, error) {
		return join.ProposeNew(ctx, session, o, join.JoinSettings{Lifetime: time.Hour, Show: func(string, string) {}})
	}
	return Scenario{
		Prepare: func(c *Cluster) {
			c.Do(c.Node(Worker).unregister)
			c.Do(func() {
				api.Edit(c.API, metav1.NamespacePublic, "cluster-info", func(info *corev1.ConfigMap) {
					info.Data["kubeconfig"] = strings.Replace(info.Data["kubeconfig"], "    server:",
						"    certificate-authority-data: "+encoded(authority("ca").certificate)+"\n    server:", 1)
				})
			})
		},
		Command: command(propose, func(snapshot string) join.Options {
			return join.Options{Nodes: []string{Worker}, SnapshotPath: snapshot}
		}),
		Achieved: promotion(topology).Achieved,
	}
}

// removal takes etcd's leader.
func removal(topology Topology) Scenario {
	if topology.ControlPlanes == 1 {
		return Scenario{}
	}
	return Scenario{
		Command: command(remove.Propose, func(snapshot string) remove.Options {
			return remove.Options{Name: "n1", SnapshotPath: snapshot}
		}),
		Achieved: func(c *Cluster) error { return c.Node("n1").hasRole(false) },
	}
}

func removalOfDead(topology Topology) Scenario {
	if topology.ControlPlanes < 3 && !topology.ExternalEtcd {
		return Scenario{}
	}
	return Scenario{
		Prepare: func(c *Cluster) {
			c.Node("n2").PowerOff()
			time.Sleep(nodeGracePeriod + 2*heartbeatInterval)
		},
		Command: command(remove.Propose, func(snapshot string) remove.Options {
			return remove.Options{Name: "n2", SnapshotPath: snapshot}
		}),
		Achieved: func(c *Cluster) error {
			_, member := c.Node("n2").member()
			_, labelled := c.Node("n2").object().Labels[kubeadm.ControlPlaneRole]
			_, mirrored := api.Get[*corev1.Pod](c.API, metav1.NamespaceSystem, "kube-apiserver-n2")
			return expect(!member && !labelled && !mirrored, "n2 is gone, but: member %t, label %t, mirror pod %t",
				member, labelled, mirrored)
		},
	}
}

func eachNode(look func(*Node) error) func(*Cluster) error {
	return func(c *Cluster) (failures error) {
		for _, n := range c.Nodes {
			failures = errors.Join(failures, look(n))
		}
		return failures
	}
}

func renewal(Topology) Scenario {
	return Scenario{
		Command: command(certs.Renew, func(snapshot string) certs.RenewOptions {
			return certs.RenewOptions{SnapshotPath: snapshot}
		}),
		Achieved: eachNode(func(n *Node) (failures error) {
			if !n.controlPlane() {
				return nil
			}
			original := installations.get(installKey{n.cluster.topology, n.Name}, nil)
			for _, name := range must(
				kubeadm.ParseClusterConfiguration(n.cluster.topology.clusterConfiguration())).IssuedFiles() {
				failures = errors.Join(failures,
					expect(!bytes.Equal(n.read(name), original[name].data), "%s on %s is new", name, n.Name))
			}
			return failures
		}),
	}
}

// migration has all three kinds of work: an old format, the CRI sockets, and annotations that are missing on n1.
func migration(Topology) Scenario {
	return Scenario{
		Prepare: func(c *Cluster) {
			c.Do(func() {
				api.Edit(c.API, metav1.NamespaceSystem, kubeadm.ConfigMapName, func(config *corev1.ConfigMap) {
					config.Data[kubeadm.ClusterConfigKey] = strings.Replace(config.Data[kubeadm.ClusterConfigKey],
						kubeadm.V1beta4, kubeadm.V1beta3, 1)
				})
			})
			n := c.Node("n1")
			for _, name := range []string{etcdManifest, apiServerManifest} {
				if text := n.Read(name); text != nil {
					n.Write(name, bytes.Replace(text, []byte("kubeadm.kubernetes.io/"), []byte("example.com/"), 1))
				}
			}
			time.Sleep(settleTime)
			c.Do(func() { c.Etcd.SetLeader(n.peerURL()) })
		},
		Command: command(migrate.Propose, func(snapshot string) migrate.Options {
			return migrate.Options{Parallel: 5, SnapshotPath: snapshot}
		}),
		Achieved: eachNode(func(n *Node) error {
			annotated := func(component string) bool {
				pod := n.staticPods[component]
				return pod == nil || pod.manifest.pod.Annotations[kubeadm.EndpointAnnotation(component)] != ""
			}
			config := n.cluster.configMap(metav1.NamespaceSystem, kubeadm.ConfigMapName)[kubeadm.ClusterConfigKey]
			return errors.Join(
				expect(strings.Contains(config, kubeadm.V1beta4), "kubeadm-config is in the new format"),
				expect(bytes.Contains(n.read(kubeadm.KubeletInstanceConfig), []byte(criSocket)),
					"%s has its socket in a file", n.Name),
				expect(annotated(kubeadm.Etcd) && annotated(kubeadm.APIServer),
					"the pods of %s have their annotations", n.Name))
		}),
	}
}

func endpointChange(Topology) Scenario {
	return Scenario{
		Command: command(endpoint.Propose, func(string) endpoint.Options {
			return endpoint.Options{Endpoint: must(endpoint.ParseAddress(OtherEndpoint)), Parallel: 5}
		}),
		Achieved: eachNode(func(n *Node) error {
			c := n.cluster
			users := []string{
				n.proxyServer, serverIn(n.read(kubeadm.KubeletKubeconfig)), string(n.read(kubeadm.AdminKubeconfig)),
				c.configMap(metav1.NamespaceSystem, kubeadm.ConfigMapName)[kubeadm.ClusterConfigKey],
				c.configMap(metav1.NamespacePublic, "cluster-info")["kubeconfig"],
			}
			served := keyPair(n.read(pkiDir+"/apiserver.crt"), n.read(pkiDir+"/apiserver.key"))
			return errors.Join(
				expect(!strings.Contains(strings.Join(users, " "), Endpoint),
					"nothing on %s uses the old endpoint", n.Name),
				expect(!n.controlPlane() ||
					served != nil && served.Leaf.VerifyHostname(strings.TrimSuffix(OtherEndpoint, ":6443")) == nil,
					"the certificate of %s has the new name", n.Name))
		}),
	}
}
