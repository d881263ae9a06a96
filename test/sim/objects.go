package sim

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

const kubeletConfiguration = `apiVersion: kubelet.config.k8s.io/v1beta1
authentication:
  x509:
    clientCAFile: /etc/kubernetes/pki/ca.crt
cgroupDriver: systemd
containerRuntimeEndpoint: ""
healthzBindAddress: 127.0.0.1
healthzPort: 10248
kind: KubeletConfiguration
rotateCertificates: true
staticPodPath: /etc/kubernetes/manifests
`

func (t Topology) clusterConfiguration() string {
	etcd := "  local:\n    dataDir: " + etcdDir
	if t.ExternalEtcd {
		etcd = "  external:\n    caFile: " + pkiDir + "/etcd/ca.crt\n    certFile: " + pkiDir +
			"/apiserver-etcd-client.crt\n" +
			"    endpoints:\n    - https://" + externalEtcd + "\n    keyFile: " + pkiDir + "/apiserver-etcd-client.key"
	}
	return `apiServer: {}
apiVersion: kubeadm.k8s.io/v1beta4
certificatesDir: /etc/kubernetes/pki
clusterName: kubernetes
controlPlaneEndpoint: ` + Endpoint + `
etcd:
` + etcd + `
imageRepository: registry.k8s.io
kind: ClusterConfiguration
kubernetesVersion: ` + Version + `
networking:
  dnsDomain: cluster.local
  serviceSubnet: 10.96.0.0/12
`
}

func named(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name}
}

// createObjects puts in the API what kubeadm would have.
func (c *Cluster) createObjects() {
	const system = metav1.NamespaceSystem
	published := "apiVersion: v1\nclusters:\n- cluster:\n    server: https://" + Endpoint +
		"\n  name: default\nkind: Config\n"
	labels := map[string]string{"k8s-app": proxyName}
	c.API.Put(
		&corev1.ConfigMap{
			ObjectMeta: named(system, kubeadm.ConfigMapName),
			Data:       map[string]string{kubeadm.ClusterConfigKey: c.topology.clusterConfiguration()},
		},
		&corev1.ConfigMap{
			ObjectMeta: named(system, "kubelet-config"), Data: map[string]string{"kubelet": kubeletConfiguration},
		},
		&corev1.ConfigMap{
			ObjectMeta: named(metav1.NamespacePublic, "cluster-info"), Data: map[string]string{"kubeconfig": published},
		},
		&corev1.ConfigMap{ObjectMeta: named(system, proxyName), Data: map[string]string{
			"kubeconfig.conf": published,
			"config.conf":     "apiVersion: kubeproxy.config.k8s.io/v1alpha1\nkind: KubeProxyConfiguration\n",
		}},
		&appsv1.DaemonSet{ObjectMeta: named(system, proxyName), Spec: appsv1.DaemonSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{
				HostNetwork: true, Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
				Containers: []corev1.Container{{Name: proxyName, Image: "registry.k8s.io/kube-proxy:" + Version}},
			}},
		}},
	)
	for _, n := range c.Nodes {
		n.register()
	}
}

func (n *Node) registration() *corev1.Node {
	room := corev1.ResourceList{
		corev1.ResourcePods:   resource.MustParse("110"),
		corev1.ResourceCPU:    resource.MustParse("4"),
		corev1.ResourceMemory: resource.MustParse("8Gi"),
	}
	node := &corev1.Node{ObjectMeta: named("", n.Name), Status: corev1.NodeStatus{
		Capacity: room, Allocatable: room,
		Addresses: []corev1.NodeAddress{
			{Type: corev1.NodeInternalIP, Address: n.Address.String()}, {Type: corev1.NodeHostName, Address: n.Name},
		},
		DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: kubeletPort}},
		Images:          []corev1.ContainerImage{{Names: []string{"registry.k8s.io/pause:3.10"}}},
		NodeInfo: corev1.NodeSystemInfo{
			OperatingSystem: "linux", Architecture: "amd64", ContainerRuntimeVersion: "containerd://2.1.0",
		},
	}}
	node.Labels = map[string]string{corev1.LabelOSStable: "linux", corev1.LabelHostname: n.Name}
	node.Annotations = map[string]string{kubeadm.CRISocketAnnotation: criSocket}
	if !n.beganAsWorker() {
		node.Labels[kubeadm.ControlPlaneRole], node.Labels[corev1.LabelNodeExcludeBalancers] = "", ""
		node.Spec.Taints = []corev1.Taint{{Key: kubeadm.ControlPlaneRole, Effect: corev1.TaintEffectNoSchedule}}
	}
	return node
}
