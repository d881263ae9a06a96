//go:build e2e && linux

package webhook

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	certutil "k8s.io/client-go/util/cert"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/test/e2e/webhook/rig"
)

// connections each send their next review as soon as the last is answered.
const connections = 4

// BenchmarkReviews drives the real program over TLS on loopback, with the client on the same cores.
// The baseline is a server that only reads the same request.
func BenchmarkReviews(b *testing.B) {
	cert, key, err := certutil.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	rig.Must(b, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(cert)
	client := &http.Client{
		Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, MaxIdleConnsPerHost: connections},
	}
	url := startWebhook(b, client, slices.Concat(cert, key))

	baseline := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		_, _ = io.WriteString(w, "read")
	}))
	defer baseline.Close()
	roots.AddCert(baseline.Certificate())

	healthy, err := os.ReadFile("testdata/kube-apiserver.json")
	rig.Must(b, err)
	broken := bytes.Replace(healthy, []byte(kubeadm.APIEndpointAnnotation), []byte("example.com/renamed"), 1)
	node := sampleNode(0)
	node.Annotations[kubeadm.CRISocketMarker] = kubeadm.CRISocketMarkerV1
	staleNode, err := json.Marshal(node)
	rig.Must(b, err)

	for _, load := range []struct {
		name, url string
		review    []byte
		answer    string
	}{
		{"baseline", baseline.URL, review(b, "Pod", broken, nil), "read"},
		{"repair-pod", url + "/mutate", review(b, "Pod", broken, nil), `"patch":`},
		{"deny-pod-update", url + "/validate", review(b, "Pod", broken, healthy), `"allowed":false`},
		{"clean-node-update", url + "/mutate", review(b, "Node", staleNode, staleNode), `"patch":`},
	} {
		b.Run(load.name, func(b *testing.B) { drive(b, client, load.url, load.review, load.answer) })
	}
}

func drive(b *testing.B, client *http.Client, url string, review []byte, answer string) {
	latencies := make([]time.Duration, b.N)
	var next atomic.Int64
	var senders sync.WaitGroup
	b.ResetTimer()
	for range connections {
		senders.Go(func() {
			for i := next.Add(1) - 1; i < int64(b.N); i = next.Add(1) - 1 {
				start := time.Now()
				if err := send(client, url, review, answer); err != nil {
					b.Error(err)
					return
				}
				latencies[i] = time.Since(start)
			}
		})
	}
	senders.Wait()
	b.StopTimer()
	slices.Sort(latencies)
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "reviews/s")
	b.ReportMetric(latencies[b.N*99/100].Seconds()*1000, "p99-ms")
	b.ReportMetric(float64(len(review)), "review-bytes")
}

func send(client *http.Client, url string, review []byte, answer string) error {
	response, err := client.Post(url, "application/json", bytes.NewReader(review))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && !bytes.Contains(body, []byte(answer)) {
		return fmt.Errorf("no %s in %s", answer, body)
	}
	return err
}

func review(b *testing.B, kind string, object, old []byte) []byte {
	request := &admissionv1.AdmissionRequest{
		UID: "1", Kind: metav1.GroupVersionKind{Version: "v1", Kind: kind}, Namespace: metav1.NamespaceSystem,
		Operation: admissionv1.Create,
		UserInfo:  authenticationv1.UserInfo{Username: "system:node:n1", Groups: []string{"system:nodes"}},
		Object:    runtime.RawExtension{Raw: object}, OldObject: runtime.RawExtension{Raw: old},
	}
	if old != nil {
		request.Operation = admissionv1.Update
	}
	body, err := json.Marshal(admissionv1.AdmissionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"}, Request: request,
	})
	rig.Must(b, err)
	return body
}

// startWebhook gives the program a stand-in API server, which no review waits for.
func startWebhook(b *testing.B, client *http.Client, certAndKey []byte) (url string) {
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if r.Method != http.MethodGet {
			_, _ = io.WriteString(w, `{"apiVersion": "v1", "kind": "Event"}`)
			return
		}
		_ = json.NewEncoder(w).Encode(corev1.ConfigMap{Data: map[string]string{
			kubeadm.ClusterConfigKey: "{apiVersion: kubeadm.k8s.io/v1beta4, kind: ClusterConfiguration, " +
				"kubernetesVersion: v1.34.3}",
		}})
	}))
	b.Cleanup(api.Close)

	dir := b.TempDir()
	program, pem, kubeconfig := filepath.Join(dir, "webhook"), filepath.Join(dir, "tls.pem"),
		filepath.Join(dir, "kubeconfig")
	rig.Must(b, os.WriteFile(pem, certAndKey, 0o600))
	rig.Must(b, os.WriteFile(kubeconfig, fmt.Appendf(nil,
		"{current-context: a, contexts: [{name: a, context: {cluster: a}}], clusters: [{name: a, cluster: "+
			"{server: %q}}]}", api.URL), 0o600))
	if output, err := exec.CommandContext(b.Context(), "go", "build", "-o", program,
		"github.com/cpjoin/cpjoin/webhook").CombinedOutput(); err != nil {
		b.Fatalf("%v\n%s", err, output)
	}

	free, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Must(b, err)
	rig.Must(b, free.Close())
	log, err := os.Create(filepath.Join(dir, "log"))
	rig.Must(b, err)
	server := exec.CommandContext(b.Context(), program, "serve", "--kubeconfig", kubeconfig, "--sweep=false",
		"--tls-cert-file", pem, "--tls-private-key-file", pem, "--address", free.Addr().String(),
		"--metrics-address=127.0.0.1:0")
	server.Stderr = log
	rig.Must(b, server.Start())
	b.Cleanup(func() { _, _ = server.Wait(), log.Close() })

	url = "https://" + free.Addr().String()
	rig.Eventually(b, "the webhook is ready", func(context.Context) error {
		return send(client, url+"/readyz", nil, "ok")
	})
	return url
}
