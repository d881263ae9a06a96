package sim

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/yaml"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

func init() { scripts["render-manifests"] = renderManifests }

// etcdTags holds the etcd that each release's kubeadm installs.
var etcdTags = map[string]string{"v1.33.3": "3.5.16-0", "v1.33.4": "3.5.21-0", "v1.34.3": "3.6.5-0"}

// setup is what kubeadm is told about a node and its cluster.
type setup struct {
	name, address, socket string
	config                kubeadm.ClusterConfiguration
	kubeletConfig         string
}

var setups memo[string, setup]

func readSetup(text []byte) setup {
	return setups.get(string(text), func() (s setup) {
		for document := range strings.SplitSeq(string(text), "\n---\n") {
			var fields struct {
				Kind             string
				NodeRegistration struct{ Name, CRISocket string }
				LocalAPIEndpoint struct{ AdvertiseAddress string }
			}
			must(s, yaml.Unmarshal([]byte(document), &fields))
			switch fields.Kind {
			case "InitConfiguration":
				s.name, s.socket, s.address = fields.NodeRegistration.Name, fields.NodeRegistration.CRISocket,
					fields.LocalAPIEndpoint.AdvertiseAddress
			case "ClusterConfiguration":
				s.config = must(kubeadm.ParseClusterConfiguration(document))
			case "KubeletConfiguration":
				s.kubeletConfig = strings.TrimSpace(document) + "\n"
			}
		}
		return s
	})
}

var renderings memo[[4]string, []byte]

// renderManifests is pkg/controlplane/render.sh.
func renderManifests(p *process) error {
	version := p.binaryVersion(p.args[0])
	if version == "" {
		return exitError{127, p.args[0] + ": not found"}
	}
	var config []byte
	for line := range strings.Lines(strings.TrimSuffix(string(p.stdin), "end\n")) {
		encodedName, encoded, _ := strings.Cut(line, " ")
		name, content := string(must(base64.StdEncoding.DecodeString(encodedName))),
			must(base64.StdEncoding.DecodeString(encoded))
		if name == "kubeadm.yaml" {
			config = content
		} else if len(content) > 0 {
			return p.unmodelled("kubeadm's use of " + name)
		}
	}
	p.sleep(200 * time.Millisecond)
	for _, phase := range p.args[2:] {
		p.stdout.Write(renderings.get([4]string{version, phase, string(config), p.resolvConf}, func() []byte {
			s := readSetup(config)
			if p.resolvConf != "" {
				s.kubeletConfig += "resolvConf: " + p.resolvConf + "\n"
			}
			return s.render(version, phase)
		}))
	}
	return nil
}

func (s setup) render(version, phase string) []byte {
	var output bytes.Buffer
	add := func(name string, content []byte) {
		fmt.Fprintln(&output, name, base64.StdEncoding.EncodeToString(content))
	}
	for _, component := range s.config.Components() {
		if phase == "etcd local" && component == kubeadm.Etcd ||
			phase == "control-plane all" && component != kubeadm.Etcd {
			add(component+".yaml", must(yaml.Marshal(s.manifest(component, version))))
		}
	}
	if phase == "kubelet-start" {
		add("config.yaml", []byte(s.kubeletConfig))
	}
	return output.Bytes()
}

// manifest has as much of a component's static pod as cpjoin reads. version is kubeadm's own.
func (s setup) manifest(component, version string) *corev1.Pod {
	pod := &corev1.Pod{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{
			Name: component, Namespace: metav1.NamespaceSystem,
			Labels: map[string]string{kubeadm.ComponentLabel: component, kubeadm.TierLabel: kubeadm.ControlPlaneTier},
		},
		Spec: corev1.PodSpec{HostNetwork: true, PriorityClassName: "system-node-critical"},
	}
	container := corev1.Container{
		Name: component, Image: s.config.ImageRepository + "/" + component + ":" + s.config.KubernetesVersion,
	}
	probe := corev1.HTTPGetAction{Scheme: corev1.URISchemeHTTPS, Host: "127.0.0.1", Path: "/healthz"}
	mounts := []string{pkiDir}
	switch component {
	case kubeadm.Etcd:
		container.Image, mounts = s.config.ImageRepository+"/etcd:"+etcdTags[version],
			[]string{etcdDir, pkiDir + "/etcd"}
		probe.Scheme, probe.Port, probe.Path = corev1.URISchemeHTTP, intstr.FromInt(etcdMetricsPort), "/readyz"
		pod.Annotations = map[string]string{kubeadm.EtcdURLAnnotation: "https://" + s.address + ":2379"}
	case kubeadm.APIServer:
		probe.Host, probe.Port, probe.Path = s.address, intstr.FromInt(apiPort), "/readyz"
		pod.Annotations = map[string]string{kubeadm.APIEndpointAnnotation: s.address + ":6443"}
	case kubeadm.ControllerManager:
		probe.Port, mounts = intstr.FromInt(controllerManagerPort),
			append(mounts, kubeadm.KubernetesDir+"/controller-manager.conf")
	case kubeadm.Scheduler:
		probe.Port, mounts = intstr.FromInt(schedulerPort), []string{kubeadm.KubernetesDir + "/scheduler.conf"}
	}
	container.Command, container.ReadinessProbe = s.command(component), &corev1.Probe{
		ProbeHandler: corev1.ProbeHandler{HTTPGet: &probe},
	}
	for i, dir := range mounts {
		name := fmt.Sprint("volume-", i)
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{
			Name: name, MountPath: dir, ReadOnly: dir != etcdDir,
		})
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{
			Name: name, VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: dir}},
		})
	}
	pod.Spec.Containers = []corev1.Container{container}
	return pod
}

var componentFlags = map[string]string{
	kubeadm.Etcd: `advertise-client-urls=https://IP:2379 cert-file=PKI/etcd/server.crt client-cert-auth=true data-dir=/var/lib/etcd
		initial-advertise-peer-urls=https://IP:2380 initial-cluster=NAME=https://IP:2380 key-file=PKI/etcd/server.key
		listen-client-urls=https://127.0.0.1:2379,https://IP:2379 listen-metrics-urls=http://127.0.0.1:2381 listen-peer-urls=https://IP:2380
		name=NAME peer-cert-file=PKI/etcd/peer.crt peer-client-cert-auth=true peer-key-file=PKI/etcd/peer.key
		peer-trusted-ca-file=PKI/etcd/ca.crt trusted-ca-file=PKI/etcd/ca.crt`,
	kubeadm.APIServer: `advertise-address=IP authorization-mode=Node,RBAC client-ca-file=PKI/ca.crt etcd-cafile=PKI/etcd/ca.crt
		etcd-certfile=PKI/apiserver-etcd-client.crt etcd-keyfile=PKI/apiserver-etcd-client.key etcd-servers=https://STORE
		kubelet-client-certificate=PKI/apiserver-kubelet-client.crt kubelet-client-key=PKI/apiserver-kubelet-client.key
		proxy-client-cert-file=PKI/front-proxy-client.crt proxy-client-key-file=PKI/front-proxy-client.key
		requestheader-client-ca-file=PKI/front-proxy-ca.crt secure-port=6443 service-account-key-file=PKI/sa.pub
		service-account-signing-key-file=PKI/sa.key service-cluster-ip-range=10.96.0.0/12
		tls-cert-file=PKI/apiserver.crt tls-private-key-file=PKI/apiserver.key`,
	kubeadm.ControllerManager: `bind-address=127.0.0.1 cluster-signing-cert-file=PKI/ca.crt cluster-signing-key-file=PKI/ca.key
		kubeconfig=/etc/kubernetes/controller-manager.conf service-account-private-key-file=PKI/sa.key`,
	kubeadm.Scheduler: `bind-address=127.0.0.1 kubeconfig=/etc/kubernetes/scheduler.conf`,
}

func (s setup) command(component string) []string {
	store := "127.0.0.1:2379"
	if !s.config.StackedEtcd() {
		store = externalEtcd
	}
	command := []string{component}
	flags := strings.NewReplacer("IP", s.address, "NAME", s.name, "PKI", pkiDir, "STORE", store).Replace(
		componentFlags[component])
	for flag := range strings.FieldsSeq(flags) {
		command = append(command, "--"+flag)
	}
	for _, arg := range s.config.ExtraArgs(component) {
		command = append(command, "--"+arg.Name+"="+arg.Value)
	}
	return command
}
