package join

import (
	"bytes"
	"fmt"
	"maps"
	"path"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

// choosePatches sets the node's patches: every peer's remembered ones, and over them, by file name, the
// user's. It returns those that come from peers. A peer's hand edits to its kubelet are that machine's own.
func (c *candidate) choosePatches() (inherited staticpod.Patches, err error) {
	own := c.job.options.Patches
	if own == nil && c.resumed {
		own, err = staticpod.RememberedPatches(c.Files)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", c.Name, err)
		}
		delete(own, staticpod.KeptKubeletEdits) // the kubelet's config has them already
	}
	inherited = staticpod.Patches{}
	source := map[string]string{}
	for _, p := range c.job.reachedPeers() {
		for _, name := range p.patches.Names() {
			text, cure := p.patches[name], fmt.Sprintf("pass --patches with a %s that is right for %s", name, c.Name)
			switch _, replaced := own[name]; {
			case replaced, name == staticpod.KeptKubeletEdits:
			case staticpod.MentionsAddress(string(text), p.identity.Endpoint.Addr()):
				c.job.Report(check.CarryOver.Block(c.Name,
					fmt.Sprintf("%s's remembered patch %s names that node's own address", p.Name, name), cure))
			case source[name] == "":
				inherited[name], source[name] = text, p.Name
			case !bytes.Equal(inherited[name], text):
				c.job.Report(check.PeersDiffer.Block(c.Name,
					fmt.Sprintf("%s and %s remember different patches named %s", source[name], p.Name, name), cure))
			}
		}
	}
	c.patches = maps.Clone(inherited)
	maps.Copy(c.patches, own)
	for _, name := range c.patches.Names() {
		c.result.Patches = append(c.result.Patches, Patch{Name: name, From: source[name]})
	}
	// On a second run the file is patched already, and a JSON patch need not apply twice.
	if c.found[kubeletGuard] == "" && !c.record.Committed {
		if _, err := c.patchedKubeletConfig(c.Files[kubeadm.KubeletConfig].Data); err != nil {
			c.job.Report(check.Render.Block(c.Name, err.Error(), "correct the patch"))
		}
	}
	return inherited, nil
}

// stalePatches are the files that the node remembers from an earlier time, other than its edits to its kubelet.
func (c *candidate) stalePatches() (paths []string) {
	for _, file := range c.Files.Below(staticpod.PatchesDir) {
		name := path.Base(file.Path)
		if _, chosen := c.patches[name]; file.Kind == host.Regular && !chosen && name != staticpod.KeptKubeletEdits {
			paths = append(paths, file.Path)
		}
	}
	return paths
}

func (c *candidate) patchedKubeletConfig(original []byte) ([]byte, error) {
	return c.patches.PatchKubeletConfig(original, c.Files[kubeadm.KubeletInstanceConfig].Data)
}
