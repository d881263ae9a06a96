//go:build linux

package rescue

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
)

var errUnverified = errors.New("its certificate is not this cluster's")

// get makes one request, with the pair unless that has expired. Without verify, any server is believed.
func get(
	ctx context.Context, address string, verify func(tls.ConnectionState) error, pair tls.Certificate,
) (status int, body []byte, err error) {
	config := &tls.Config{InsecureSkipVerify: true, VerifyConnection: verify, MinVersion: tls.VersionTLS12}
	if pair.Leaf != nil && time.Now().Before(pair.Leaf.NotAfter) {
		config.Certificates = []tls.Certificate{pair}
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return 0, nil, err
	}
	response, err := (&http.Transport{TLSClientConfig: config, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(response.Body)
	return response.StatusCode, body, err
}

// signedBy accepts any server of the CA's, expired or not, since such a one still holds the cluster's data.
func signedBy(ca []byte) func(tls.ConnectionState) error {
	return func(state tls.ConnectionState) error {
		leaf := *state.PeerCertificates[0]
		options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool()}
		options.Roots.AppendCertsFromPEM(ca)
		for _, issuer := range state.PeerCertificates[1:] {
			options.Intermediates.AddCert(issuer)
		}
		leaf.NotAfter = time.Now().Add(time.Hour)
		if _, err := leaf.Verify(options); err != nil {
			return fmt.Errorf("%w: %w", errUnverified, err)
		}
		return nil
	}
}
