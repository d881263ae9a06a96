package certs

import (
	"cmp"
	"context"
	"crypto/x509"
	"fmt"
	"net/http"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"

	"github.com/cpjoin/cpjoin/pkg/retry"
)

// Workstation is how the user reaches the cluster, and as whom.
type Workstation struct {
	config  *rest.Config
	context string
	// certificate is the user's client certificate, or nil.
	certificate *x509.Certificate
}

// NewWorkstation reads the user's client certificate, if any. The context's name may be empty.
func NewWorkstation(config *rest.Config, context string) (Workstation, error) {
	w := Workstation{config: rest.CopyConfig(config), context: cmp.Or(context, "kubernetes")}
	if err := rest.LoadTLSFiles(w.config); err != nil || len(w.config.CertData) == 0 {
		return w, err
	}
	chain, err := cert.ParseCertsPEM(w.config.CertData)
	if err != nil {
		return w, fmt.Errorf("its client certificate: %w", err)
	}
	w.certificate = chain[0]
	return w, nil
}

// cluster is the kubeconfig entry that reaches the cluster by the same way.
func (w Workstation) cluster() clientcmdapi.Cluster {
	entry := clientcmdapi.Cluster{
		Server: w.config.Host, TLSServerName: w.config.ServerName, CertificateAuthorityData: w.config.CAData,
		InsecureSkipTLSVerify: w.config.Insecure,
	}
	// Only a kubeconfig's proxy-url sets this, so it ignores the request.
	if w.config.Proxy != nil {
		if proxy, _ := w.config.Proxy(&http.Request{}); proxy != nil {
			entry.ProxyURL = proxy.String()
		}
	}
	return entry
}

// tryOut sees that the cluster takes new credentials for the same user.
func (w Workstation) tryOut(ctx context.Context, user *clientcmdapi.AuthInfo) error {
	config := rest.AnonymousClientConfig(w.config)
	config.CertData, config.KeyData = user.ClientCertificateData, user.ClientKeyData
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	review, err := retry.Value(ctx, func(ctx context.Context) (*authenticationv1.SelfSubjectReview, error) {
		return client.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{},
			metav1.CreateOptions{})
	})
	if err == nil && review.Status.UserInfo.Username != w.certificate.Subject.CommonName {
		return fmt.Errorf("the cluster takes it for %s", review.Status.UserInfo.Username)
	}
	return err
}

// sameIdentity compares what Kubernetes reads as the user and the groups.
func sameIdentity(a, b *x509.Certificate) bool {
	groups := func(c *x509.Certificate) []string {
		return slices.Compact(slices.Sorted(slices.Values(c.Subject.Organization)))
	}
	return a.Subject.CommonName == b.Subject.CommonName && slices.Equal(groups(a), groups(b)) && hasUID(a) == hasUID(b)
}

// hasUID reports the attribute from which Kubernetes reads a user's UID, and which kubeadm cannot write.
func hasUID(c *x509.Certificate) bool {
	for _, attribute := range c.Subject.Names {
		if attribute.Type.String() == "1.3.6.1.4.1.57683.2" {
			return true
		}
	}
	return false
}
