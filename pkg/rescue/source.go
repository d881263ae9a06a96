//go:build linux

package rescue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/snapshot"
)

// source is the snapshot to restore.
type source struct {
	path     string
	record   snapshot.Record
	contents snapshot.Contents
	// problem says why it cannot be used.
	problem string
	// machine is set if this one has no control plane yet.
	machine *newMachine
}

func (r *Run) readSource(ctx context.Context, f *facts) (*source, error) {
	s := &source{path: r.options.Snapshot}
	err := snapshot.Verify(s.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("--snapshot: %w; copy the file to this machine", err)
	}
	if err == nil {
		s.contents, err = snapshot.Read(s.path)
	}
	if err == nil {
		s.record, err = snapshot.Describe(s.path)
	}
	if err != nil {
		s.problem = err.Error()
	} else if !f.isControlPlane() && f.stopped == nil {
		s.machine, err = r.designMachine(ctx, f, cmp.Or(r.options.PKI, s.path+snapshot.PKISuffix))
		return s, err
	}
	return s, nil
}

// check refuses a snapshot that is damaged, another cluster's, or one that this etcd cannot read.
func (s *source) check(f *facts) check.Findings {
	const others = "`kubectl-cpjoin etcd snapshots DIR` lists the snapshots in a directory"
	switch {
	case s.problem != "":
		return check.SnapshotRefused.Block("", s.path+" is damaged, or is no snapshot of etcd: "+s.problem,
			"copy it again, or take another; "+others)
	case s.machine != nil && len(s.machine.findings) > 0:
		return s.machine.findings
	case !f.config.StackedEtcd():
		return check.SnapshotRefused.Block("", "this cluster's etcd is external",
			"restore the snapshot there, with etcdutl, --bump-revision and --mark-compacted")
	}
	var findings check.Findings
	own := snapshot.FingerprintsOf(f.files[f.config.PKI("ca.crt")].Data)
	if s.machine != nil {
		own = s.machine.authority()
	}
	switch theirs := slices.Concat(s.contents.CAs, s.record.Cluster.CAs); {
	case len(theirs) == 0:
		findings = check.SnapshotCluster.Block("", s.path+" does not tell which cluster it is of",
			"copy its .json file beside it; or, if you are sure, waive this check")
	case !theirs.Meet(own):
		findings = check.SnapshotRefused.Block("",
			fmt.Sprintf("%s is of another cluster: its CA is %s, and this one's is %s", s.path, theirs, own), others)
	}
	// A digest, or a vendor's tag, tells no version. etcd then judges for itself.
	wrote, reads := kubeadm.MinorOf(s.contents.Version), kubeadm.MinorOf(f.etcd.version)
	if wrote > 0 && reads > 0 && (wrote > reads || wrote+1 < reads) {
		findings = append(findings, check.SnapshotRefused.Block("",
			fmt.Sprintf("%s is from etcd 3.%d, which this machine's etcd %s cannot read", s.path, wrote,
				f.etcd.version),
			fmt.Sprintf("take another snapshot, or give %s an image of etcd 3.%d", kubeadm.ManifestPath(kubeadm.Etcd),
				wrote))...)
	}
	return findings
}
