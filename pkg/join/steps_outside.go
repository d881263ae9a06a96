package join

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/cpjoin/cpjoin/pkg/await"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/kubeconfig"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

const (
	// Outlasts a denial that a kubelet remembers.
	outsidePatience = time.Minute
	requestTimeout  = 10 * time.Second
)

// outsideStep repeats with the real API server each connection that passed the checks.
// Those that were waived are left out.
func (c *candidate) outsideStep() operation.Step {
	return operation.Step{
		Node:        c.Name,
		Description: "see that other nodes reach its API server, and it their kubelets",
		Do:          c.awaitSeenFromOutside,
	}
}

func (c *candidate) awaitSeenFromOutside(ctx context.Context) error {
	// The credentials are a peer's, since the node's own kubelet is restarting.
	trust := &tls.Config{RootCAs: x509.NewCertPool()}
	for _, p := range c.job.reachedPeers() {
		// Only what it embeds is taken, since its paths and commands would be the workstation's.
		admin, _ := kubeconfig.Read(p.Files[kubeadm.AdminKubeconfig].Data)
		if pair, err := tls.X509KeyPair(admin.User.ClientCertificateData, admin.User.ClientKeyData); err == nil {
			trust.Certificates = append(trust.Certificates, pair)
		}
		trust.RootCAs.AppendCertsFromPEM(p.Files[c.config().PKI("ca.crt")].Data)
	}
	return await.Each(ctx, 0, c.observers, func(observer *host.Host, ctx context.Context) error {
		return retry.For(ctx, outsidePatience, func(ctx context.Context) error {
			return c.askFrom(ctx, observer, trust)
		})
	})
}

// askFrom has the observer call the new API server, and that server call the observer's kubelet.
func (c *candidate) askFrom(ctx context.Context, observer *host.Host, trust *tls.Config) error {
	ctx, cancel := retry.Within(ctx, requestTimeout)
	defer cancel()
	transport := &http.Transport{
		TLSClientConfig: trust, DisableKeepAlives: true,
		DialContext: func(_ context.Context, _, address string) (net.Conn, error) {
			return observer.Dial(ctx, address)
		},
	}
	path := "/livez"
	if slices.Contains(c.kubelets, observer.Node) || c.kubeletAddresses() == nil {
		path = "/api/v1/nodes/" + observer.Node + "/proxy/healthz"
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+c.identity.Endpoint.String()+path, nil)
	if err != nil {
		return retry.Permanent(err)
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return fmt.Errorf("asking it for %s from %s: %w", path, observer.Node, err)
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(response.Body, 512)) // only for the message
	switch {
	case response.StatusCode == http.StatusOK:
		return nil
	case deniedByAPIServer(response.StatusCode, string(body)):
		return c.connectsToKubelet(ctx, observer.Node)
	}
	return fmt.Errorf("asked for %s from %s, it answers %s: %s",
		path, observer.Node, response.Status, strings.TrimSpace(string(body)))
}

// deniedByAPIServer tells its own refusal, which is a Status, from a kubelet's, which it passes on as plain text.
func deniedByAPIServer(code int, body string) bool {
	return (code == http.StatusUnauthorized || code == http.StatusForbidden) && strings.HasPrefix(body, "{")
}

// connectsToKubelet fails unless the node can open a connection to the named node's kubelet.
// It is all that can be seen where admin.conf gives no right to call a kubelet.
func (c *candidate) connectsToKubelet(ctx context.Context, name string) error {
	for address, node := range c.kubeletAddresses() {
		if node != name || !slices.Contains(c.kubelets, name) {
			continue
		}
		unreachable, err := c.Host.Unreachable(ctx, address)
		if reason := unreachable[address]; reason != "" {
			return fmt.Errorf("it cannot reach %s's kubelet at %s: %s", name, address, reason)
		}
		return err
	}
	return nil
}
