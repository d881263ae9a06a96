package cluster

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/cpjoin/cpjoin/pkg/kube"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

// A backup is an immutable ConfigMap. In format 1, that of kubeadm-config or kubelet-config has its data unchanged,
// and that of the add-ons has one object's YAML under each key.
const (
	backupFormatLabel        = "cpjoin.github.io/backup-format"
	kubeletBackupFormatLabel = "cpjoin.github.io/kubelet-backup-format"
	addOnsBackupFormatLabel  = "cpjoin.github.io/addons-backup-format"
	backupFormat             = "1"
)

// ConfigBackup is a copy of kubeadm-config's data.
func ConfigBackup(data map[string]string) *corev1.ConfigMap {
	return backupOf(kubeadm.ConfigMapName, backupFormatLabel, data)
}

// KubeletConfigBackup is a copy of kubelet-config's data.
func KubeletConfigBackup(data map[string]string) *corev1.ConfigMap {
	return backupOf(kubeadm.ConfigMapName+"-kubelet", kubeletBackupFormatLabel, data)
}

// KubeletConfigBackups returns the data of those copies. A user who may not list them has none.
func KubeletConfigBackups(ctx context.Context, client kubernetes.Interface) (all []map[string]string, err error) {
	err = kube.Each(ctx, client.CoreV1().ConfigMaps(metav1.NamespaceSystem).List,
		metav1.ListOptions{LabelSelector: kubeletBackupFormatLabel + "=" + backupFormat},
		func(backup *corev1.ConfigMap) { all = append(all, backup.Data) })
	if apierrors.IsForbidden(err) {
		return nil, nil
	}
	return all, err
}

// AddOnsBackup holds objects of CoreDNS and kube-proxy. Its name's prefix keeps it out of searches for an old address.
func AddOnsBackup(data map[string]string) *corev1.ConfigMap {
	return backupOf(kubeadm.ConfigMapName+"-addons", addOnsBackupFormatLabel, data)
}

// backupOf names a backup by its content, so that a repeated run makes no second one and a later run overwrites none.
func backupOf(subject, formatLabel string, data map[string]string) *corev1.ConfigMap {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", data))
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{
			Name:   fmt.Sprintf("%s-backup-%x", subject, sum[:5]),
			Labels: map[string]string{formatLabel: backupFormat, "app.kubernetes.io/managed-by": "cpjoin"},
		},
		Immutable: new(true), Data: data,
	}
}

// SaveBackup creates the backup in kube-system, unless it is there.
func SaveBackup(ctx context.Context, client kubernetes.Interface, backup *corev1.ConfigMap) error {
	configMaps := client.CoreV1().ConfigMaps(metav1.NamespaceSystem)
	return retry.Call(ctx, func(ctx context.Context) error {
		saved, err := configMaps.Create(ctx, backup, metav1.CreateOptions{})
		if apierrors.IsAlreadyExists(err) {
			saved, err = configMaps.Get(ctx, backup.Name, metav1.GetOptions{})
		}
		if err == nil && !maps.Equal(saved.Data, backup.Data) {
			return fmt.Errorf("ConfigMap kube-system/%s holds something else; delete it", backup.Name)
		}
		return err
	})
}
