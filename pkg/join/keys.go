package join

import (
	"bytes"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// external reports whether no peer has the authority's key.
func (j *job) external(authority kubeadm.Authority) bool {
	return !slices.ContainsFunc(j.reachedPeers(), func(p *peer) bool { return p.Files.Has(authority.Key) })
}

// chooseSharedFiles picks the keys and certificates that are copied from the peers.
func (c *candidate) chooseSharedFiles() {
	paths := []string{c.config().PKI("sa.key"), c.config().PKI("sa.pub")}
	var toPlace []string
	for _, authority := range c.config().Authorities() {
		paths = append(paths, authority.Cert)
		if !c.job.external(authority) {
			paths = append(paths, authority.Key)
			continue
		}
		toPlace = append(toPlace, slices.DeleteFunc(slices.Clone(authority.Issued), c.Files.Has)...)
	}
	if len(toPlace) > 0 {
		c.job.Report(check.ExternalCA.Block(c.Name,
			"the cluster's CA is external, so these files must be issued for this node and placed on it first: "+
				strings.Join(toPlace, ", "),
			fmt.Sprintf("have your CA issue them for the name %s and the address %s (`kubeadm certs generate-csr` "+
				"makes the requests), "+
				"place them, and run this command again; the CAs' own certificates and the service account keys are "+
				"copied for you", c.Name, c.address())))
	}
	if serving := c.config().PKI("apiserver.crt"); !c.Files.Has(serving) && len(toPlace) == 0 {
		for _, p := range c.job.reachedPeers() {
			c.job.Report(check.NamesNotInherited(c.Name, p.Machine, p.Files[serving].Data, c.config()))
		}
	}
	for _, path := range paths {
		if file, ok := c.sharedFile(path); ok {
			c.writes = append(c.writes, file)
		}
	}
}

func (c *candidate) sharedFile(path string) (host.File, bool) {
	holders := slices.DeleteFunc(c.job.reachedPeers(), func(p *peer) bool { return !p.Files.Has(path) })
	if len(holders) == 0 {
		c.job.Report(check.SharedFiles.Block(c.Name, "no control-plane node has "+path,
			"restore it on them from a backup"))
		return host.File{}, false
	}
	file := holders[0].Files[path]
	for _, p := range holders[1:] {
		if !samePEM(p.Files[path].Data, file.Data) {
			c.job.Report(check.SharedFiles.Block(c.Name,
				fmt.Sprintf("%s differs between %s and %s", path, holders[0].Name, p.Name),
				"finish the rotation of that key or certificate first"))
		}
	}
	if own, exists := c.Files[path]; exists && !samePEM(own.Data, file.Data) {
		c.job.Report(check.SharedFiles.Block(c.Name, fmt.Sprintf("it has a %s that is not this cluster's", path),
			"move that file away, or replace it with the one from "+holders[0].Name))
	}
	return file, true
}

// samePEM compares the first blocks, since a worker's ca.crt may lack the comments or the chain of the original.
func samePEM(a, b []byte) bool {
	first, _ := pem.Decode(a)
	second, _ := pem.Decode(b)
	if first == nil || second == nil {
		return bytes.Equal(a, b)
	}
	return bytes.Equal(first.Bytes, second.Bytes)
}
