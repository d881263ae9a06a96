package controlplane

import (
	"bytes"
	"context"
	_ "embed"
	"fmt"
	"time"

	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

//go:embed renew.sh
var renewScript string

// RSA-4096 keys take a while on a small machine.
const renewTimeout = 5 * time.Minute

// Renewal is certificates that have been renewed, but are not yet in use.
type Renewal struct {
	// Files maps each destination to its staged source.
	Files map[string]string
	// NeedsKubeletBinding means that the API server may lose its rights on kubelets without kubeadm's binding.
	NeedsKubeletBinding bool
}

// StageRenewal has a kubeadm renew the given certificates, keys and kubeconfigs into dir, and leaves the
// live ones alone. Those of an external CA are staged as they are.
func StageRenewal(ctx context.Context, on *host.Host, program string, config kubeadm.ClusterConfiguration, node kubeadm.NodeIdentity, dir string, paths []string) (Renewal, error) {
	text, err := kubeadm.InitConfig(config, node, "")
	if err != nil {
		return Renewal{}, err
	}
	output, err := on.Run(ctx, host.Script{
		Name: "renew-certificates", Text: renewScript, Args: append([]string{program, config.CertificatesDir, dir}, paths...),
		Stdin: text, Timeout: renewTimeout,
	})
	renewal := Renewal{Files: map[string]string{}, NeedsKubeletBinding: bytes.Contains(output, []byte("binding"))}
	for i, path := range paths {
		renewal.Files[path] = fmt.Sprintf("%s/%d", dir, i)
	}
	return renewal, err
}
