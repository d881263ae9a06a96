apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
mode: nftables
{{- if eq .Minor 30}}
featureGates: {NFTablesProxyMode: true}
{{- end}}
# These leave the shared kernel's settings alone.
oomScoreAdj: 0
conntrack: {maxPerCore: 0, tcpEstablishedTimeout: 0s, tcpCloseWaitTimeout: 0s}
