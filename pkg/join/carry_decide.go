package join

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/host"
)

// peerFile is a file as the first peer that has it has it.
type peerFile struct {
	host.File
	from *peer
	// conflicting is a peer whose copy is different, if there is one.
	conflicting *peer
}

func (c *candidate) onPeers(path string, read inventory) (file peerFile, found bool) {
	for i, p := range c.job.reachedPeers() {
		switch theirs, has := read[i][path]; {
		case has && !found:
			file, found = peerFile{File: theirs, from: p}, true
		case has && !bytes.Equal(theirs.Data, file.Data):
			file.conflicting = p
		}
	}
	return file, found
}

// decide returns what to write at a path, if anything. It never replaces what the node has with something else.
// A scratch path is one that a component writes to, so it starts empty.
func (c *candidate) decide(path string, read inventory, scratch bool) (peerFile, bool) {
	file, found := c.onPeers(path, read)
	own, present := read.own()[path]
	switch {
	case !found:
		return file, false
	case file.Kind == host.Directory:
		// What an interrupted run made may be put back by its guard before this run gets there.
		return file, !present || c.resumed
	case file.Kind == host.Regular && !scratch && file.Size <= host.MaxFileSize:
		return c.decideContent(file, own, present)
	case present:
		return file, false
	case file.Kind == host.Special:
		c.cannotCarry(fmt.Sprintf("%s uses the socket or device %s, which this node lacks", file.from.Name, path),
			"start the program behind it, such as a KMS plugin, on "+c.Name)
	case scratch:
		file.Data = nil
		return file, true
	default:
		c.cannotCarry(fmt.Sprintf("%s on %s is too large to carry over", path, file.from.Name), "put it on "+c.Name)
	}
	return file, false
}

func (c *candidate) decideContent(file peerFile, own host.File, present bool) (peerFile, bool) {
	place, forEndpoint := "put the right one on "+c.Name, c.servesEndpoint(file.Path)
	if forEndpoint {
		file.Data = adaptedForEndpoint(file.Data)
	}
	mayBeOwn := forEndpoint || file.conflicting != nil || slices.Contains(c.config().SharedFiles(), file.Path)
	switch {
	case present && bytes.Equal(own.Data, file.Data):
		return file, true
	case present && mayBeOwn:
		return file, false
	case present:
		c.disputed = append(c.disputed, file.Path)
		c.cannotCarry(fmt.Sprintf("it has a %s that differs from the one on %s", file.Path, file.from.Name),
			"move it away to get the control plane's")
		return file, false
	case forEndpoint:
		if problem := c.endpointConfigProblem(file.Data, file.from); problem != "" {
			c.cannotCarry(fmt.Sprintf("%s on %s %s", file.Path, file.from.Name, problem),
				place+", and adjust the other nodes' if they list each other")
			c.dropEndpointPodsOf(file.Path)
			return file, false
		}
	case file.conflicting != nil:
		c.job.Report(check.PeersDiffer.Block(c.Name,
			fmt.Sprintf("%s differs between %s and %s", file.Path, file.from.Name, file.conflicting.Name),
			fmt.Sprintf("make them alike, or %s; --ignore-checks=%s follows %s",
				place, check.PeersDiffer, file.from.Name)))
	}
	return file, true
}
