package remove

import (
	"context"
	_ "embed"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/change"
	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/guard"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kube"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

//go:embed wipe.sh
var wipeScript string

const (
	stopTimeout = 2 * time.Minute
	wipeTimeout = 2 * time.Minute
	// Clusters that began before 1.24 may still have it.
	legacyRole = "node-role.kubernetes.io/master"
)

// discardGuards drops the node's guards and their backups.
// That includes those of other commands, whose backups hold manifests.
func (j *job) discardGuards(ctx context.Context) error {
	for _, name := range append([]string{guardName}, j.foreignGuards...) {
		left := j.guard
		if name != guardName {
			left = guard.New(j.target.Host, name)
		}
		if err := change.Discard(ctx, left); err != nil {
			return err
		}
	}
	return nil
}

// stopEtcd deletes etcd's manifest, and waits until it has stopped.
// It also takes away any other manifest that has come back.
func (j *job) stopEtcd(ctx context.Context) error {
	argv := []string{"rm", "-f", "--"}
	for _, component := range j.State.Config.Components() {
		argv = append(argv, kubeadm.ManifestPath(component))
	}
	if _, err := j.target.Host.Command(ctx, argv...); err != nil {
		return err
	}
	// Its deletion must be on disk before the data's.
	if _, err := j.target.Host.Command(ctx, "sync", kubeadm.ManifestsDir); err != nil {
		return err
	}
	if j.node.Pods[kubeadm.Etcd] == nil && j.target.Manifests[kubeadm.Etcd] != nil {
		return controlplane.AwaitEnded(ctx, j.target.Host, kubeadm.Etcd)
	}
	return j.awaitGone(ctx, j.State.Config.Components()...)
}

func (j *job) awaitGone(ctx context.Context, components ...string) error {
	ctx, cancel := retry.Within(ctx, stopTimeout)
	defer cancel()
	for _, component := range components {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: component, Namespace: metav1.NamespaceSystem}}
		if err := (controlplane.StaticPod{
			Client: j.Session.Client, Host: j.target.Host, Manifest: pod,
		}).AwaitGone(ctx); err != nil {
			return err
		}
	}
	return nil
}

// kubeadmFiles are the keys, certificates and kubeconfigs that kubeadm puts on control-plane nodes only.
func (j *job) kubeadmFiles() []string {
	config := j.State.Config
	// The kubelet checks its clients against the cluster's CA.
	// An external etcd's files are the admin's, and count as carried.
	kept := append(config.ExternalEtcdFiles(), config.PKI("ca.crt"))
	return slices.DeleteFunc(
		slices.Concat(config.SharedFiles(), config.IssuedFiles(), []string{kubeadm.SuperAdminKubeconfig}),
		func(file string) bool { return slices.Contains(kept, file) })
}

func (j *job) deleteCarried(ctx context.Context) error {
	if _, err := j.target.Host.Command(ctx, append([]string{"rm", "-f", "--"}, j.record.Files...)...); err != nil {
		return err
	}
	left, err := j.target.Host.List(ctx, 0, j.record.Files...)
	if err == nil && len(left) > 0 {
		err = fmt.Errorf("%d of them are back", len(left))
	}
	return err
}

func (j *job) wipe(ctx context.Context) error {
	_, err := j.target.Host.Run(ctx, host.Script{
		Name: "delete-control-plane-files", Text: wipeScript, Timeout: wipeTimeout,
		Args: slices.Concat([]string{j.State.Config.CertificatesDir}, j.record.EtcdDirs, []string{"--"},
			j.kubeadmFiles()),
	})
	return err
}

// deleteMirrorPods does what a dead kubelet never will. While they are there, kubeadm keeps trying to reach the node.
func (j *job) deleteMirrorPods(ctx context.Context) error {
	pods := j.Session.Client.CoreV1().Pods(metav1.NamespaceSystem)
	for _, component := range j.State.Config.Components() {
		name := kubeadm.MirrorPodName(component, j.options.Name)
		if err := kube.Delete(ctx, pods, name, *metav1.NewDeleteOptions(0)); err != nil {
			return fmt.Errorf("deleting pod kube-system/%s: %w", name, err)
		}
	}
	return nil
}

func (j *job) unmark(ctx context.Context) error {
	return kube.EditNode(ctx, j.Session.Client, j.options.Name, func(node *corev1.Node) {
		for _, label := range []string{kubeadm.ControlPlaneRole, legacyRole, corev1.LabelNodeExcludeBalancers} {
			delete(node.Labels, label)
		}
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
			return taint.Key == kubeadm.ControlPlaneRole || taint.Key == legacyRole
		})
	})
}

func (j *job) deleteNode(ctx context.Context) error {
	err := kube.Delete(ctx, j.Session.Client.CoreV1().Nodes(), j.options.Name,
		*metav1.NewPreconditionDeleteOptions(string(j.node.Object.UID)))
	j.result.NodeDeleted = err == nil
	return err
}
