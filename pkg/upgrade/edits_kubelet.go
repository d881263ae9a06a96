package upgrade

import (
	"bytes"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/redact"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

func (n *node) judgeKubeletEdits(next rendering) (kept bool, err error) {
	live := n.Files[kubeadm.KubeletConfig]
	if n.written.matches(live) || !n.remakes(kubeadm.KubeletConfig) {
		return false, nil
	}
	patch, err := n.kubeletEdits(next)
	if err != nil {
		n.job.Report(check.KubeletFiles.Block(n.Name,
			kubeadm.KubeletConfig+" cannot be searched for hand edits: "+err.Error(),
			"repair it, or pass --discard-edits"))
	}
	if patch == nil {
		return false, nil
	}
	edits := strings.Join(strings.Fields(redact.Text(string(patch))), " ")
	if n.job.options.onlyWhatIsAsked() && n.job.next.Kubelet == "" &&
		len(staticpod.Patches{}.Merged(n.job.options.Patches, false)) == 0 {
		n.leave(kubeadm.KubeletConfig, edits)
		n.untouched = append(n.untouched, kubeadm.KubeletConfig)
		return false, nil
	}
	n.handEdits = append(n.handEdits, HandEdit{
		Path: kubeadm.KubeletConfig, Edits: edits, ToKeep: toKeep(showPatch("kubeletconfiguration+merge.yaml", patch)),
	})
	problem := "hand edits to " + kubeadm.KubeletConfig + ": " + edits
	if !n.job.options.KeepEdits {
		n.job.Report(check.HandEdits.Block(n.Name, n.job.noun()+" would erase "+problem,
			editsCure+kubeletConfigMap+showPatch("kubeletconfiguration+merge.yaml", patch)))
		return false, nil
	}
	n.patches = n.patches.With(staticpod.KeptKubeletEdits, patch)
	n.job.Report(check.HandEdits.Warn(n.Name, n.job.noun()+" keeps "+problem,
		"nothing: they become a patch in "+staticpod.PatchesDir))
	return true, nil
}

// kubeletEdits returns, as a patch, the hand edits that the next rendering would erase. A file that is as an earlier
// stored configuration made it has none: its node was away when that was changed.
func (n *node) kubeletEdits(next rendering) ([]byte, error) {
	// Before 1.32, migrate-config writes the socket to a file that kubeadm then remakes without it,
	// and so keeps the flag.
	var overridden []string
	if bytes.Contains(n.Files[kubeadm.KubeletFlags].Data, []byte("--container-runtime-endpoint")) {
		overridden = append(overridden, "containerRuntimeEndpoint")
	}
	since := func(stored string) ([]byte, error) {
		// The socket is kubeadm's own doing, wherever it is set.
		origin, err := n.remembered.PatchKubeletConfig([]byte(stored), kubeadm.InstanceConfig(n.identity.CRISocket))
		if err != nil {
			return nil, err
		}
		return staticpod.KubeletEditsErasedBy(origin, n.Files[kubeadm.KubeletConfig].Data,
			next.files[kubeadm.KubeletConfig].Data, overridden...)
	}
	patch, err := since(n.job.stored.Kubelet)
	if patch == nil {
		return nil, err
	}
	earlier, err := n.job.earlierKubeletConfigs()
	for _, data := range earlier {
		if edits, unreadable := since(data[kubeletConfigKey]); edits == nil && unreadable == nil {
			return nil, nil
		}
	}
	return patch, err
}
