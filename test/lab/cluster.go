//go:build linux

package lab

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// Options describe a cluster. The zero value is one control-plane node with stacked etcd, on IPv4.
type Options struct {
	// Version is a Kubernetes release, such as "1.33.4". Empty means DefaultVersion.
	Version string
	// ControlPlanes is how many control-plane nodes, from n1 on, are Ready when Up returns. Zero means one.
	ControlPlanes int
	// Workers is how many nodes after those are joined with plain kubeadm and Ready when Up returns.
	Workers int
	// CoreDNS installs kubeadm's DNS add-on.
	CoreDNS bool
	// Images are other Kubernetes releases, and EtcdImages etcd releases, whose images every node has from the start.
	Images, EtcdImages []string
	// IPv6 makes a single-stack IPv6 cluster, and DualStack one with both families, of which IPv6 then comes first.
	IPv6, DualStack bool
	// Machine is the number of the node that is a whole machine, with its own kernel and disks, or 0.
	Machine int
	// SELinux gives that machine SELinux, enforcing, in place of AppArmor.
	SELinux bool
	// ExternalEtcd runs etcd on the workstation. Only n1 gets its client certificates, in ExternalEtcdDir.
	ExternalEtcd bool
	// ExternalCA keeps the CAs' keys off the nodes.
	ExternalCA bool
	// NoEndpoint leaves controlPlaneEndpoint unset. The load balancer still runs.
	NoEndpoint bool
	// ClusterConfiguration and KubeletConfiguration are YAML, applied to the lab's defaults as JSON merge patches.
	ClusterConfiguration, KubeletConfiguration string
	// Log receives a line for each step, if it is set.
	Log io.Writer `json:"-"`
}

// Cluster is the lab that is up.
type Cluster struct {
	record record
	log    *logger
	config *rest.Config
	client kubernetes.Interface
}

const recordFormat = 1

// record is state/cluster.json, from which Attach learns what Up made.
type record struct {
	Format     int
	Options    Options
	PauseImage string
}

// Attach returns the lab that is up.
func Attach() (*Cluster, error) {
	if err := Available(); err != nil {
		return nil, err
	}
	stored, err := os.ReadFile(statePath("cluster.json"))
	if errors.Is(err, fs.ErrNotExist) || !exists(netnsPath(workstationNetns)) {
		return nil, fmt.Errorf("no lab is up in %s; start one with `lab up`", Dir())
	}
	if err != nil {
		return nil, err
	}
	c := &Cluster{}
	if err := json.Unmarshal(stored, &c.record); err != nil || c.record.Format != recordFormat {
		return nil, fmt.Errorf("%s is damaged or from another version of the lab; run `lab down`",
			statePath("cluster.json"))
	}
	if err := c.connect(); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Cluster) save() error {
	stored, err := json.Marshal(c.record)
	if err != nil {
		return err
	}
	return writeFile(statePath("cluster.json"), stored, 0o600)
}

func (c *Cluster) connect() (err error) {
	c.config, err = clientcmd.BuildConfigFromFlags("", c.Kubeconfig())
	if err != nil {
		return err
	}
	c.config.Dial = c.Dial
	c.config.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil } //nolint:nilnil // net/http's way to say "no proxy"
	c.config.QPS = -1
	c.client, err = kubernetes.NewForConfig(c.config)
	return err
}

// Kubeconfig returns the path of the admin's kubeconfig, which works only on the workstation.
func (c *Cluster) Kubeconfig() string { return statePath("admin.conf") }

// RESTConfig returns a copy of the admin's configuration, which dials from the workstation.
// client-go's exec and port-forward ignore its dialer: run kubectl through Command for those.
func (c *Cluster) RESTConfig() *rest.Config { return rest.CopyConfig(c.config) }

// Client returns the admin's client.
func (c *Cluster) Client() kubernetes.Interface { return c.client }

// Endpoint returns the host and port in the kubeconfig: the load balancer's or, with NoEndpoint, n1's.
func (c *Cluster) Endpoint() string {
	if c.record.Options.NoEndpoint {
		return c.network().APIServer(1).String()
	}
	return c.LoadBalancer()
}

// LoadBalancer returns the host and port of HAProxy, which serves whichever of n1 to n5 are ready.
func (c *Cluster) LoadBalancer() string { return c.network().LoadBalancer().String() }

// Version returns the Kubernetes version that the cluster was made with, such as "1.33.4".
func (c *Cluster) Version() string { return c.record.Options.Version }

// PauseImage returns an image that every node has. Its /pause sleeps until it is signalled.
func (c *Cluster) PauseImage() string { return c.record.PauseImage }

// Nodes returns the numbers of the nodes that Up joined, the control plane first.
func (c *Cluster) Nodes() []int {
	numbers := make([]int, c.ControlPlanes()+c.record.Options.Workers)
	for i := range numbers {
		numbers[i] = i + 1
	}
	return numbers
}

// ControlPlanes returns how many control-plane nodes Up made.
func (c *Cluster) ControlPlanes() int { return max(1, c.record.Options.ControlPlanes) }

func (c *Cluster) network() network {
	return network{IPv6: c.record.Options.IPv6, DualStack: c.record.Options.DualStack}
}

func (c *Cluster) release(ctx context.Context) (*release, error) {
	return prepare(ctx, c.Version(), c.log)
}

func (c *Cluster) facts() facts {
	return facts{
		Network: c.network(), Version: c.Version(), Minor: minor(c.Version()), PauseImage: c.PauseImage(),
		CgroupV2: cgroupV2(), CoreDNS: c.record.Options.CoreDNS,
	}
}
