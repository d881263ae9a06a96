//go:build linux

package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// balancedNodes is how many nodes files/haproxy.cfg names.
const balancedNodes = 5

// Up builds what is missing and starts a cluster. It refuses if a lab is up already, and leaves none if it fails.
func Up(ctx context.Context, options Options) (*Cluster, error) {
	options.Version = cmp.Or(options.Version, DefaultVersion)
	c := &Cluster{record: record{Format: recordFormat, Options: options}, log: newLogger(options.Log)}
	if err := c.checkOptions(); err != nil {
		return nil, err
	}
	if err := Available(); err != nil {
		return nil, err
	}
	errUp := fmt.Errorf(
		"a lab is up already, or was left behind (network namespace %s, or %s); remove it with `make lab-down`",
		workstationNetns, statePath())
	if exists(netnsPath(workstationNetns)) {
		return nil, errUp
	}
	r, err := c.release(ctx)
	if err != nil {
		return nil, err
	}
	if _, err := c.containerdRoot(ctx, r); err != nil {
		return nil, err
	}
	c.record.PauseImage = r.images["pause"]
	if err := os.Mkdir(statePath(), 0o700); errors.Is(err, fs.ErrExist) {
		return nil, errUp
	} else if err != nil {
		return nil, err
	}
	if err := c.start(ctx, r); err != nil {
		return nil, errors.Join(err, down(context.WithoutCancel(ctx)))
	}
	c.log.printf("the cluster is up at %s", c.Endpoint())
	return c, nil
}

func (c *Cluster) checkOptions() error {
	options := c.record.Options
	if options.ControlPlanes < 0 || options.ControlPlanes > balancedNodes {
		return fmt.Errorf("%d control-plane nodes: the load balancer serves 1 to %d",
			options.ControlPlanes, balancedNodes)
	}
	if options.ControlPlanes > 1 && options.NoEndpoint {
		return errors.New("kubeadm joins no control-plane node to a cluster without a controlPlaneEndpoint")
	}
	if room := MaxNodes - c.ControlPlanes(); options.Workers < 0 || options.Workers > room {
		return fmt.Errorf("%d workers: the lab has room for 0 to %d", options.Workers, room)
	}
	if options.Machine == 1 || options.Machine < 0 || options.Machine > MaxNodes {
		return fmt.Errorf("node %d cannot be the whole machine: choose one from 2 to %d", options.Machine, MaxNodes)
	}
	if err := checkVersion(c.Version()); err != nil {
		return err
	}
	_, err := c.initConfig(c.Node(1), "")
	return err
}

func (c *Cluster) start(ctx context.Context, r *release) error {
	if err := c.startWorkstation(ctx, r); err != nil {
		return err
	}
	c.log.printf("booting %d node(s) of Kubernetes %s", len(c.Nodes()), c.Version())
	err := c.onEveryNode(ctx, func(ctx context.Context, n int) error {
		node, err := c.Boot(ctx, n)
		if err != nil || n > 1 {
			return err
		}
		return node.explain(ctx, c.initialize(ctx, r, node))
	})
	if err != nil {
		return err
	}
	err = c.onEveryNode(ctx, func(ctx context.Context, n int) error {
		switch {
		case n == 1:
			return c.awaitNode(ctx, c.Node(1), true)
		case n > c.ControlPlanes():
			_, err := c.JoinWorker(ctx, n)
			return err
		case n == 2:
			return c.joinControlPlanes(ctx)
		}
		return nil
	})
	if err != nil {
		return err
	}
	// No pod can be made in a namespace before this exists.
	err = eventually(ctx, readyTimeout, "the default service account", func(ctx context.Context) error {
		_, err := c.client.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
		return err
	})
	if err != nil {
		return err
	}
	if c.record.Options.CoreDNS {
		if err := c.awaitCoreDNS(ctx); err != nil {
			return err
		}
	}
	return c.save()
}

// joinControlPlanes joins one node at a time, since etcd takes one learner.
func (c *Cluster) joinControlPlanes(ctx context.Context) error {
	for n := 2; n <= c.ControlPlanes(); n++ {
		if _, err := c.JoinControlPlane(ctx, n); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) onEveryNode(ctx context.Context, do func(ctx context.Context, n int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, n := range c.Nodes() {
		group.Go(func() error { return do(ctx, n) })
	}
	return group.Wait()
}

func (c *Cluster) startWorkstation(ctx context.Context, r *release) error {
	if err := c.network().createWorkstation(ctx); err != nil {
		return err
	}
	if err := os.Mkdir(statePath("bin"), 0o755); err != nil {
		return err
	}
	if err := os.Symlink(filepath.Join(r.binaries, "kubectl"), statePath("bin", "kubectl")); err != nil {
		return err
	}
	return c.startLoadBalancer(ctx, "files/haproxy.cfg")
}

// initialize runs kubeadm init, and connects to the result.
func (c *Cluster) initialize(ctx context.Context, r *release, node *Node) error {
	if c.record.Options.ExternalEtcd {
		if err := c.startExternalEtcd(ctx, r, node); err != nil {
			return err
		}
	}
	if c.record.Options.ExternalCA {
		if err := c.issueControlPlaneFiles(ctx, node, "super-admin.conf", "kubelet.conf"); err != nil {
			return err
		}
	}
	config, err := c.initConfig(node, "")
	if err != nil {
		return err
	}
	if err := node.WriteFile(ctx, InitConfigPath, config, 0o600); err != nil {
		return err
	}
	c.log.printf("kubeadm init on %s", node.Name)
	if _, err := node.Run(ctx, "kubeadm", "init", "--config", InitConfigPath, "--skip-token-print"); err != nil {
		return err
	}
	kubeconfig, err := node.ReadFile(ctx, "/etc/kubernetes/admin.conf")
	if err != nil {
		return err
	}
	if err := writeFile(c.Kubeconfig(), kubeconfig, 0o600); err != nil {
		return err
	}
	if err := c.connect(); err != nil {
		return err
	}
	// Like any cluster more than a day old, this one has no bootstrap token, so tests can tell when one is left behind.
	return c.secrets().DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{
		FieldSelector: "type=" + bootstrapTokenType,
	})
}
