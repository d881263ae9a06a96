package cluster

import (
	"context"
	"encoding/json"
	"fmt"

	"k8s.io/client-go/kubernetes"

	"github.com/cpjoin/cpjoin/internal/retry"
)

// KubeletSettings are values that a kubelet really runs with, after patches, drop-ins and flags.
type KubeletSettings struct {
	StaticPodPath            string `json:"staticPodPath"`
	ContainerRuntimeEndpoint string `json:"containerRuntimeEndpoint"`
	HealthzBindAddress       string `json:"healthzBindAddress"`
	HealthzPort              int    `json:"healthzPort"`
}

// ReadKubeletSettings asks the node's kubelet.
func ReadKubeletSettings(ctx context.Context, client kubernetes.Interface, node string) (KubeletSettings, error) {
	var configz struct {
		Settings KubeletSettings `json:"kubeletconfig"`
	}
	body, err := retry.Value(ctx, func(ctx context.Context) ([]byte, error) {
		return client.CoreV1().RESTClient().Get().Resource("nodes").Name(node).SubResource("proxy").Suffix("configz").
			SetHeader("Accept", "application/json").DoRaw(ctx)
	})
	if err == nil {
		err = json.Unmarshal(body, &configz)
	}
	if err != nil {
		return KubeletSettings{}, fmt.Errorf("reading the kubelet's settings on %s: %w", node, err)
	}
	return configz.Settings, nil
}
