package cluster

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/cpjoin/cpjoin/pkg/retry"
)

// KubeletSettings are values that a kubelet really runs with, after patches, drop-ins and flags.
type KubeletSettings struct {
	StaticPodPath            string `json:"staticPodPath"`
	ContainerRuntimeEndpoint string `json:"containerRuntimeEndpoint"`
	HealthzBindAddress       string `json:"healthzBindAddress"`
	HealthzPort              int    `json:"healthzPort"`
	FailSwapOn               bool   `json:"failSwapOn"`
}

// ReadKubeletSettings asks the node's kubelet.
func ReadKubeletSettings(ctx context.Context, client kubernetes.Interface, node string) (KubeletSettings, error) {
	var configz struct {
		Settings KubeletSettings `json:"kubeletconfig"`
	}
	if err := askKubelet(ctx, client, node, "configz", &configz); err != nil {
		return KubeletSettings{}, fmt.Errorf("reading the kubelet's settings on %s: %w", node, err)
	}
	return configz.Settings, nil
}

// KubeletPods lists the pods that the node's kubelet means to run, with their status as it knows it.
func KubeletPods(ctx context.Context, client kubernetes.Interface, node string) ([]corev1.Pod, error) {
	return listFromKubelet(ctx, client, node, "pods")
}

// RuntimePods lists the pods that the node's container runtime has.
// They hold only their names and their running containers.
func RuntimePods(ctx context.Context, client kubernetes.Interface, node string) ([]corev1.Pod, error) {
	return listFromKubelet(ctx, client, node, "runningpods/")
}

func listFromKubelet(ctx context.Context, client kubernetes.Interface, node, path string) ([]corev1.Pod, error) {
	var list corev1.PodList
	if err := askKubelet(ctx, client, node, path, &list); err != nil {
		return nil, fmt.Errorf("asking the kubelet on %s for its pods: %w", node, err)
	}
	return list.Items, nil
}

func askKubelet(ctx context.Context, client kubernetes.Interface, node, path string, answer any) error {
	body, err := retry.Value(ctx, func(ctx context.Context) ([]byte, error) {
		// AbsPath keeps a trailing slash, without which the kubelet redirects.
		return client.CoreV1().RESTClient().Get().AbsPath("/api/v1/nodes/"+node+"/proxy/"+path).SetHeader("Accept",
			"application/json").DoRaw(ctx)
	})
	if err != nil {
		return err
	}
	return json.Unmarshal(body, answer)
}
