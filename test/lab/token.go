//go:build linux

package lab

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/cert"
)

const bootstrapTokenType = string(corev1.SecretTypeBootstrapToken)

// bootstrapToken is made through the API, so that joining a worker depends on no one control-plane node.
type bootstrapToken struct{ id, secret string }

func newBootstrapToken() bootstrapToken {
	text := strings.ToLower(rand.Text())
	return bootstrapToken{id: text[:6], secret: text[6:22]}
}

func (t bootstrapToken) String() string     { return t.id + "." + t.secret }
func (t bootstrapToken) secretName() string { return "bootstrap-token-" + t.id }

func (c *Cluster) secrets() corev1client.SecretInterface {
	return c.client.CoreV1().Secrets(metav1.NamespaceSystem)
}

// publish returns once cluster-info is signed with the token. A kubeadm that finds it unsigned sleeps for 5 s.
func (c *Cluster) publish(ctx context.Context, token bootstrapToken) error {
	_, err := c.secrets().Create(ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: token.secretName()},
		Type:       corev1.SecretTypeBootstrapToken,
		StringData: map[string]string{
			"token-id":                       token.id,
			"token-secret":                   token.secret,
			"expiration":                     time.Now().Add(24 * time.Hour).UTC().Format(time.RFC3339),
			"usage-bootstrap-authentication": "true",
			"usage-bootstrap-signing":        "true",
			"auth-extra-groups":              "system:bootstrappers:kubeadm:default-node-token",
		},
	}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	return eventually(ctx, readyTimeout, "the controller manager", func(ctx context.Context) error {
		info, err := c.client.CoreV1().ConfigMaps(metav1.NamespacePublic).Get(ctx, "cluster-info", metav1.GetOptions{})
		if err == nil && info.Data["jws-kubeconfig-"+token.id] == "" {
			return errors.New("cluster-info is not signed with the new token")
		}
		return err
	})
}

func (c *Cluster) deleteSecrets(ctx context.Context, names []string) error {
	for _, name := range names {
		if err := c.secrets().Delete(ctx, name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}

// caPin returns the value of kubeadm's --discovery-token-ca-cert-hash.
func (c *Cluster) caPin() (string, error) {
	authorities, err := cert.ParseCertsPEM(c.config.CAData)
	if err != nil {
		return "", fmt.Errorf("the CA in %s: %w", c.Kubeconfig(), err)
	}
	return fmt.Sprintf("sha256:%x", sha256.Sum256(authorities[0].RawSubjectPublicKeyInfo)), nil
}
