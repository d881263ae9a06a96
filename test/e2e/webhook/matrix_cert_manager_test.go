//go:build e2e && matrix && linux

package webhook

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	certutil "k8s.io/client-go/util/cert"

	"github.com/cpjoin/cpjoin/test/e2e/webhook/rig"
	"github.com/cpjoin/cpjoin/test/lab"
)

const (
	withCertManager = "certificates.certManager.enabled=true"
	caSecret        = rig.Name + "-ca"
	servingSecret   = rig.Name + "-tls"
)

// TestMatrixHelm3AndCertManager's steps share one node, and each builds on the one before.
func TestMatrixHelm3AndCertManager(t *testing.T) {
	if _, err := exec.LookPath("micromamba"); err != nil {
		t.Skipf("SKIPPED, since Helm 3 comes from conda-forge: %v", err)
	}
	if err := lab.Available(); err != nil {
		t.Skipf("SKIPPED, no lab: %v", err)
	}
	helm, err := lab.Helm(t.Context(), "3.19.0")
	rig.Must(t, err)
	t.Setenv("PATH", filepath.Dir(helm)+":"+os.Getenv("PATH"))
	certManager, err := lab.BuildCertManager(t.Context(), t.Output())
	rig.Must(t, err)

	s := suite{rig.Up(t)}
	if version := s.Run(t, "helm", "version", "--short"); !strings.Contains(version, "v3.") {
		t.Fatalf("the workstation runs Helm %s", version)
	}
	s.startCertManager(t, certManager)
	_ = t.Run("install", s.installsWithCertManager) &&
		t.Run("a reissued certificate is served", s.servesAReissuedCertificate) &&
		t.Run("upgrade", s.upgradeKeepsTheInjectedCA) &&
		t.Run("uninstall", s.uninstallLeavesCertManagersSecrets)
}

// startCertManager runs its controllers on the workstation until the test ends.
func (s suite) startCertManager(t *testing.T, certManager lab.CertManager) {
	s.Run(t, "kubectl", "create", "--filename", certManager.CRDs)
	// The CA injector gives up if discovery lacks its kinds.
	rig.Eventually(t, "cert-manager's kinds are served", func(ctx context.Context) error {
		const kinds = "issuers,clusterissuers,certificates.cert-manager.io,certificaterequests"
		if output, err := s.Command(ctx, "kubectl", "get", kinds).CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, output)
		}
		return nil
	})
	var log bytes.Buffer
	controllers := s.Command(t.Context(), certManager.Program)
	controllers.Stdout, controllers.Stderr = &log, &log
	rig.Must(t, controllers.Start())
	t.Cleanup(func() {
		if end := controllers.Wait(); t.Failed() {
			t.Logf("cert-manager (%v):\n%s", end, &log)
		}
	})
}

func (s suite) installsWithCertManager(t *testing.T) {
	s.Install(t, withCertManager)
	rig.Eventually(t, "both configurations trust cert-manager's CA", s.checkInjected)
	rig.Eventually(t, "the webhook answers", s.tryImpostor)
	s.helmTest(t)
}

// checkInjected looks at every caBundle, since a webhook that cannot be called fails open and goes unseen.
func (s suite) checkInjected(ctx context.Context) error {
	ca, err := s.Client().CoreV1().Secrets(rig.Namespace).Get(ctx, caSecret, metav1.GetOptions{})
	if err != nil {
		return err
	}
	admission := s.Client().AdmissionregistrationV1()
	mutating, err := admission.MutatingWebhookConfigurations().Get(ctx, rig.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	validating, err := admission.ValidatingWebhookConfigurations().Get(ctx, rig.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	bundles := map[string][]byte{}
	for _, webhook := range mutating.Webhooks {
		bundles["mutating "+webhook.Name] = webhook.ClientConfig.CABundle
	}
	for _, webhook := range validating.Webhooks {
		bundles["validating "+webhook.Name] = webhook.ClientConfig.CABundle
	}
	for name, bundle := range bundles {
		if len(bundle) == 0 || !bytes.Equal(bundle, ca.Data[corev1.TLSCertKey]) {
			return fmt.Errorf("%s trusts %q", name, bundle)
		}
	}
	return nil
}

func (s suite) servesAReissuedCertificate(t *testing.T) {
	old, err := s.issued(t.Context())
	rig.Must(t, err)
	before, err := s.Replicas(t.Context())
	rig.Must(t, err)
	rig.Must(t, expect(len(before), 2))

	// cert-manager reissues a certificate that no longer matches its Certificate.
	s.Run(t, "kubectl", "patch", "certificates.cert-manager.io", rig.Name, "--namespace", rig.Namespace,
		"--type=merge", `--patch={"spec": {"commonName": "reissued"}}`)
	var reissued *x509.Certificate
	rig.Eventually(t, "it has been reissued", func(ctx context.Context) (err error) {
		if reissued, err = s.issued(ctx); err == nil && reissued.Equal(old) {
			return errors.New("the Secret has the old one")
		}
		return err
	})
	for _, pod := range before {
		rig.Eventually(t, pod.Name+" serves it", func(ctx context.Context) error {
			err := s.checkServes(ctx, pod, reissued)
			if err != nil {
				// A change to the pod has the kubelet refresh its volumes now, rather than within 90 s.
				s.Run(t, "kubectl", "annotate", "pod", pod.Name, "--namespace", rig.Namespace, "--overwrite",
					fmt.Sprint("refreshed=", time.Now().UnixNano()))
			}
			return err
		})
	}
	after, err := s.Replicas(t.Context())
	rig.Must(t, err)
	if !slices.EqualFunc(before, after, func(a, b corev1.Pod) bool {
		return rig.ContainerID(&a) == rig.ContainerID(&b)
	}) {
		t.Error("a replica was restarted, so it need not have reloaded anything")
	}
	rig.Must(t, s.tryImpostor(t.Context()))
}

// issued returns the serving certificate in cert-manager's Secret.
func (s suite) issued(ctx context.Context) (*x509.Certificate, error) {
	secret, err := s.Client().CoreV1().Secrets(rig.Namespace).Get(ctx, servingSecret, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	chain, err := certutil.ParseCertsPEM(secret.Data[corev1.TLSCertKey])
	if err != nil {
		return nil, err
	}
	return chain[0], nil
}

// checkServes makes a new connection, and verifies it as the API server would.
func (s suite) checkServes(ctx context.Context, pod corev1.Pod, want *x509.Certificate) error {
	trusted, err := s.trustedCAs(ctx)
	if err != nil {
		return err
	}
	roots := x509.NewCertPool()
	for _, ca := range trusted {
		roots.AddCert(ca)
	}
	conn, err := s.Dial(ctx, "tcp", net.JoinHostPort(pod.Status.PodIP, "8443"))
	if err != nil {
		return err
	}
	defer conn.Close()
	client := tls.Client(conn, &tls.Config{RootCAs: roots, ServerName: rig.Name + "." + rig.Namespace + ".svc"})
	if err := client.HandshakeContext(ctx); err != nil {
		return err
	}
	return expect(client.ConnectionState().PeerCertificates[0].SerialNumber.String(), want.SerialNumber.String())
}

// upgradeKeepsTheInjectedCA changes the webhook configurations, which Helm 3 patches where Helm 4 applies.
func (s suite) upgradeKeepsTheInjectedCA(t *testing.T) {
	generation := func() int64 {
		config, err := s.Client().AdmissionregistrationV1().ValidatingWebhookConfigurations().Get(t.Context(),
			rig.Name, metav1.GetOptions{})
		rig.Must(t, err)
		return config.Generation
	}
	before := generation()
	s.Install(t, withCertManager, "mode=strict", "timeoutSeconds=3")
	// A caBundle that was dropped and injected again would make two changes.
	if changes := generation() - before; changes != 1 {
		t.Errorf("the validating configuration changed %d times, want once", changes)
	}
	rig.Must(t, s.checkInjected(t.Context()))
	rig.Eventually(t, "the new replicas answer", s.tryImpostor)
}

func (s suite) uninstallLeavesCertManagersSecrets(t *testing.T) {
	s.Run(t, "helm", "uninstall", "cpjoin", "--namespace", rig.Namespace)
	const kinds = "mutatingwebhookconfigurations,validatingwebhookconfigurations,clusterroles,clusterrolebindings," +
		"roles,rolebindings,serviceaccounts,secrets,services,issuers,certificates.cert-manager.io"
	left := slices.DeleteFunc(strings.Fields(s.Run(t, "kubectl", "get", kinds, "--all-namespaces", "--output=name")),
		func(object string) bool { return !strings.Contains(object, "cpjoin") })
	if want := []string{"secret/" + caSecret, "secret/" + servingSecret}; !slices.Equal(left, want) {
		t.Errorf("left behind: %q, want %q", left, want)
	}
}
