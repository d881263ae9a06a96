package endpoint

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/configfile"
	"github.com/cpjoin/cpjoin/pkg/kube"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/renewal"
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

// readConfigMaps plans the changes to cluster-info and kube-proxy, either of which a cluster may do without.
func (j *job) readConfigMaps(ctx context.Context) error {
	info, err := kube.ConfigMapOrEmpty(ctx, j.Session.Client, metav1.NamespacePublic, clusterInfoName)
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
	j.Report(check.EndpointConfig.Block("",
		fmt.Sprintf("key %s of ConfigMap %s cannot be changed: %v", edit.key, edit.name(), err),
		"repair it with `kubectl edit`"))
}

// designConfig plans the edit of kubeadm-config. It comes after the survey, which finds the names in the certificates.
func (j *job) designConfig(ctx context.Context) error {
	configMap, err := kube.ConfigMapOrEmpty(ctx, j.Session.Client, metav1.NamespaceSystem, kubeadm.ConfigMapName)
	if err != nil {
		return err
	}
	edit := configMapEdit{observed: configMap, key: kubeadm.ClusterConfigKey}
	if edit.before() != j.State.Config.Text {
		return kube.ChangedMeanwhile(kubeadm.ConfigMapName)
	}
	j.config, err = withEndpoint(j.State.Config, j.route.to)
	if err == nil {
		j.config, err = renewal.APIServerCertificate.WithNames(j.config, j.namesToRecord())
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
		names = append(names, check.UnrecordedNames(n.Machine, n.certificate, j.config)...)
		// A virtual address counts as the machine's own while the machine holds it.
		for _, old := range j.route.previous {
			if old.host != j.route.to.host && !j.route.isServerHost(old.host) &&
				slices.Contains(renewal.NamesIn(n.certificate), old.host) {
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

// configSteps returns the steps that back up and edit the ConfigMaps.
// Each edit is a commit point: from the first on, a joining node may have taken the new address.
func (j *job) configSteps() []operation.Step {
	var steps []operation.Step
	for _, edit := range j.edits {
		if edit.observed.Name == kubeadm.ConfigMapName {
			steps = append(steps, operation.ConfigBackupStep(j.Session, edit.observed.Data, &j.result.Backup))
		}
		steps = append(steps, operation.Step{
			Description: "write the endpoint to ConfigMap " + edit.name(),
			Commit:      true,
			Do: func(ctx context.Context) error {
				return kube.EditConfigMap(ctx, j.Session.Client, edit.observed.Namespace,
					edit.observed.Name, edit.apply)
			},
		})
	}
	return steps
}

func (e configMapEdit) apply(data map[string]string) error {
	// The controller manager signs cluster-info again.
	// Until then, a joining kubeadm waits for a missing signature, but fails on a stale one.
	if data[e.key] != e.after {
		maps.DeleteFunc(data, func(key, _ string) bool { return strings.HasPrefix(key, signaturePrefix) })
	}
	return kube.Swap(data, e.key, e.before(), e.after)
}
