package kube

import (
	"context"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/cpjoin/cpjoin/pkg/retry"
)

// ConfigMapOrEmpty reads a ConfigMap that a cluster may do without.
func ConfigMapOrEmpty(
	ctx context.Context, client kubernetes.Interface, namespace, name string,
) (*corev1.ConfigMap, error) {
	configMap, err := Get(ctx, client.CoreV1().ConfigMaps(namespace), name)
	if apierrors.IsNotFound(err) {
		return &corev1.ConfigMap{}, nil
	}
	return configMap, err
}

// EditConfigMap lets edit change a ConfigMap's data, and writes it if it has changed.
// After a conflict or a lost reply, edit is called again on a newer copy.
func EditConfigMap(
	ctx context.Context, client kubernetes.Interface, namespace, name string, edit func(map[string]string) error,
) error {
	configMaps := client.CoreV1().ConfigMaps(namespace)
	return retry.Call(ctx, func(ctx context.Context) error {
		configMap, err := configMaps.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		data := map[string]string{}
		maps.Copy(data, configMap.Data)
		if err := edit(data); err != nil || maps.Equal(data, configMap.Data) {
			return err
		}
		configMap.Data = data
		_, err = configMaps.Update(ctx, configMap, metav1.UpdateOptions{})
		return err
	})
}

// Swap gives a key its planned value, unless someone else has changed it since the plan read it.
func Swap(data map[string]string, key, before, after string) error {
	if data[key] != before && data[key] != after {
		return ChangedMeanwhile("its key " + key)
	}
	data[key] = after
	return nil
}

// ChangedMeanwhile is the error for something that is no longer as the plan found it.
func ChangedMeanwhile(what string) error {
	return fmt.Errorf("%s has changed since the plan was made; run the command again", what)
}
