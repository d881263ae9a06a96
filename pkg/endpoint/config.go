package endpoint

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/configfile"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

const (
	clusterInfoName, clusterInfoKey = "cluster-info", "kubeconfig"
	signaturePrefix                 = "jws-kubeconfig-"
)

// configMapEdit is a new value for one key.
type configMapEdit struct {
	observed   *corev1.ConfigMap
	key, after string
}

func (e configMapEdit) name() string { return e.observed.Namespace + "/" + e.observed.Name }

func (e configMapEdit) before() string { return e.observed.Data[e.key] }

// configMap returns an empty one if it does not exist.
func (j *job) configMap(ctx context.Context, namespace, name string) (*corev1.ConfigMap, error) {
	configMap, err := retry.Value(ctx, func(ctx context.Context) (*corev1.ConfigMap, error) {
		return j.session.Client.CoreV1().ConfigMaps(namespace).Get(ctx, name, metav1.GetOptions{})
	})
	if apierrors.IsNotFound(err) {
		return &corev1.ConfigMap{}, nil
	}
	return configMap, err
}

// readConfigMaps plans the changes to cluster-info and kube-proxy, either of which a cluster may do without.
func (j *job) readConfigMaps(ctx context.Context) error {
	info, err := j.configMap(ctx, metav1.NamespacePublic, clusterInfoName)
	if err != nil {
		return err
	}
	j.clusterInfoUID = info.UID
	if info.Data[clusterInfoKey] != "" {
		j.repointConfigMap(info, clusterInfoKey)
	}
	return j.designProxy(ctx)
}

func (j *job) repointConfigMap(configMap *corev1.ConfigMap, key string) {
	edit := configMapEdit{observed: configMap, key: key}
	var err error
	edit.after, err = repoint(edit.before(), j.route.to)
	if err != nil {
		j.cannotEdit(edit, err)
	} else if edit.after != edit.before() {
		j.edits = append(j.edits, edit)
	}
}

func (j *job) cannotEdit(edit configMapEdit, err error) {
	j.report(check.EndpointConfig.Block("", fmt.Sprintf("key %s of ConfigMap %s cannot be changed: %v", edit.key, edit.name(), err), "repair it with `kubectl edit`"))
}

// designConfig comes after the survey, which finds the names in the certificates.
func (j *job) designConfig(ctx context.Context) error {
	configMap, err := j.configMap(ctx, metav1.NamespaceSystem, kubeadm.ConfigMapName)
	if err != nil {
		return err
	}
	edit := configMapEdit{observed: configMap, key: kubeadm.ClusterConfigKey}
	if edit.before() != j.state.Config.Text {
		return errChangedMeanwhile(kubeadm.ConfigMapName)
	}
	j.config, err = withEndpoint(j.state.Config, j.route.to)
	if err == nil {
		j.config, err = withNames(j.config, j.namesToRecord())
	}
	edit.after = j.config.Text
	if err != nil {
		j.cannotEdit(edit, err)
	} else if edit.after != edit.before() {
		j.edits = slices.Insert(j.edits, 0, edit)
	}
	return nil
}

// namesToRecord lists what clients may use today, and kubeadm would leave out of the next node's certificate.
func (j *job) namesToRecord() []string {
	var names []string
	for _, n := range j.controlPlane {
		if n.certificate == nil {
			continue
		}
		names = append(names, check.UnrecordedNames(n.machine, n.certificate, j.config)...)
		// A virtual address counts as the machine's own while the machine holds it.
		for _, old := range j.route.previous {
			if old.host != j.route.to.host && !j.route.isServerHost(old.host) && slices.Contains(namesIn(n.certificate), old.host) {
				names = append(names, old.host)
			}
		}
	}
	return names
}

func withEndpoint(config kubeadm.ClusterConfiguration, to Address) (kubeadm.ClusterConfiguration, error) {
	if newAddress(config.Endpoint()) == to {
		return config, nil
	}
	text, err := configfile.SetString(config.Text, to.String(), "controlPlaneEndpoint")
	if err != nil {
		return config, err
	}
	return kubeadm.ParseClusterConfiguration(text)
}

// withNames adds to certSANs those of the names that it lacks.
func withNames(config kubeadm.ClusterConfiguration, names []string) (kubeadm.ClusterConfiguration, error) {
	missing := map[string]bool{}
	for _, name := range names {
		missing[canonicalHost(name)] = true
	}
	for _, name := range config.APIServer.CertSANs {
		delete(missing, canonicalHost(name))
	}
	text, err := configfile.AppendStrings(config.Text, slices.Sorted(maps.Keys(missing)), "apiServer", "certSANs")
	if err != nil {
		return config, err
	}
	return kubeadm.ParseClusterConfiguration(text)
}

// configSteps are commit points: from the first on, a joining node may have taken the new address.
func (j *job) configSteps() []operation.Step {
	var steps []operation.Step
	for _, edit := range j.edits {
		if edit.observed.Name == kubeadm.ConfigMapName {
			backup := cluster.ConfigBackup(edit.observed.Data)
			steps = append(steps, operation.Step{Description: "copy ConfigMap " + edit.name() + " to " + backup.Name, Do: func(ctx context.Context) error {
				if err := cluster.SaveBackup(ctx, j.session.Client, backup); err != nil {
					return err
				}
				j.result.Backup = backup.Name
				return nil
			}})
		}
		steps = append(steps, operation.Step{Description: "write the endpoint to ConfigMap " + edit.name(), Commit: true, Do: func(ctx context.Context) error {
			return retry.Call(ctx, func(ctx context.Context) error { return j.apply(ctx, edit) })
		}})
	}
	return steps
}

func (j *job) apply(ctx context.Context, edit configMapEdit) error {
	configMaps := j.session.Client.CoreV1().ConfigMaps(edit.observed.Namespace)
	current, err := configMaps.Get(ctx, edit.observed.Name, metav1.GetOptions{})
	if err != nil || current.Data[edit.key] == edit.after {
		return err
	}
	if current.Data[edit.key] != edit.before() {
		return errChangedMeanwhile("ConfigMap " + edit.name())
	}
	current.Data[edit.key] = edit.after
	// The controller manager signs cluster-info again. Until then, a joining kubeadm waits for a missing signature, but fails on a stale one.
	maps.DeleteFunc(current.Data, func(key, _ string) bool { return strings.HasPrefix(key, signaturePrefix) })
	_, err = configMaps.Update(ctx, current, metav1.UpdateOptions{})
	return err
}
