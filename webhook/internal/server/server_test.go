package server

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	certutil "k8s.io/client-go/util/cert"
)

// writeCertificate puts a new certificate and key in one file, and returns a client that trusts only that.
func writeCertificate(t *testing.T, path string) *http.Client {
	t.Helper()
	cert, key, err := certutil.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	if err := errors.Join(err, os.WriteFile(path+".new", bytes.Join([][]byte{cert, key}, nil), 0o600),
		os.Rename(path+".new", path)); err != nil {
		t.Fatal(err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(cert)
	return &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
}

func listen(t *testing.T) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	return listener
}

func get(client *http.Client, url string) int {
	response, err := client.Get(url)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, response.Body)
	return response.StatusCode
}

func TestReloadsItsCertificateAndShutsDownGracefully(t *testing.T) {
	path := filepath.Join(t.TempDir(), "tls.pem")
	client := writeCertificate(t, path)
	certificate, err := dynamiccertificates.NewDynamicServingContentFromFiles("test", path, path)
	if err != nil {
		t.Fatal(err)
	}
	listener, metrics := listen(t), listen(t)
	url := "https://" + listener.Addr().String()

	ctx, shutDown := context.WithCancel(t.Context())
	done, entered, release := make(chan error, 1), make(chan struct{}), make(chan struct{})
	slowReview := http.HandlerFunc(func(http.ResponseWriter, *http.Request) { close(entered); <-release })
	go func() { done <- serve(ctx, Options{Certificate: certificate}, slowReview, listener, metrics) }()

	if status := get(client, url+"/readyz"); status != http.StatusOK {
		t.Fatalf("readyz: %d", status)
	}
	if status := get(&http.Client{Transport: &http.Transport{}},
		"http://"+metrics.Addr().String()+"/metrics"); status != http.StatusOK {
		t.Fatalf("metrics: %d", status)
	}
	client = writeCertificate(t, path)
	if err := wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, 90*time.Second, true,
		func(context.Context) (bool, error) {
			status := get(client, url+"/livez")
			return status == http.StatusOK, nil
		}); err != nil {
		t.Fatal("the new certificate was never served")
	}

	answered := make(chan int)
	go func() { status := get(client, url+"/mutate"); answered <- status }()
	<-entered
	shutDown()
	select {
	case err := <-done:
		t.Fatalf("returned with a review under way: %v", err)
	case <-time.After(200 * time.Millisecond):
	}
	close(release)
	if status, err := <-answered, <-done; status != http.StatusOK || err != nil {
		t.Errorf("the review got %d, and the server %v", status, err)
	}
}
