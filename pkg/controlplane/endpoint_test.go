package controlplane

import (
	"bytes"
	"context"
	"crypto/tls"
	"net"
	"net/http/httptest"
	"testing"
)

func TestAServerIsKnownByItsOwnCertificate(t *testing.T) {
	server, named := httptest.NewUnstartedServer(nil), make(chan string, 1)
	server.TLS = &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		named <- hello.ServerName
		return nil, nil
	}}
	server.StartTLS()
	defer server.Close()
	dial := func(ctx context.Context, _ string) (net.Conn, error) {
		return (&net.Dialer{}).DialContext(ctx, "tcp", server.Listener.Addr().String())
	}
	served, err := ServedCertificate(t.Context(), dial, "api.example.com:6443")
	if err != nil || !bytes.Equal(served, server.Certificate().Raw) {
		t.Fatalf("got another certificate: %v", err)
	}
	if name := <-named; name != "" {
		t.Errorf("it asked for %s, which --tls-sni-cert-key would answer alike on every node", name)
	}
}
