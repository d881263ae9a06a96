//go:build linux && e2e && matrix

package lab

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
)

const (
	webhookProgram = "/webhook"
	webhookRefusal = "refused by the pod"
)

// TestMain makes the test binary its own container image.
func TestMain(m *testing.M) {
	if os.Args[0] == webhookProgram {
		fmt.Println(serveWebhook())
		os.Exit(1)
	}
	m.Run()
}

// serveWebhook reaches the kubernetes Service, prints a certificate, and then refuses every request.
func serveWebhook() error {
	err := eventually(context.Background(), time.Minute, "the kubernetes Service", func(context.Context) error {
		conn, err := net.DialTimeout("tcp", net.JoinHostPort(os.Getenv("KUBERNETES_SERVICE_HOST"), "443"), time.Second)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	if err != nil {
		return err
	}
	certificate, key, err := cert.GenerateSelfSignedCertKey("webhook.default.svc", nil, nil)
	if err != nil {
		return err
	}
	pair, err := tls.X509KeyPair(certificate, key)
	if err != nil {
		return err
	}
	fmt.Printf("%s", certificate)
	server := http.Server{
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{pair}}, Handler: http.HandlerFunc(refuse),
	}
	return server.ListenAndServeTLS("", "")
}

func refuse(w http.ResponseWriter, r *http.Request) {
	var review admissionv1.AdmissionReview
	if json.NewDecoder(r.Body).Decode(&review) != nil || review.Request == nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	review.Response = &admissionv1.AdmissionResponse{
		UID: review.Request.UID, Result: &metav1.Status{Message: webhookRefusal},
	}
	_ = json.NewEncoder(w).Encode(review)
}

// checkWebhook shows that a pod on n2 reaches a Service, and that the API server on n1 reaches the pod through one.
func checkWebhook(t *testing.T, c *Cluster) {
	ctx, core := t.Context(), c.Client().CoreV1()
	meta := metav1.ObjectMeta{Name: "webhook", Labels: map[string]string{"app": "webhook"}}
	_, err := core.Services("default").Create(ctx, &corev1.Service{
		ObjectMeta: meta,
		Spec:       corev1.ServiceSpec{Selector: meta.Labels, Ports: []corev1.ServicePort{{Port: 443}}},
	}, metav1.CreateOptions{})
	must(t, err)
	_, err = c.Client().AdmissionregistrationV1().ValidatingWebhookConfigurations().Create(ctx,
		&registrationv1.ValidatingWebhookConfiguration{
			ObjectMeta: meta,
			Webhooks: []registrationv1.ValidatingWebhook{{
				Name: "webhook.lab.test",
				ClientConfig: registrationv1.WebhookClientConfig{
					Service:  &registrationv1.ServiceReference{Namespace: "default", Name: meta.Name},
					CABundle: startWebhookPod(t, c, meta),
				},
				Rules: []registrationv1.RuleWithOperations{{
					Operations: []registrationv1.OperationType{registrationv1.Create},
					Rule: registrationv1.Rule{
						APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"configmaps"},
					},
				}},
				ObjectSelector:          &metav1.LabelSelector{MatchLabels: meta.Labels},
				SideEffects:             new(registrationv1.SideEffectClassNone),
				AdmissionReviewVersions: []string{"v1"},
			}},
		}, metav1.CreateOptions{})
	must(t, err)
	must(t, eventually(ctx, time.Minute, "the webhook's refusal", func(ctx context.Context) error {
		_, err := core.ConfigMaps("default").Create(ctx, &corev1.ConfigMap{ObjectMeta: meta}, metav1.CreateOptions{
			DryRun: []string{metav1.DryRunAll},
		})
		if answer := fmt.Sprint(err); !strings.Contains(answer, webhookRefusal) {
			return fmt.Errorf("the API server answered: %s", answer)
		}
		return nil
	}))
}

// startWebhookPod returns the certificate that the pod serves with.
func startWebhookPod(t *testing.T, c *Cluster, meta metav1.ObjectMeta) (certificate []byte) {
	self, err := os.Executable()
	must(t, err)
	image := Image{
		Tag:        "lab.test/webhook:1",
		Entrypoint: []string{webhookProgram},
		Programs:   map[string]string{webhookProgram: self},
	}
	archive := filepath.Join(t.TempDir(), "webhook.tar")
	must(t, image.WriteArchive(archive))
	must(t, c.Node(2).LoadImages(t.Context(), archive))
	pods := c.Client().CoreV1().Pods("default")
	_, err = pods.Create(t.Context(), &corev1.Pod{
		ObjectMeta: meta,
		Spec: corev1.PodSpec{
			Containers: []corev1.Container{{Name: "webhook", Image: image.Tag, ImagePullPolicy: corev1.PullNever}},
		},
	}, metav1.CreateOptions{})
	must(t, err)
	must(t, eventually(t.Context(), 2*time.Minute, "the webhook's certificate", func(ctx context.Context) (err error) {
		certificate, err = pods.GetLogs(meta.Name, &corev1.PodLogOptions{}).DoRaw(ctx)
		if err != nil || strings.Count(string(certificate), "END CERTIFICATE") < 2 { // the leaf and its CA
			return fmt.Errorf("its log is %q", certificate)
		}
		return nil
	}))
	return certificate
}
