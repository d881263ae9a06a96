package cluster

import (
	"bytes"
	"context"
	"errors"
	"regexp"
	"strconv"
	"time"

	"k8s.io/client-go/kubernetes"

	"github.com/cpjoin/cpjoin/pkg/retry"
)

const kubeletPatience = 10 * time.Second

var requestCounter = regexp.MustCompile(`^rest_client_requests_total\{.*\bhost="([^"]+)".*\} (\S+)`)

// KubeletServer returns the host:port of the API server that a node's kubelet uses.
func KubeletServer(ctx context.Context, client kubernetes.Interface, node string) (string, error) {
	ctx, cancel := retry.Within(ctx, kubeletPatience)
	defer cancel()
	metrics, err := retry.Value(ctx, func(ctx context.Context) ([]byte, error) {
		return KubeletMetrics(ctx, client, node)
	})
	server := BusiestServer(metrics)
	if err == nil && server == "" {
		err = errors.New("its metrics count no requests")
	}
	return server, err
}

// KubeletMetrics fetches a kubelet's metrics, the only place outside a node that shows which API server it uses.
func KubeletMetrics(ctx context.Context, client kubernetes.Interface, node string) ([]byte, error) {
	result := client.CoreV1().RESTClient().Get().Resource("nodes").Name(node).SubResource("proxy").Suffix("metrics").
		SetHeader("Accept", "text/plain, */*").MaxRetries(0).Do(ctx)
	metrics, _ := result.Raw()
	return metrics, result.Error()
}

// BusiestServer returns the API server to which a kubelet's metrics count the most requests.
// It passes over the address that a new kubelet used only to get its certificate.
func BusiestServer(metrics []byte) string {
	busiest, requests := "", map[string]float64{}
	for line := range bytes.Lines(metrics) {
		if match := requestCounter.FindSubmatch(line); match != nil {
			server := string(match[1])
			count, _ := strconv.ParseFloat(string(match[2]), 64)
			requests[server] += count
			if requests[server] > requests[busiest] {
				busiest = server
			}
		}
	}
	return busiest
}
