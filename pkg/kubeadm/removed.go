package kubeadm

import (
	"slices"
	"strings"
)

// The lists here hold what old configurations often have and Kubernetes 1.37 does not. They are not complete.

const removedLoggingFlags = `add-dir-header alsologtostderr log-backtrace-at log-dir log-file log-file-max-size
	logtostderr one-output skip-headers skip-log-headers stderrthreshold `

var removedFlags = map[string]string{
	APIServer: removedLoggingFlags + `
		address basic-auth-file cloud-config cloud-provider cloud-provider-gce-l7lb-src-cidrs enable-swagger-ui
		experimental-encryption-provider-config insecure-bind-address insecure-port kubelet-https
		master-service-namespace port repair-malformed-updates service-account-api-audiences target-ram-mb`,
	ControllerManager: removedLoggingFlags + `
		address concurrent-service-syncs deleting-pods-burst deleting-pods-qps enable-taint-manager
		experimental-cluster-signing-duration horizontal-pod-autoscaler-downscale-delay
		horizontal-pod-autoscaler-upscale-delay horizontal-pod-autoscaler-use-rest-clients pod-eviction-timeout port
		register-retry-count`,
	Scheduler: removedLoggingFlags + `
		address algorithm-provider lock-object-name lock-object-namespace policy-config-file policy-configmap port
		scheduler-name use-legacy-policy-config`,
	Etcd: `
		enable-v2 proxy proxy-dial-timeout proxy-failure-wait proxy-read-timeout proxy-refresh-interval
		proxy-write-timeout`,
	"kubelet": removedLoggingFlags + `
		allow-privileged application-metrics-count-limit azure-container-registry-config boot-id-file cadvisor-port
		cloud-config cni-bin-dir cni-cache-dir cni-conf-dir container-hints container-runtime containerd
		containerd-namespace docker-endpoint dynamic-config-dir enable-load-reader event-storage-age-limit
		event-storage-event-limit experimental-dockershim-root-directory global-housekeeping-interval
		image-pull-progress-deadline iptables-drop-bit iptables-masquerade-bit keep-terminated-pod-volumes
		log-cadvisor-usage machine-id-file master-service-namespace network-plugin network-plugin-mtu
		non-masquerade-cidr pod-infra-container-image register-schedulable seccomp-profile-root
		storage-driver-buffer-duration storage-driver-db storage-driver-host storage-driver-password
		storage-driver-secure storage-driver-table storage-driver-user`,
}

const removedAdmissionPlugins = `Initializers PersistentVolumeLabel PodPreset PodSecurityPolicy SecurityContextDeny`

// FlagRemoved reports whether a component, such as "kube-apiserver" or "kubelet", no longer has a flag.
func FlagRemoved(component, flag string) bool {
	// The components read an underscore as a dash.
	return listed(removedFlags[component], strings.ReplaceAll(flag, "_", "-"))
}

// AdmissionPluginRemoved reports whether the API server no longer has an admission plugin.
func AdmissionPluginRemoved(plugin string) bool { return listed(removedAdmissionPlugins, plugin) }

// ComponentGateRemoved reports whether the Kubernetes components no longer have a feature gate.
// For kubeadm's own gates, see GateRemovedIn.
func ComponentGateRemoved(gate string) bool { return listed(removedComponentGates, gate) }

func listed(list, name string) bool {
	return strings.Contains(list, name) && slices.Contains(strings.Fields(list), name)
}
