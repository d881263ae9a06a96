package kubeadm

import (
	"fmt"
	"maps"
	"net/netip"
	"time"

	"sigs.k8s.io/yaml"
)

// NodeIdentity is what kubeadm needs to know about one control-plane node.
type NodeIdentity struct {
	Name      string
	Endpoint  netip.AddrPort
	CRISocket string
	// HealthTimeout is controlPlaneComponentHealthCheck, from which kubeadm makes the startup probes.
	// Zero means its default. Only v1beta4 has it.
	HealthTimeout time.Duration
}

type nodeDocument struct {
	APIVersion       string            `json:"apiVersion"`
	Kind             string            `json:"kind"`
	NodeRegistration nodeRegistration  `json:"nodeRegistration"`
	LocalAPIEndpoint *apiEndpoint      `json:"localAPIEndpoint,omitempty"`
	ControlPlane     *joinPlane        `json:"controlPlane,omitempty"`
	Discovery        *discovery        `json:"discovery,omitempty"`
	Patches          *patchesDir       `json:"patches,omitempty"`
	Timeouts         map[string]string `json:"timeouts,omitempty"`
}

type nodeRegistration struct {
	Name      string `json:"name"`
	CRISocket string `json:"criSocket,omitempty"`
}

type apiEndpoint struct {
	AdvertiseAddress string `json:"advertiseAddress"`
	BindPort         uint16 `json:"bindPort"`
}

type joinPlane struct {
	LocalAPIEndpoint *apiEndpoint `json:"localAPIEndpoint"`
}

type discovery struct {
	File struct {
		KubeConfigPath string `json:"kubeConfigPath"`
	} `json:"file"`
}

type patchesDir struct {
	Directory string `json:"directory"`
}

// InitConfig is the file for `kubeadm init phase` on a node, with the patches in the given directory.
func InitConfig(cluster ClusterConfiguration, node NodeIdentity, patches string) ([]byte, error) {
	document := node.document(cluster, "InitConfiguration")
	document.LocalAPIEndpoint = node.apiEndpoint()
	document.Patches = &patchesDir{Directory: patches}
	if node.HealthTimeout > 0 && cluster.APIVersion == V1beta4 {
		document.Timeouts = map[string]string{"controlPlaneComponentHealthCheck": node.HealthTimeout.String()}
	}
	text, err := yaml.Marshal(document)
	if err != nil {
		return nil, err
	}
	clusterText, err := cluster.WithoutRemovedGates()
	return fmt.Appendf(text, "---\n%s\n", clusterText), err
}

// WithoutRemovedGates is Text without the gates that kubeadm tolerates in its ConfigMap, but refuses in a file.
func (c ClusterConfiguration) WithoutRemovedGates() ([]byte, error) {
	release, err := ReleaseOf(c.KubernetesVersion)
	if err != nil {
		return nil, err
	}
	kept := maps.Clone(c.FeatureGates)
	maps.DeleteFunc(kept, func(gate string, _ bool) bool { return release.reached(gates[gate].removed) })
	if len(kept) == len(c.FeatureGates) {
		return []byte(c.Text), nil
	}
	var fields map[string]any
	if err := yaml.Unmarshal([]byte(c.Text), &fields); err != nil {
		return nil, err
	}
	fields["featureGates"] = kept
	return yaml.Marshal(fields)
}

// JoinConfig is the file for `kubeadm join phase` on a worker. Discovery uses the kubelet's own
// credentials, so no token is needed.
func JoinConfig(cluster ClusterConfiguration, node NodeIdentity) ([]byte, error) {
	document := node.document(cluster, "JoinConfiguration")
	document.ControlPlane = &joinPlane{LocalAPIEndpoint: node.apiEndpoint()}
	document.Discovery = &discovery{}
	document.Discovery.File.KubeConfigPath = KubeletKubeconfig
	return yaml.Marshal(document)
}

func (n NodeIdentity) document(cluster ClusterConfiguration, kind string) nodeDocument {
	return nodeDocument{
		APIVersion:       cluster.APIVersion,
		Kind:             kind,
		NodeRegistration: nodeRegistration{Name: n.Name, CRISocket: n.CRISocket},
	}
}

func (n NodeIdentity) apiEndpoint() *apiEndpoint {
	return &apiEndpoint{AdvertiseAddress: n.Endpoint.Addr().String(), BindPort: n.Endpoint.Port()}
}
