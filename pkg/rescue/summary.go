//go:build linux

package rescue

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/operation"
)

func (f *facts) summary(d decision) []operation.Section {
	e := &f.etcd
	var sections []operation.Section
	if e.status == nil && len(e.peers) > 0 || d.remedy == restoreSnapshot && len(e.peers) > 0 {
		rows := []string{"MEMBER\tPEER URL\tSTATE"}
		for _, p := range e.peers {
			rows = append(rows, fmt.Sprintf("%s\t%s\t%s", p, p.URL, p.State))
		}
		sections = append(sections, operation.Table("etcd's other members", rows))
	}
	data := operation.Section{Title: "etcd goes on as one member, on " + f.node}
	switch d.remedy {
	case goOnAlone:
		data.Addf("from its own data, which ends at revision %d", e.data.Revision)
		if !e.data.Written.IsZero() {
			data.Addf("its last write was at %s", ago(f.now, e.data.Written))
		}
		data.Addf("it lacks whatever the others accepted after that; a few seconds at most, if the cluster failed then")
	case restoreSnapshot:
		data.Addf("from %s, of %s", f.source.path, ago(f.now, f.source.record.Time))
		data.Addf("all that was written after its revision, %d, leaves the cluster", f.source.contents.Revision)
		if m := f.source.machine; m != nil {
			data.Addf("this machine becomes the control-plane node %s, at %s, with the manifests of %s", f.node,
				m.endpoint, m.pki.Node)
		}
	case putBack:
		data = operation.Section{Title: "This machine was stopped", Lines: []string{"Its control plane is restored."}}
	default:
		return sections
	}
	return append(sections, data)
}

func (r *Run) conclusion() (lines []string) {
	switch {
	case r.options.Stop && r.Mended():
		lines = append(lines, fmt.Sprintf("Stopped: %s, at revision %d. Now run rescue where etcd is to go on.",
			r.result.Node, r.state.Stopped.Announcement.Revision))
	case r.healthy && len(r.unasked) > 0:
		lines = append(lines, "Nothing is left to repair on "+r.result.Node+", but the health of "+
			strings.Join(r.unasked, " and ")+" is not known.")
	case r.healthy && (r.Mended() || r.resumed):
		lines = append(lines, "The control plane on "+r.result.Node+" is healthy.")
	case r.healthy:
		lines = append(lines, "The control plane on "+r.result.Node+" is healthy, "+
			"and there is nothing to repair here. "+
			"If the API does not answer elsewhere, look at the load balancer, and at the other machines.")
	}
	for _, dir := range r.result.MovedAside {
		lines = append(lines, "Moved aside: "+dir+" (it may hold Secrets and keys: delete it once all is well)")
	}
	if r.result.Kubeconfig != "" {
		lines = append(lines, "An administrator's kubeconfig for this machine's API server: "+r.result.Kubeconfig)
	}
	if len(r.result.Next) > 0 {
		lines = append(lines, "To rebuild the rest, from a workstation, once any dead machine is NotReady:")
	}
	for _, command := range r.result.Next {
		lines = append(lines, "  "+command)
	}
	return lines
}

// headline says in a line what the remedy does.
func (r remedy) headline() string {
	return map[remedy]string{
		settleGuards:    "roll back what a dead run has left",
		mendFiles:       "repair the files that the findings name",
		goOnAlone:       "restart etcd as a cluster of this one member",
		restoreSnapshot: "restore the snapshot, as a cluster of this one member",
		restart:         "restart what does not work",
		clearNoSpace:    "compact and defragment etcd, and clear its NOSPACE alarm",
		tidy:            "clean up after the outage",
		stopMachine:     "stop this machine's control plane, so that another can go on",
		putBack:         "start this machine's control plane again",
	}[r]
}

func (r remedy) losses() []string {
	if r == goOnAlone || r == restoreSnapshot {
		return []string{"the other members must be rebuilt, and writes that this data lacks leave the cluster"}
	}
	return nil
}

func outageOf(steps []operation.Step) string {
	if slices.ContainsFunc(steps, func(step operation.Step) bool { return step.Effect.StopsAPIServer }) {
		return "this machine may not serve the API meanwhile"
	}
	return "none beyond the present one"
}
