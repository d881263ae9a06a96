package kubeadm

// The four static pods of a control-plane node.
const (
	APIServer         = "kube-apiserver"
	ControllerManager = "kube-controller-manager"
	Scheduler         = "kube-scheduler"
	Etcd              = "etcd"
)

// Files on a node.
const (
	KubernetesDir         = "/etc/kubernetes"
	ManifestsDir          = KubernetesDir + "/manifests"
	AdminKubeconfig       = KubernetesDir + "/admin.conf"
	SuperAdminKubeconfig  = KubernetesDir + "/super-admin.conf"
	KubeletKubeconfig     = KubernetesDir + "/kubelet.conf"
	KubeletConfig         = "/var/lib/kubelet/config.yaml"
	KubeletInstanceConfig = "/var/lib/kubelet/instance-config.yaml"
	KubeletFlags          = "/var/lib/kubelet/kubeadm-flags.env"
)

// Objects in the cluster.
const (
	ConfigMapName    = "kubeadm-config"
	ClusterConfigKey = "ClusterConfiguration"
	// ControlPlaneRole is the key of both the label and the taint.
	ControlPlaneRole = "node-role.kubernetes.io/control-plane"
	// ComponentLabel and TierLabel are how kubeadm finds its mirror pods.
	ComponentLabel   = "component"
	TierLabel        = "tier"
	ControlPlaneTier = "control-plane"
)

// Ports that kubeadm uses unless told otherwise.
const (
	DefaultAPIPort = 6443
	etcdClientPort = 2379
)

// ManifestPath is where a component's static pod manifest lives.
func ManifestPath(component string) string { return ManifestsDir + "/" + component + ".yaml" }

// MirrorPodName is the name in kube-system of a component's pod on a node.
func MirrorPodName(component, node string) string { return component + "-" + node }
