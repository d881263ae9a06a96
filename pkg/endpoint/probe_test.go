package endpoint

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	certutil "k8s.io/client-go/util/cert"
)

func TestProbeKnowsItsOwnCluster(t *testing.T) {
	for title, test := range map[string]struct {
		name, uid        string
		trusted, foreign bool
	}{
		"ours, without the new name":   {name: apiServerName, uid: "ours", trusted: true},
		"ours, refusing the anonymous": {name: apiServerName, trusted: true},
		"another CA":                   {name: apiServerName, uid: "ours", foreign: true},
		"a kubelet under our CA":       {name: "n1", trusted: true, foreign: true},
		"another cluster with our CA":  {name: apiServerName, uid: "theirs", trusted: true, foreign: true},
	} {
		t.Run(title, func(t *testing.T) {
			chain, key, err := certutil.GenerateSelfSignedCertKey(test.name, nil, nil)
			pair, pairErr := tls.X509KeyPair(chain, key)
			if err := errors.Join(err, pairErr); err != nil {
				t.Fatal(err)
			}
			server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if test.uid == "" || r.URL.Path != clusterInfoPath {
					w.WriteHeader(http.StatusUnauthorized)
				}
				fmt.Fprintf(w, `{"metadata": {"uid": %q}}`, test.uid)
			}))
			server.TLS, server.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{pair}},
				log.New(io.Discard, "", 0)
			server.StartTLS()
			defer server.Close()
			p := prober{
				authority:      x509.NewCertPool(),
				clusterInfoUID: "ours",
				dial: func(context.Context, string) (net.Conn, error) {
					return net.Dial("tcp", server.Listener.Addr().String())
				},
			}
			if test.trusted {
				p.authority.AppendCertsFromPEM(chain)
			}
			if _, err := p.probe(t.Context(), at(newEndpoint), "new"); errors.Is(err, errForeign) != test.foreign ||
				!test.foreign && err != nil {
				t.Errorf("got %v", err)
			}
		})
	}
}
