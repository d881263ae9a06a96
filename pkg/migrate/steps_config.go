package migrate

import (
	"context"
	"fmt"
	"maps"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

func (j *job) configSteps() []operation.Step {
	if len(j.config.actions) == 0 {
		return nil
	}
	configMaps, backup := j.session.Client.CoreV1().ConfigMaps(metav1.NamespaceSystem), cluster.ConfigBackup(j.config.before)
	save := func(ctx context.Context) error {
		if err := cluster.SaveBackup(ctx, j.session.Client, backup); err != nil {
			return err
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
		{Description: "copy " + configMapTitle + " to " + backup.Name, Do: save},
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
