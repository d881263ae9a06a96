package join

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// exemptFromProxy makes a NO_PROXY that lists a control-plane node list them all. Otherwise the new
// node's components would call their own API server through the proxy, and still look healthy.
func (c *candidate) exemptFromProxy(pod *corev1.Pod) {
	addresses := []string{c.address().String()}
	for _, p := range c.job.reachedPeers() {
		addresses = append(addresses, p.identity.Endpoint.Addr().String())
	}
	for _, container := range pod.Spec.Containers {
		for i, variable := range container.Env {
			if !strings.EqualFold(variable.Name, "no_proxy") {
				continue
			}
			listed := strings.Split(variable.Value, ",")
			others := slices.DeleteFunc(slices.Clone(listed), func(entry string) bool {
				return slices.Contains(addresses, strings.TrimSpace(entry))
			})
			if len(others) < len(listed) {
				container.Env[i].Value = strings.Join(append(others, slices.Sorted(slices.Values(addresses))...), ",")
			}
		}
	}
}
