//go:build e2e && linux

package webhook

import (
	"context"
	"crypto/x509"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	certutil "k8s.io/client-go/util/cert"

	"github.com/cpjoin/cpjoin/test/e2e/webhook/rig"
)

func (s suite) trustedCAs(ctx context.Context) ([]*x509.Certificate, error) {
	config, err := s.Client().AdmissionregistrationV1().ValidatingWebhookConfigurations().Get(ctx, rig.Name,
		metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return certutil.ParseCertsPEM(config.Webhooks[0].ClientConfig.CABundle)
}

// rotatesUnderLoad runs until no CA that was trusted at its start still is. The API server connects
// afresh for each new caBundle, so calls after that prove new certificates.
func (s suite) rotatesUnderLoad(t *testing.T) {
	first, err := s.trustedCAs(t.Context())
	rig.Must(t, err)

	var calls atomic.Int64
	var callers sync.WaitGroup
	loading, stop := context.WithCancel(t.Context())
	defer callers.Wait()
	defer stop()
	for range 4 {
		callers.Go(func() {
			for ; loading.Err() == nil; time.Sleep(50 * time.Millisecond) {
				if err := s.tryImpostor(t.Context()); err != nil {
					t.Errorf("call %d, at %s: %v", calls.Load(), time.Now().Format(time.TimeOnly), err)
					return
				}
				calls.Add(1)
			}
		})
	}

	s.Run(t, "kubectl", "label", "namespace", rig.Namespace,
		"pod-security.kubernetes.io/enforce=privileged", "--overwrite")
	s.Install(t, shortCA, "mode=strict", "criSocket.verifyNodes=true")
	// These fill the wait for the CAs to expire.
	// The first cannot come later: a verifying pod is already waiting for its file.
	t.Run("meanwhile it verifies nodes by itself", s.verifiesNodes)
	t.Run("meanwhile strict mode denies an underivable mirror pod", s.strictMode)
	s.awaitUntrusted(t, first)
	replacedAt := calls.Load()
	rig.Eventually(t, "more calls have been made", func(context.Context) error {
		return expect(t.Failed() || calls.Load() > replacedAt+50, true)
	})
	t.Logf("%d calls", calls.Load())
}

func (s suite) replacesTheCA(t *testing.T) {
	before, err := s.trustedCAs(t.Context())
	rig.Must(t, err)
	s.Run(t, "kubectl", "patch", "secret", rig.Name, "--namespace", rig.Namespace, "--type=merge",
		`--patch={"data": null}`)
	s.awaitUntrusted(t, before)
	// The newest would have stayed for at least 20 s of its own accord.
	if expiry := before[len(before)-1].NotAfter; time.Now().After(expiry) {
		t.Errorf("the CA stayed until it expired at %s", expiry)
	}
	rig.Eventually(t, "the webhook answers", s.tryImpostor)
}

func (s suite) awaitUntrusted(t *testing.T, old []*x509.Certificate) {
	t.Helper()
	rig.Eventually(t, "every CA has been replaced", func(ctx context.Context) error {
		trusted, err := s.trustedCAs(ctx)
		if slices.ContainsFunc(old, func(ca *x509.Certificate) bool { return slices.ContainsFunc(trusted, ca.Equal) }) {
			return errors.New("an old one is still in the caBundle")
		}
		return err
	})
}
