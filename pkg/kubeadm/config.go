package kubeadm

import (
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

// ClusterConfiguration is the part of kubeadm's type that cpjoin reads, in v1beta3 or v1beta4.
// kubeadm itself is always given Text, so fields that are not listed here are never lost.
type ClusterConfiguration struct {
	Text string `json:"-"`

	APIVersion           string          `json:"apiVersion"`
	KubernetesVersion    string          `json:"kubernetesVersion"`
	ControlPlaneEndpoint string          `json:"controlPlaneEndpoint"`
	CertificatesDir      string          `json:"certificatesDir"`
	ImageRepository      string          `json:"imageRepository"`
	FeatureGates         map[string]bool `json:"featureGates"`
	Networking           Networking      `json:"networking"`
	APIServer            Component       `json:"apiServer"`
	ControllerManager    Component       `json:"controllerManager"`
	Scheduler            Component       `json:"scheduler"`
	Etcd                 EtcdConfig      `json:"etcd"`
}

// Networking holds the cluster's subnets, each a comma-separated list.
type Networking struct {
	ServiceSubnet string `json:"serviceSubnet"`
	PodSubnet     string `json:"podSubnet"`
	DNSDomain     string `json:"dnsDomain"`
}

// Component is the configuration of one static pod.
type Component struct {
	ExtraArgs    Args    `json:"extraArgs"`
	ExtraVolumes []Named `json:"extraVolumes"`
	ExtraEnvs    []Named `json:"extraEnvs"`
	// CertSANs, which only the API server has, are further names for its serving certificate.
	CertSANs []string `json:"certSANs"`
}

// EtcdConfig has External set when etcd runs outside the cluster.
type EtcdConfig struct {
	Local    LocalEtcd     `json:"local"`
	External *ExternalEtcd `json:"external"`
}

// LocalEtcd configures stacked etcd.
type LocalEtcd struct {
	DataDir        string   `json:"dataDir"`
	ImageTag       string   `json:"imageTag"`
	ServerCertSANs []string `json:"serverCertSANs"`
	PeerCertSANs   []string `json:"peerCertSANs"`
	ExtraArgs      Args     `json:"extraArgs"`
	ExtraEnvs      []Named  `json:"extraEnvs"`
}

// Named is an entry of a list, of which only the name is read.
type Named struct {
	Name string `json:"name"`
}

// ExternalEtcd says how the API servers reach an etcd that kubeadm does not manage.
type ExternalEtcd struct {
	Endpoints []string `json:"endpoints"`
	CAFile    string   `json:"caFile"`
	CertFile  string   `json:"certFile"`
	KeyFile   string   `json:"keyFile"`
}

// Arg is one entry of extraArgs.
type Arg struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Args reads both v1beta3's map and v1beta4's list.
type Args []Arg

// UnmarshalJSON implements json.Unmarshaler.
func (a *Args) UnmarshalJSON(data []byte) error {
	var byName map[string]string
	if json.Unmarshal(data, &byName) != nil {
		return json.Unmarshal(data, (*[]Arg)(a))
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		*a = append(*a, Arg{Name: name, Value: byName[name]})
	}
	return nil
}

// ParseClusterConfiguration reads the text under ClusterConfigKey, and fills in kubeadm's defaults.
func ParseClusterConfiguration(text string) (ClusterConfiguration, error) {
	config := ClusterConfiguration{Text: text}
	if err := yaml.Unmarshal([]byte(text), &config); err != nil {
		return ClusterConfiguration{}, fmt.Errorf("reading the ClusterConfiguration: %w", err)
	}
	if !strings.HasPrefix(config.APIVersion, "kubeadm.k8s.io/") {
		return ClusterConfiguration{}, fmt.Errorf("the ClusterConfiguration has apiVersion %q, which is not kubeadm's",
			config.APIVersion)
	}
	setDefault(&config.CertificatesDir, KubernetesDir+"/pki")
	setDefault(&config.Networking.ServiceSubnet, "10.96.0.0/12")
	setDefault(&config.Networking.DNSDomain, "cluster.local")
	setDefault(&config.ImageRepository, "registry.k8s.io")
	setDefault(&config.Etcd.Local.DataDir, "/var/lib/etcd")
	return config, nil
}

func setDefault(field *string, value string) {
	if *field == "" {
		*field = value
	}
}

// StackedEtcd reports whether etcd runs on the control-plane nodes.
func (c ClusterConfiguration) StackedEtcd() bool { return c.Etcd.External == nil }

// Components lists the static pods of a control-plane node, in the order in which they start.
func (c ClusterConfiguration) Components() []string {
	if c.StackedEtcd() {
		return []string{Etcd, APIServer, ControllerManager, Scheduler}
	}
	return []string{APIServer, ControllerManager, Scheduler}
}

// ExtraArgs returns a component's cluster-wide arguments.
func (c ClusterConfiguration) ExtraArgs(component string) Args {
	return c.Component(component).ExtraArgs
}

// Component returns what the configuration adds to a component's static pod.
func (c ClusterConfiguration) Component(name string) Component {
	return map[string]Component{
		APIServer:         c.APIServer,
		ControllerManager: c.ControllerManager,
		Scheduler:         c.Scheduler,
		Etcd:              {ExtraArgs: c.Etcd.Local.ExtraArgs, ExtraEnvs: c.Etcd.Local.ExtraEnvs},
	}[name]
}

// Endpoint splits controlPlaneEndpoint. The port is "" where kubeadm would use each node's bind port.
func (c ClusterConfiguration) Endpoint() (host, port string) {
	host, port, err := net.SplitHostPort(c.ControlPlaneEndpoint)
	if err != nil {
		return strings.Trim(c.ControlPlaneEndpoint, "[]"), ""
	}
	return host, port
}
