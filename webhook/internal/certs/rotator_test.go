package certs

import (
	"crypto/x509"
	"errors"
	"testing"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
)

const lifetime = 120 * time.Hour

func newAPI(secretData map[string][]byte) *fake.Clientset {
	return fake.NewSimpleClientset(
		&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "hook"}, Data: secretData},
		&registrationv1.ValidatingWebhookConfiguration{
			ObjectMeta: metav1.ObjectMeta{Name: "hook"}, Webhooks: []registrationv1.ValidatingWebhook{{Name: "a"}},
		},
	)
}

func publishedBundle(t *testing.T, api *fake.Clientset) []byte {
	t.Helper()
	config, err := api.AdmissionregistrationV1().ValidatingWebhookConfigurations().Get(t.Context(), "hook",
		metav1.GetOptions{})
	if err != nil {
		t.Fatal(err)
	}
	return config.Webhooks[0].ClientConfig.CABundle
}

func verify(rotator *Rotator, bundle []byte, now time.Time) error {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(bundle)
	served, err := parseKeyPair(rotator.CurrentCertKeyContent())
	if err == nil {
		_, err = served.Leaf.Verify(x509.VerifyOptions{DNSName: "hook.ns.svc", Roots: roots, CurrentTime: now})
	}
	return err
}

func TestEveryCertificateIsTrustedEvenByALaggingAPIServer(t *testing.T) {
	const step = 5 * time.Minute
	api, start := newAPI(nil), time.Now()
	replicas := []*Rotator{NewRotator(api, "ns", "hook", lifetime), nil}
	signers := map[string]bool{}
	var lagging []byte
	for tick := 0; time.Duration(tick)*step < 3*lifetime; tick++ {
		now := start.Add(time.Duration(tick) * step)
		// The second replica restarts again and again, and with another setting, as in a rollout.
		if tick%7 == 0 {
			replicas[1] = NewRotator(api, "ns", "hook", lifetime/2)
		}
		for _, replica := range replicas {
			if err := replica.sync(t.Context(), now); err != nil {
				t.Fatal(err)
			}
		}
		bundle := publishedBundle(t, api)
		if lagging == nil {
			lagging = bundle
		}
		for i, replica := range replicas {
			if err := errors.Join(verify(replica, lagging, now), verify(replica, bundle, now.Add(step))); err != nil {
				t.Fatalf("replica %d after %s: %v", i, now.Sub(start), err)
			}
			if len(replica.published) > 2 {
				t.Fatalf("%d CAs after %s", len(replica.published), now.Sub(start))
			}
			signers[replica.signer.Leaf.Subject.CommonName] = true
		}
		lagging = bundle
	}
	if len(signers) < 4 {
		t.Errorf("only %d CAs signed", len(signers))
	}
}

func TestACAThatCannotBePublishedDoesNotSign(t *testing.T) {
	api, start := newAPI(nil), time.Now()
	rotator := NewRotator(api, "ns", "hook", lifetime)
	if err := rotator.sync(t.Context(), start); err != nil {
		t.Fatal(err)
	}
	api.PrependReactor("patch", "*", func(clienttesting.Action) (bool, runtime.Object, error) {
		return true, nil, errors.New("forbidden")
	})
	for _, age := range []time.Duration{lifetime * 7 / 10, lifetime * 9 / 10} {
		if err := rotator.sync(t.Context(), start.Add(age)); err == nil {
			t.Error("the failure was not reported")
		}
		if err := verify(rotator, publishedBundle(t, api), start.Add(age)); err != nil {
			t.Errorf("after %s: %v", age, err)
		}
	}
}

func TestRecoversFromADamagedSecretAndFromALongOutage(t *testing.T) {
	api, now := newAPI(map[string][]byte{secretKey: []byte(`[{"certificate": "junk"}]`)}), time.Now()
	rotator := NewRotator(api, "ns", "hook", lifetime)
	if rotator.Check(nil) == nil {
		t.Error("ready with no certificate")
	}
	for _, now := range []time.Time{now, now.Add(10 * lifetime)} {
		if err := errors.Join(rotator.sync(t.Context(), now), verify(rotator, publishedBundle(t, api), now),
			rotator.Check(nil)); err != nil {
			t.Error(err)
		}
	}
}
