//go:build linux

package lab

import (
	"cmp"
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"k8s.io/client-go/rest"
)

// Client is one kind of the API's clients. It retries nothing, except that Go itself sends a request again
// that a GOAWAY has turned away unread.
type Client struct {
	// From is the number of the node on which it runs, or 0 for the workstation.
	From int
	// Address is an IP address and port. The default is the endpoint.
	Address string
	// KeepsConnection makes it use one HTTP/2 connection for as long as the server lets it, as controllers do.
	// Like them, it repeats a request that meets the API server in the moment between its last request and its GOAWAY.
	KeepsConnection bool
	// Trickle, if set, is how long it takes to send each write, of which it then makes one a second.
	Trickle time.Duration
	// Busy makes it read a hundred times a second, so that it meets even a fault of a few milliseconds.
	Busy bool
}

// ProbeAs is Probe for a client that reads and writes in turn, five times a second.
func (c *Cluster) ProbeAs(ctx context.Context, as Client) (stop func() ProbeResult) {
	tlsConfig, err := rest.TLSConfigFor(c.config)
	if err != nil {
		return func() ProbeResult { return ProbeResult{Total: 1, Failed: 1, Errors: []string{err.Error()}} }
	}
	tlsConfig.ServerName = "kubernetes"
	namespace := workstationNetns
	if as.From != 0 {
		namespace = c.Node(as.From).netns()
	}
	client := &http.Client{Timeout: probeTimeout + as.Trickle, Transport: &http.Transport{
		TLSClientConfig: tlsConfig, DisableKeepAlives: !as.KeepsConnection, ForceAttemptHTTP2: as.KeepsConnection,
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			return dialFrom(ctx, namespace, network, address)
		},
	}}
	url, interval := "https://"+cmp.Or(as.Address, c.Endpoint())+probedPath, 2*probeInterval
	if as.Trickle > 0 {
		interval = time.Second
	} else if as.Busy {
		interval = 10 * time.Millisecond
	}
	request := func(ctx context.Context, number int) error {
		if as.Busy || number%2 == 0 && as.Trickle == 0 {
			return get(ctx, client, url)
		}
		// Each write makes an object of its own, since writes to one would wait for each other.
		body := func() io.Reader {
			object := strings.NewReader(`{"metadata": {"generateName": "probe-"}}`)
			if as.Trickle == 0 {
				return object
			}
			return io.MultiReader(strings.NewReader(" "), pause(as.Trickle), object)
		}
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, url+"/configmaps", body())
		if err != nil {
			return err
		}
		// Go needs this to send again what a GOAWAY has turned away.
		request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(body()), nil }
		request.Header.Set("Content-Type", "application/json")
		return send(client, request)
	}
	return repeat(ctx, interval, func(ctx context.Context, number int) error {
		err := request(ctx, number)
		if as.KeepsConnection && err != nil && strings.Contains(err.Error(), "apiserver is shutting down") {
			time.Sleep(time.Second)
			return request(ctx, number)
		}
		return err
	})
}

// pause is a reader that ends after that time.
type pause time.Duration

func (p pause) Read([]byte) (int, error) {
	time.Sleep(time.Duration(p))
	return 0, io.EOF
}
