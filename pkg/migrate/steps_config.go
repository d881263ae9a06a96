package migrate

import (
	"context"
	"maps"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/kube"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
)

func (j *job) configSteps() []operation.Step {
	if len(j.config.actions) == 0 {
		return nil
	}
	rewrite := func(ctx context.Context) error {
		err := kube.EditConfigMap(ctx, j.Session.Client, metav1.NamespaceSystem, kubeadm.ConfigMapName,
			func(data map[string]string) error {
				if !maps.Equal(data, j.config.before) && !maps.Equal(data, j.config.after) {
					return kube.ChangedMeanwhile(configMapTitle)
				}
				clear(data)
				maps.Copy(data, j.config.after)
				return nil
			})
		if err == nil {
			j.result.Config.Status = Migrated
		}
		return err
	}
	return []operation.Step{
		operation.ConfigBackupStep(j.Session, j.config.before, &j.result.Config.Backup),
		// Nodes will depend on the gate, so a later failure does not take it back.
		{
			Description: "rewrite " + kubeadm.ConfigMapName + ": " + strings.Join(j.config.actions, ", "),
			Do:          rewrite,
			Commit:      true,
		},
	}
}
