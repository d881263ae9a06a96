package operation

import (
	"context"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// ConfigBackupStep returns the step that copies kubeadm-config's data to another ConfigMap, and sets saved to its name.
func ConfigBackupStep(session *Session, data map[string]string, saved *string) Step {
	backup := cluster.ConfigBackup(data)
	return Step{
		Description: "copy ConfigMap kube-system/" + kubeadm.ConfigMapName + " to " + backup.Name,
		Do: func(ctx context.Context) error {
			if err := cluster.SaveBackup(ctx, session.Client, backup); err != nil {
				return err
			}
			*saved = backup.Name
			return nil
		},
	}
}
