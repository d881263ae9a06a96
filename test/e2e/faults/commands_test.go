//go:build e2e && linux

package faults

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/test/harness"
)

// command is one use of the plugin, whose plan gives the steps to strike at.
type command struct {
	// name begins the names of its cases. Commands of one name share them.
	name string
	// node is struck at a step that names none.
	node int
	// prepare gives the command work to do, and returns its arguments.
	prepare func(*testing.T, *site) []string
	// expect looks for the command's own result.
	expect func(*testing.T, *site)
	// expectUndone looks at the node after a run that has failed, and has left no work in the journal.
	expectUndone func(*testing.T, *site)
	// repeats means that prepare takes back what the command has done.
	repeats bool
	// leaves matches steps that another command's cases cover.
	leaves *regexp.Regexp
}

func nameOf(node int) string { return fmt.Sprint("n", node) }

func promotion(node int) *command {
	return &command{
		name: "node", node: node,
		prepare: func(_ *testing.T, s *site) []string {
			s.members = append(s.members, node)
			return []string{"node", nameOf(node), "--yes"}
		},
		expect: expectControlPlane(node), expectUndone: expectWorker(node),
	}
}

func removal(node int) *command {
	return &command{
		name: "remove", node: node,
		prepare: func(t *testing.T, s *site) []string {
			// Otherwise the step that moves the leadership would have nothing to do.
			s.makeLeader(t, node, s.members...)
			s.members = slices.DeleteFunc(s.members, func(member int) bool { return member == node })
			return []string{"remove", nameOf(node), "--yes"}
		},
		expect: expectWorker(node), expectUndone: expectControlPlane(node),
	}
}

func expectControlPlane(node int) func(*testing.T, *site) {
	return func(t *testing.T, s *site) {
		harness.ExpectContains(t, s.Shell(t, node, "grep server: "+kubeadm.KubeletKubeconfig),
			s.Node(node).Address.String())
		s.Shell(t, node,
			"cd /etc/kubernetes; ls pki/ca.key admin.conf manifests/etcd.yaml; pgrep -x etcd; pgrep -x kube-apiserver")
	}
}

func expectWorker(node int) func(*testing.T, *site) {
	return func(t *testing.T, s *site) {
		harness.ExpectContains(t, s.Shell(t, node, "grep server: "+kubeadm.KubeletKubeconfig), s.Endpoint())
		left := s.Shell(t, node,
			`find /etc/kubernetes /var/lib/etcd -name '*.key' -o -name admin.conf -o -name member -o -name 'kube-*.yaml' 2>/dev/null || true
			pgrep -l -x 'etcd|kube-apiserver' || true`)
		if left != "" {
			t.Errorf("left on the worker n%d:\n%s", node, left)
		}
	}
}

// rewindScript keeps a copy of the kubelet's programs and files the first time, and later puts them back.
const rewindScript = `
files='usr/bin/kubelet usr/bin/kubeadm usr/bin/kubectl var/lib/kubelet/config.yaml var/lib/kubelet/kubeadm-flags.env'
cd /
if [ ! -d /var/original ]; then
	mkdir /var/original
	exec cp -a --parents $files /var/original
fi
systemctl stop kubelet
rm -rf /etc/kubernetes/cpjoin /var/lib/kubelet/instance-config.yaml
for file in $files; do cmp -s "/var/original/$file" "$file" || cp -a --remove-destination "/var/original/$file" "$file"; done
systemctl start kubelet`

func (s *site) rewindKubelet(t *testing.T, node int) {
	t.Helper()
	s.Shell(t, node, rewindScript)
	s.Kubectl(t, "annotate", "--overwrite", "node", nameOf(node),
		kubeadm.CRISocketAnnotation+"=unix:///var/run/containerd/containerd.sock", kubeadm.CRISocketMarker+"-")
}

func socketMigration(node int) *command {
	return &command{
		name: "migrate-config", node: node, repeats: true,
		prepare: func(t *testing.T, s *site) []string {
			s.rewindKubelet(t, node)
			s.awaitBack(t, node)
			return []string{"migrate-config", "--nodes", nameOf(node), "--yes"}
		},
		expect: func(t *testing.T, s *site) {
			object, err := s.Client().CoreV1().Nodes().Get(t.Context(), nameOf(node), metav1.GetOptions{})
			harness.Must(t, err)
			if _, kept := object.Annotations[kubeadm.CRISocketAnnotation]; kept ||
				object.Annotations[kubeadm.CRISocketMarker] == "" {
				t.Errorf("the Node has the annotations %v", object.Annotations)
			}
			s.Shell(t, node, "grep containerd.sock "+kubeadm.KubeletInstanceConfig)
			if kubelet := s.Shell(t, node,
				"pgrep -a -x kubelet"); strings.Contains(kubelet, "--container-runtime-endpoint") {
				t.Errorf("the kubelet still has its flag: %s", kubelet)
			}
		},
	}
}

func annotationRepair(node int) *command {
	manifest, key := kubeadm.ManifestPath(kubeadm.Etcd), kubeadm.EndpointAnnotation(kubeadm.Etcd)
	awaitMirror := func(t *testing.T, s *site, annotated bool) {
		harness.Eventually(t, func() error {
			pod, err := s.Client().CoreV1().Pods(metav1.NamespaceSystem).Get(t.Context(),
				kubeadm.MirrorPodName(kubeadm.Etcd, nameOf(node)), metav1.GetOptions{})
			if err == nil &&
				(len(pod.Status.ContainerStatuses) == 0 || pod.Status.ContainerStatuses[0].State.Running == nil ||
					(pod.Annotations[key] != "") != annotated) {
				return fmt.Errorf("the mirror pod does not run, or has the annotations %v", pod.Annotations)
			}
			return err
		})
	}
	return &command{
		name: "migrate-config", node: node, repeats: true,
		prepare: func(t *testing.T, s *site) []string {
			// A kubelet that has an API server with no etcd waits a minute for it.
			s.Shell(t, node, `systemctl stop kubelet
				pkill -KILL -x 'kube-apiserver|etcd'
				sed -i /`+path.Base(key)+"/d "+manifest+`
				systemctl start kubelet`)
			s.awaitBack(t, node)
			s.Shell(t, node, "systemctl restart kubelet")
			awaitMirror(t, s, false)
			s.awaitBack(t, node)
			s.makeLeader(t, node, s.members...)
			return []string{"migrate-config", "--nodes", nameOf(node), "--yes"}
		},
		expect: func(t *testing.T, s *site) {
			s.Shell(t, node, "grep "+key+" "+manifest)
			awaitMirror(t, s, true)
		},
	}
}
