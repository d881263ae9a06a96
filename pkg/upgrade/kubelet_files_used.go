package upgrade

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"slices"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

//go:embed kubelet_files_used.sh
var usedConfigScript string

// findForeignConfig notes the file that the kubelet reads in place of kubeadm's, as under Kubespray, if any.
// Its path is empty if the kubelet has only flags.
func (n *node) findForeignConfig(ctx context.Context) error {
	n.foreign = nil
	output, err := n.Host.Run(ctx, host.Script{
		Name: "find-kubelet-config", Text: usedConfigScript, Args: []string{kubeadm.KubeletConfig},
	})
	if err != nil || len(output) == 0 {
		return err
	}
	path, content, _ := bytes.Cut(output, []byte("\n"))
	n.foreign = new(host.NewFile(string(path), content, 0o600))
	return nil
}

// checkUnusedConfig reports settings that would be written to a file that the kubelet does not read.
func checkUnusedConfig(node, used string, patches staticpod.Patches, rewritten bool) check.Findings {
	problem := "its kubelet reads " + cmp.Or(used, "no configuration file") + ", not " + kubeadm.KubeletConfig
	cure := "make the change where the kubelet's settings come from, or start it with --config=" + kubeadm.KubeletConfig
	switch {
	case slices.ContainsFunc(patches.Names(), func(name string) bool {
		return strings.HasPrefix(name, "kubeletconfiguration")
	}):
		return check.KubeletConfigUnused.Block(node,
			problem+", so the kubeletconfiguration patches in --patches would do nothing", cure)
	case rewritten:
		return check.KubeletConfigUnused.Warn(node,
			problem+", so what is changed in the latter has no effect", cure)
	}
	return nil
}
