apiVersion: kubeadm.k8s.io/{{if eq .Minor 30}}v1beta3{{else}}v1beta4{{end}}
kind: InitConfiguration
# kubeadm 1.30 cannot check images without crictl.
skipPhases: [{{if not .CoreDNS}}addon/coredns, {{end}}{{if eq .Minor 30}}preflight{{end}}]
localAPIEndpoint:
  advertiseAddress: "{{.Node.Address}}"
nodeRegistration:
  name: {{.Node.Name}}
  criSocket: unix:///var/run/containerd/containerd.sock
  ignorePreflightErrors: [SystemVerification]
