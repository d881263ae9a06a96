package join

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	certutil "k8s.io/client-go/util/cert"
	bootstrapapi "k8s.io/cluster-bootstrap/token/api"
	bootstraputil "k8s.io/cluster-bootstrap/token/util"

	"github.com/cpjoin/cpjoin/pkg/kube"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/kubeconfig"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

const (
	// tokenLabel marks our tokens, so that a later run finds those of one that was killed.
	// Its value is the format's version.
	tokenLabel = "cpjoin.github.io/join-token"
	// kubeadm's RBAC lets this group ask for a kubelet's certificate.
	joiningGroup = "system:bootstrappers:kubeadm:default-node-token"
)

func (a *newMachines) createToken(ctx context.Context, name string) error {
	pins, err := a.authorityPins(ctx)
	if err != nil {
		return err
	}
	token, err := bootstraputil.GenerateBootstrapToken()
	if err != nil {
		return err
	}
	line, err := kubeadm.WorkerJoin{
		APIVersion: a.state.Config.APIVersion, Endpoint: a.state.EndpointAddress(), Token: token, Pins: pins,
		Name: name, Address: a.options.AdvertiseAddress, CRISocket: a.CRISocket,
	}.Line()
	if err != nil {
		return err
	}
	id, secret, _ := strings.Cut(token, ".")
	err = retry.Call(ctx, func(ctx context.Context) error {
		// An interrupt must not leave the request in flight: the token could appear after the undo.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
		defer cancel()
		_, err := a.session.Client.CoreV1().Secrets(metav1.NamespaceSystem).Create(ctx, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{
				Name: bootstraputil.BootstrapTokenSecretName(id), Labels: map[string]string{tokenLabel: "1"},
			},
			Type: corev1.SecretTypeBootstrapToken,
			StringData: map[string]string{
				bootstrapapi.BootstrapTokenIDKey:               id,
				bootstrapapi.BootstrapTokenSecretKey:           secret,
				bootstrapapi.BootstrapTokenDescriptionKey:      "kubectl cpjoin node " + name + " --new",
				bootstrapapi.BootstrapTokenExpirationKey:       time.Now().Add(a.Lifetime).UTC().Format(time.RFC3339),
				bootstrapapi.BootstrapTokenUsageAuthentication: "true",
				bootstrapapi.BootstrapTokenUsageSigningKey:     "true",
				bootstrapapi.BootstrapTokenExtraGroupsKey:      joiningGroup,
			},
		}, metav1.CreateOptions{})
		if apierrors.IsAlreadyExists(err) {
			return nil
		}
		return err
	})
	if err == nil {
		a.Show(name, line)
	}
	return err
}

// authorityPins are of the CAs that cluster-info gives a joining node, as kubeadm hashes them.
func (a *newMachines) authorityPins(ctx context.Context) ([]string, error) {
	info, err := kube.Get(ctx, a.session.Client.CoreV1().ConfigMaps(metav1.NamespacePublic),
		bootstrapapi.ConfigMapClusterInfo)
	if err != nil {
		return nil, fmt.Errorf("reading kube-public/cluster-info, which `kubeadm init phase bootstrap-token` makes: %w",
			err)
	}
	var pins []string
	for _, published := range kubeconfig.Clusters([]byte(info.Data[bootstrapapi.KubeConfigKey])) {
		authorities, _ := certutil.ParseCertsPEM(published.CertificateAuthorityData)
		for _, authority := range authorities {
			pins = append(pins, fmt.Sprintf("sha256:%x", sha256.Sum256(authority.RawSubjectPublicKeyInfo)))
		}
	}
	if len(pins) == 0 {
		return nil, fmt.Errorf(
			"kube-public/cluster-info holds no CA certificate; make it again with `kubeadm init phase bootstrap-token`")
	}
	return slices.Compact(pins), nil
}

// tokens lists ours by name. Under the lock, no other run is waiting with one.
func (a *newMachines) tokens(ctx context.Context) ([]string, error) {
	list, err := retry.Value(ctx, func(ctx context.Context) (*corev1.SecretList, error) {
		return a.session.Client.CoreV1().Secrets(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{
			LabelSelector: tokenLabel,
		})
	})
	if err != nil {
		return nil, fmt.Errorf("looking for bootstrap tokens: %w", err)
	}
	var names []string
	for _, secret := range list.Items {
		names = append(names, secret.Name)
	}
	return names, nil
}

func (a *newMachines) deleteTokens(ctx context.Context) error {
	names, err := a.tokens(ctx)
	for _, name := range names {
		if err := kube.Delete(ctx, a.session.Client.CoreV1().Secrets(metav1.NamespaceSystem), name,
			metav1.DeleteOptions{}); err != nil {
			return fmt.Errorf("deleting Secret kube-system/%s: %w", name, err)
		}
	}
	return err
}
