package cluster

import (
	"testing"

	"k8s.io/client-go/kubernetes/fake"
	"sigs.k8s.io/yaml"
)

func TestInstallerByItsConfiguration(t *testing.T) {
	const hostEtcd = "etcd: {external: {certFile: /etc/ssl/etcd/ssl/node-a.pem}}\n"
	for config, want := range map[string]string{
		"controlPlaneEndpoint: api.example.com:6443":                                          "",
		"controlPlaneEndpoint: 127.0.0.1:6443\napiServer: {certSANs: [localhost]}":            "",
		"certificatesDir: /etc/kubernetes/ssl":                                                "",
		"etcd: {external: {certFile: /etc/ssl/etcd/client.pem}}":                              "",
		hostEtcd + "certificatesDir: /etc/kubernetes/ssl\napiServer: {certSANs: [localhost]}": Kubespray,
		"controlPlaneEndpoint: lb-apiserver.kubernetes.local:6443":                            Kubespray,
		"controlPlaneEndpoint: lb.kubesphere.local:6443":                                      KubeKey,
		hostEtcd + "certificatesDir: /etc/kubernetes/pki":                                     KubeKey,
		"controlPlaneEndpoint: apiserver.cluster.local:6443":                                  Sealos,
		"controlPlaneEndpoint: own.example:6443\napiServer: {certSANs: [10.103.97.2]}":        Sealos,
	} {
		state := &State{}
		if err := yaml.Unmarshal([]byte(config), &state.Config); err != nil {
			t.Fatal(err)
		}
		if got, mark := state.Installer(); got != want || (mark == "") != (want == "") {
			t.Errorf("%s: got %q by %q, want %q", config, got, mark, want)
		}
	}
}

func TestInstallerByItsObjects(t *testing.T) {
	labelled := namedNode("cp")
	labelled.Labels = map[string]string{"v1.kubeone.io/operating-system": "ubuntu"}
	if got, _ := (&State{Nodes: map[string]*Node{"cp": {Object: labelled}}}).Installer(); got != KubeOne {
		t.Errorf("a labelled node gave %q", got)
	}
	for static, want := range map[bool]string{true: Kubespray, false: ""} {
		pod, state := tieredMirrorPod("nginx-proxy", "worker"), &State{}
		pod.Labels = map[string]string{"k8s-app": "kube-nginx"}
		if !static {
			pod.Annotations = nil
		}
		err := state.readBalancer(t.Context(), fake.NewSimpleClientset(pod))
		if got, _ := state.Installer(); err != nil || got != want {
			t.Errorf("static is %v: got %q, %v", static, got, err)
		}
	}
}
