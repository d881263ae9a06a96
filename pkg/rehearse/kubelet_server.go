package rehearse

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/net/http/httpproxy"
	"k8s.io/client-go/rest"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

const (
	// A balancer may still send some connections to a server that is away.
	kubeletServerPatience = 12 * time.Second
	kubeletRequestTimeout = 8 * time.Second
)

var errKubeletRefused = errors.New("it refuses the kubelet's credentials")

type kubeletDialer func(ctx context.Context, address string) (net.Conn, error)

// checkServer reads the Node as the kubelet would: from the node, with its credentials, through its proxy.
func (c kubeletCheck) checkServer(
	ctx context.Context, launch kubeletLaunch, s kubeletSettings,
) (check.Findings, error) {
	const lead = "after a restart the kubelet would not reach the cluster: "
	if s.kubeconfig == "" {
		return c.block(lead+"it has no --kubeconfig", unitCure), nil
	}
	config, fault, err := c.loadAccess(ctx, s)
	if err != nil {
		return nil, err
	}
	if fault != nil {
		cure := strings.ReplaceAll(credentialsCure, "NAME", c.Node.Name)
		return c.block(lead+fault.Error(), cure), nil //nolint:nilerr // it is a finding
	}
	if config.Proxy == nil {
		config.Proxy = kubeletProxy(launch.environment)
	}
	var findings check.Findings
	if c.ServerComesLater {
		later := config.Host
		config.Host, err = c.presentServer(ctx, s)
		if err != nil {
			return nil, err
		}
		if proxy := proxyFor(config, later); proxy != "" && proxyFor(config, config.Host) == "" {
			findings = c.block(
				lead+"it would ask the proxy "+proxy+" for "+later+", while it reaches "+config.Host+" directly",
				"add that address to NO_PROXY in the kubelet's unit (`systemctl cat kubelet`), "+
					"and run `systemctl daemon-reload`")
		}
	}
	fault = askAsKubelet(ctx, config, c.Node.Name, c.Host.Dial)
	if fault == nil || ctx.Err() != nil {
		return findings, ctx.Err()
	}
	route, cure := config.Host, "correct the server or the CA in "+s.kubeconfig+", or the node's way to that server"
	if proxy := proxyFor(config, config.Host); proxy != "" {
		route, cure = route+" through the proxy "+proxy, "add the server to NO_PROXY in the kubelet's unit, or "+cure
	}
	if errors.Is(fault, errKubeletRefused) {
		cure = strings.ReplaceAll(credentialsCure, "NAME", c.Node.Name)
	}
	return append(findings,
		c.block(fmt.Sprintf("%sasking %s, as %s says: %v", lead, route, s.kubeconfig, fault), cure)...), nil
}

// presentServer returns the server that the running kubelet uses. The kubeconfig on disk may have changed since.
func (c kubeletCheck) presentServer(ctx context.Context, s kubeletSettings) (string, error) {
	if address, err := cluster.KubeletServer(ctx, c.Client, c.Node.Name); err == nil {
		return "https://" + address, nil
	}
	files, err := c.disk.read(ctx, nil, s.kubeconfig)
	if err != nil {
		return "", err
	}
	access, err := parseKubeletAccess(s.kubeconfig, files)
	if err != nil {
		return "", fmt.Errorf("finding the API server of the kubelet on %s: %w", c.Node.Name, err)
	}
	return access.cluster.Server, nil
}

func kubeletProxy(environment map[string]string) func(*http.Request) (*url.URL, error) {
	get := func(name string) string { return cmp.Or(environment[name], environment[strings.ToLower(name)]) }
	choose := (&httpproxy.Config{
		HTTPProxy: get("HTTP_PROXY"), HTTPSProxy: get("HTTPS_PROXY"), NoProxy: get("NO_PROXY"),
	}).ProxyFunc()
	return func(request *http.Request) (*url.URL, error) { return choose(request.URL) }
}

// proxyFor returns the host of the proxy that leads to a server, without its password.
// It is empty for a direct connection.
func proxyFor(config *rest.Config, server string) string {
	address, err := url.Parse(server)
	if err != nil {
		return ""
	}
	if proxy, _ := config.Proxy(&http.Request{URL: address}); proxy != nil {
		return proxy.Host
	}
	return ""
}

func askAsKubelet(ctx context.Context, config *rest.Config, node string, dial kubeletDialer) error {
	tlsConfig, err := rest.TLSConfigFor(config)
	if err != nil {
		return err
	}
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return err
	}
	// A plugin's credentials exist only on the node, so for those the server's certificate is all that can be checked.
	anonymous := len(config.CertData) == 0 && config.BearerToken == ""
	transport := &http.Transport{
		TLSClientConfig: tlsConfig, Proxy: config.Proxy, DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) { return dial(ctx, address) },
	}
	defer transport.CloseIdleConnections()
	patience, timeout := time.Now().Add(kubeletServerPatience), kubeletRequestTimeout
	return retry.Until(ctx, func(ctx context.Context) error {
		ctx, cancel := retry.Within(ctx, timeout)
		defer cancel()
		timeout = min(3*timeout, retry.Patience) // the node may only be busy
		request, err := http.NewRequestWithContext(ctx, http.MethodGet,
			server.JoinPath("api/v1/nodes", node).String(), nil)
		if err != nil {
			return retry.Permanent(err)
		}
		if config.BearerToken != "" {
			request.Header.Set("Authorization", "Bearer "+config.BearerToken)
		}
		err = judgeKubeletAnswer(transport.RoundTrip(request))
		_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
		switch {
		case anonymous && errors.Is(err, errKubeletRefused):
			return nil
		case untrusted || time.Now().After(patience):
			return retry.Permanent(err)
		}
		return err
	})
}

func judgeKubeletAnswer(response *http.Response, err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return errors.New("it does not answer")
	}
	if err != nil {
		return err
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
		return nil
	case http.StatusUnauthorized, http.StatusForbidden:
		return fmt.Errorf("%w (%s)", errKubeletRefused, response.Status)
	}
	return errors.New("it answers " + response.Status + " for this Node")
}
