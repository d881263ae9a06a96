package cluster

import (
	"slices"
	"testing"
)

func TestBusiestServer(t *testing.T) {
	metrics := slices.Concat(
		[]byte("rest_client_requests_total{code=\"200\",host=\"api.example:6443\",method=\"GET\"} 9\n"),
		[]byte("rest_client_requests_total{code=\"200\",host=\"[2001:db8::1]:6443\",method=\"GET\"} 1.2e+06\n"),
		[]byte("rest_client_response_size_bytes_sum{host=\"other:6443\",verb=\"GET\"} 9e+09\n"))
	if got := BusiestServer(metrics); got != "[2001:db8::1]:6443" {
		t.Errorf("got %q", got)
	}
}
