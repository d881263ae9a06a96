//go:build e2e && linux

package faults

import (
	"regexp"
	"slices"
	"strconv"
	"time"
)

var (
	nodePrefix = regexp.MustCompile(`^n(\d): `)
	// Versions, addresses, ids and paths differ between runs of one step.
	particular = regexp.MustCompile(`\S*\d\S*`)
	// These steps only read, or write only a ConfigMap. Any other, such as a new one, gets every fault.
	harmless = regexp.MustCompile(`^(save and verify a snapshot|note .*in the journal|drop .* from the journal|` +
		`verify the rest of the control plane|copy ConfigMap|rewrite kubeadm-config|create ClusterRoleBinding|` +
		`see that (other nodes reach|a client accepts|new pods)|close the journal|write the endpoint to ConfigMap)`)
)

// step is a line of a plan.
type step string

// kind is what the step has in common with itself on another node, or in another run.
func (s step) kind() string {
	return particular.ReplaceAllString(nodePrefix.ReplaceAllString(string(s), ""), "X")
}

// node is 0 for a step of the whole cluster.
func (s step) node() int {
	if match := nodePrefix.FindStringSubmatch(string(s)); match != nil {
		number, _ := strconv.Atoi(match[1]) // a digit
		return number
	}
	return 0
}

// pace is what earlier runs have shown of a command's steps. The plugin prints only their ends, so the
// beginning of one has to be worked out from the ends of others.
type pace struct {
	shortest map[string]time.Duration
	// beside holds pairs of kinds of which the first is planned earlier, but runs on after the second has begun.
	beside map[[2]string]bool
}

func newPace() pace { return pace{shortest: map[string]time.Duration{}, beside: map[[2]string]bool{}} }

// Progress is rounded to a tenth of a second.
const rounding = 150 * time.Millisecond

// learn takes a run, or the part of one, that no fault has disturbed.
func (p pace) learn(r *run, resumed bool) {
	for i, s := range r.plan {
		if !r.hasEnded(s) {
			continue
		}
		own := r.ended[s]
		// A resumed step may find little left to do.
		if known, seen := p.shortest[s.kind()]; !seen || !resumed && own.ended.Sub(own.began) < known {
			p.shortest[s.kind()] = own.ended.Sub(own.began)
		}
		for _, earlier := range r.plan[:i] {
			if other := r.ended[earlier].ended; other.IsZero() || other.After(own.ended) ||
				other.After(own.began.Add(rounding)) {
				p.beside[[2]string{earlier.kind(), s.kind()}] = true
			}
		}
	}
}

// hasBegun reports that all that the step waits for has ended.
func (p pace) hasBegun(r *run, s step) bool {
	return !slices.ContainsFunc(r.plan[:slices.Index(r.plan, s)], func(earlier step) bool {
		return !r.hasEnded(earlier) && !p.beside[[2]string{earlier.kind(), s.kind()}]
	})
}

// depth is how long after its beginning a step is struck: at once if it is short, or has never been timed.
func (p pace) depth(s step, share float64) time.Duration {
	if took := p.shortest[s.kind()]; took > 3*rounding {
		return time.Duration(share * float64(took))
	}
	return 0
}
