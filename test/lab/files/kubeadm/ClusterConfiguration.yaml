apiVersion: kubeadm.k8s.io/{{if eq .Minor 30}}v1beta3{{else}}v1beta4{{end}}
kind: ClusterConfiguration
kubernetesVersion: v{{.Version}}
networking:
  podSubnet: "{{.Network.PodSubnet}}"
  serviceSubnet: "{{.Network.ServiceSubnet}}"
