package status

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

const (
	answerTimeout = 3 * time.Second
	// If no API server has answered by now, the workstation is taken to have no route to the nodes.
	routeTimeout = time.Second
)

var errNoAnswer = errors.New("no answer from this workstation")

// apiAnswer is what a node's API server said to the workstation, past the load balancer.
type apiAnswer struct {
	certificate *x509.Certificate
	unready     bool
	// etcdFails means that etcd is among the reasons why it is not ready.
	etcdFails bool
	// silent means that no connection came about.
	silent bool
	err    error
}

func (a apiAnswer) answered() bool { return a.certificate != nil }

// kubeletAnswer is what a node's kubelet said through the API server.
type kubeletAnswer struct {
	answered, silent bool
	server           string
	err              error
}

// askNodes asks every API server and kubelet at once, and each only once, so that a dead node costs little time.
func (s *survey) askNodes(ctx context.Context, client kubernetes.Interface, config *rest.Config) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	direct, giveUp := context.WithCancel(ctx)
	defer giveUp()
	noRoute := time.AfterFunc(routeTimeout, giveUp)
	defer noRoute.Stop()

	var group sync.WaitGroup
	for _, n := range s.nodes {
		if !n.hidden && !n.Ready() {
			continue
		}
		if address := n.listensAt(); address != "" {
			group.Go(func() { n.api = askAPIServer(direct, config, address, func() { noRoute.Stop() }) })
		}
		group.Go(func() { n.kubelet = askKubelet(ctx, client, n.Name) })
		if pod := n.Pods[kubeadm.Etcd]; pod != nil {
			group.Go(func() { n.missedMembers = askMissedMembers(ctx, client, n.Name, pod.Name) })
		}
	}
	group.Wait()
}

// listensAt returns the address of the node's API server, or "".
// It prefers the flags, because a wrong annotation may name any machine.
func (n *node) listensAt() string {
	if pod := n.Pods[kubeadm.APIServer]; pod != nil {
		if want := kubeadm.JudgeEndpoint(kubeadm.APIServer, pod).Want; want != "" {
			return want
		}
	}
	if endpoint, known := n.APIEndpoint(); known {
		return endpoint.String()
	}
	return ""
}

// askAPIServer asks the API server at an address whether it is ready, and sends no credentials.
// It calls reached as soon as it has seen a certificate of this cluster.
func askAPIServer(ctx context.Context, config *rest.Config, address string, reached func()) apiAnswer {
	trust, err := rest.TLSConfigFor(rest.AnonymousClientConfig(config))
	if err != nil || trust == nil {
		trust = &tls.Config{}
	}
	var (
		served  atomic.Pointer[x509.Certificate]
		foreign atomic.Bool
	)
	transport := &http.Transport{Proxy: config.Proxy, DisableKeepAlives: true, TLSClientConfig: &tls.Config{
		// Verified below, in a way that lets an expired certificate be reported.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if !trust.InsecureSkipVerify && !issuedBy(trust.RootCAs, state.PeerCertificates) {
				foreign.Store(true)
				return errors.New("unknown authority")
			}
			served.Store(state.PeerCertificates[0])
			reached()
			return nil
		},
	}}
	if transport.Proxy == nil {
		transport.Proxy = http.ProxyFromEnvironment
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+address+"/readyz", nil)
	if err != nil {
		return apiAnswer{err: err}
	}
	response, err := transport.RoundTrip(request)
	switch {
	case err == nil:
		defer response.Body.Close()
		// With anonymous requests turned off the status is 401, which says nothing.
		checks, _ := io.ReadAll(io.LimitReader(response.Body, 1<<16)) // whatever came will do
		return apiAnswer{
			certificate: served.Load(), unready: response.StatusCode >= http.StatusInternalServerError,
			etcdFails: strings.Contains(string(checks), "[-]etcd"),
		}
	case served.Load() != nil:
		return apiAnswer{certificate: served.Load()}
	case foreign.Load():
		return apiAnswer{
			err: errors.New("what answers at its address has no certificate from your kubeconfig's CA"),
		}
	}
	return apiAnswer{silent: true, err: errNoAnswer}
}

func issuedBy(roots *x509.CertPool, chain []*x509.Certificate) bool {
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
	for _, certificate := range chain[1:] {
		options.Intermediates.AddCert(certificate)
	}
	return slices.ContainsFunc([]time.Time{time.Now(), chain[0].NotAfter}, func(moment time.Time) bool {
		options.CurrentTime = moment
		_, err := chain[0].Verify(options)
		return err == nil
	})
}

func askKubelet(ctx context.Context, client kubernetes.Interface, name string) kubeletAnswer {
	switch metrics, err := cluster.KubeletMetrics(ctx, client, name); {
	case err == nil:
		return kubeletAnswer{answered: true, server: cluster.BusiestServer(metrics)}
	case apierrors.IsForbidden(err):
		return kubeletAnswer{err: errors.New("you may not get nodes/proxy")}
	case ctx.Err() != nil, strings.Contains(err.Error(), "dial tcp"):
		return kubeletAnswer{silent: true, err: errors.New("the kubelet does not answer")}
	default:
		return kubeletAnswer{err: fmt.Errorf("asking the kubelet: %w", err)}
	}
}
