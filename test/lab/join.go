//go:build linux

package lab

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The preflight checks that plain kubeadm needs waived in the lab, as values for --ignore-preflight-errors.
const (
	JoinPreflightErrors    = "SystemVerification"
	UpgradePreflightErrors = "SystemVerification,CoreDNSUnsupportedPlugins,CoreDNSMigration"

	externalCAPreflightErrors = "FileAvailable--etc-kubernetes-kubelet.conf"
)

// JoinWorker joins node n with plain kubeadm, booting it if need be, and returns when it is Ready.
// It leaves no bootstrap token.
func (c *Cluster) JoinWorker(ctx context.Context, n int) (*Node, error) {
	return c.join(ctx, n, false)
}

// JoinControlPlane joins node n with plain `kubeadm join --control-plane`, booting it if need be, and returns when
// it and its static pods are Ready. It leaves no bootstrap token and no kubeadm-certs Secret.
func (c *Cluster) JoinControlPlane(ctx context.Context, n int) (*Node, error) {
	return c.join(ctx, n, true)
}

// JoinCommand returns the arguments of a plain kubeadm join, and makes the token that they name. For a control-plane
// node it also uploads the certificates, which voids the command that it returned before. With ExternalCA it uploads
// nothing: call PlaceExternalCAFiles first.
func (c *Cluster) JoinCommand(ctx context.Context, controlPlane bool) ([]string, error) {
	argv, _, err := c.joinCommand(ctx, controlPlane)
	return argv, err
}

func (c *Cluster) join(ctx context.Context, n int, controlPlane bool) (*Node, error) {
	node, err := c.Boot(ctx, n)
	if err != nil {
		return nil, err
	}
	if c.record.Options.ExternalCA {
		if controlPlane {
			err = c.PlaceExternalCAFiles(ctx, n)
		} else {
			err = c.issueKubeletConf(ctx, node)
		}
		if err != nil {
			return nil, err
		}
	}
	argv, secrets, err := c.joinCommand(ctx, controlPlane)
	if err == nil {
		c.log.printf("kubeadm join on %s", node.Name)
		_, err = node.Run(ctx, argv...)
	}
	if err == nil {
		err = c.awaitNode(ctx, node, controlPlane)
	}
	if err := errors.Join(node.explain(ctx, err), c.deleteSecrets(ctx, secrets)); err != nil {
		return nil, err
	}
	return node, nil
}

// joinCommand also returns the names of the Secrets that it made in kube-system, even if it fails.
func (c *Cluster) joinCommand(ctx context.Context, controlPlane bool) (argv, secrets []string, err error) {
	pin, err := c.caPin()
	if err != nil {
		return nil, nil, err
	}
	token := newBootstrapToken()
	secrets = []string{token.secretName()}
	if err := c.publish(ctx, token); err != nil {
		return nil, secrets, err
	}
	waived := JoinPreflightErrors
	if c.record.Options.ExternalCA {
		waived += "," + externalCAPreflightErrors
	}
	argv = []string{
		"kubeadm", "join", c.Endpoint(), "--token", token.String(), "--discovery-token-ca-cert-hash", pin,
		"--ignore-preflight-errors=" + waived,
	}
	if minor(c.Version()) == 30 {
		argv = append(argv, "--skip-phases=preflight") // that kubeadm cannot check images without crictl
	}
	if !controlPlane {
		return argv, secrets, nil
	}
	argv = append(argv, "--control-plane")
	if c.record.Options.ExternalCA {
		return argv, secrets, nil
	}
	key, uploaded, err := c.uploadCertificates(ctx)
	return append(argv, "--certificate-key", key), append(secrets, uploaded...), err
}

// uploadCertificates runs kubeadm's upload-certs phase with the cluster's current configuration.
func (c *Cluster) uploadCertificates(ctx context.Context) (key string, secrets []string, err error) {
	node, err := c.liveControlPlaneNode(ctx)
	if err != nil {
		return "", nil, err
	}
	config, err := c.client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, "kubeadm-config", metav1.GetOptions{})
	if err != nil {
		return "", nil, err
	}
	cmd := node.Command(ctx, "kubeadm", "init", "phase", "upload-certs", "--upload-certs", "--config", "/dev/stdin")
	cmd.Stdin = strings.NewReader(config.Data["ClusterConfiguration"])
	printed, err := output(cmd)
	if err != nil {
		return "", nil, err
	}
	printed = strings.TrimSpace(printed)
	key = printed[strings.LastIndex(printed, "\n")+1:]
	uploaded, err := c.secrets().Get(ctx, "kubeadm-certs", metav1.GetOptions{})
	if err != nil {
		return "", nil, err
	}
	secrets = []string{uploaded.Name}
	for _, owner := range uploaded.OwnerReferences {
		secrets = append(secrets, owner.Name)
	}
	return key, secrets, nil
}

func (c *Cluster) liveControlPlaneNode(ctx context.Context) (*Node, error) {
	registered, err := c.client.CoreV1().Nodes().List(ctx, metav1.ListOptions{
		LabelSelector: "node-role.kubernetes.io/control-plane",
	})
	if err != nil {
		return nil, err
	}
	var names []string
	for _, node := range registered.Items {
		names = append(names, node.Name)
	}
	for n := 1; n <= MaxNodes; n++ {
		if node := c.Node(n); slices.Contains(names, node.Name) {
			if _, err := node.Run(ctx, "test", "-e", "/etc/kubernetes/admin.conf"); err == nil {
				return node, nil
			}
		}
	}
	return nil, fmt.Errorf("none of the control-plane nodes %v is running and has an admin.conf", names)
}
