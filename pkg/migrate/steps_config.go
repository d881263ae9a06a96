package migrate

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/internal/retry"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

// A backup of format 1 is an immutable ConfigMap whose data is kubeadm-config's, unchanged.
const (
	backupFormatLabel = "cpjoin.github.io/backup-format"
	backupFormat      = "1"
)

// backupOf names the backup by its content, so that a repeated run makes no second one and a later run overwrites none.
func backupOf(data map[string]string) *corev1.ConfigMap {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", data))
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{
			Name:   fmt.Sprintf("%s-backup-%x", kubeadm.ConfigMapName, sum[:5]),
			Labels: map[string]string{backupFormatLabel: backupFormat, "app.kubernetes.io/managed-by": "cpjoin"},
		},
		Immutable: new(true), Data: data,
	}
}

func (j *job) configSteps() []operation.Step {
	if len(j.config.actions) == 0 {
		return nil
	}
	configMaps, backup := j.session.Client.CoreV1().ConfigMaps(metav1.NamespaceSystem), backupOf(j.config.before)
	save := func(ctx context.Context) error {
		saved, err := configMaps.Create(ctx, backup, metav1.CreateOptions{})
		if apierrors.IsAlreadyExists(err) {
			saved, err = configMaps.Get(ctx, backup.Name, metav1.GetOptions{})
		}
		switch {
		case err != nil:
			return err
		case !maps.Equal(saved.Data, backup.Data):
			return errors.New("a ConfigMap of that name holds something else; delete it")
		}
		j.result.Config.Backup = backup.Name
		return nil
	}
	rewrite := func(ctx context.Context) error {
		current, err := configMaps.Get(ctx, kubeadm.ConfigMapName, metav1.GetOptions{})
		switch {
		case err != nil:
			return err
		case maps.Equal(current.Data, j.config.before):
			current.Data = j.config.after
			if _, err := configMaps.Update(ctx, current, metav1.UpdateOptions{}); err != nil {
				return err
			}
		case !maps.Equal(current.Data, j.config.after):
			return errChangedMeanwhile(configMapTitle)
		}
		j.result.Config.Status = Migrated
		return nil
	}
	return []operation.Step{
		{Description: "copy " + configMapTitle + " to " + backup.Name, Do: func(ctx context.Context) error { return retry.Call(ctx, save) }},
		// Nodes will depend on the gate, so a later failure does not take it back.
		{
			Description: "rewrite " + kubeadm.ConfigMapName + ": " + strings.Join(j.config.actions, ", "), Commit: true,
			Do: func(ctx context.Context) error { return retry.Call(ctx, rewrite) },
		},
	}
}

func errChangedMeanwhile(what string) error {
	return fmt.Errorf("%s has changed since the plan was made; run the command again", what)
}
