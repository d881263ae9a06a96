//go:build linux

package rescue

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/etcd"
	"github.com/cpjoin/cpjoin/pkg/guard"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/snapshot"
	"github.com/cpjoin/cpjoin/pkg/snapshot/snapshottest"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

// withoutQuorum is a machine whose etcd runs on sound data, with other members in those states.
func withoutQuorum(others ...peerState) *facts {
	f := &facts{
		node: "n1", files: host.Files{}, manifests: staticpod.Manifests{}, broken: map[string]string{},
		failing: map[string]string{kubeadm.APIServer: "etcd failed"}, backups: map[string]string{},
	}
	f.files[kubeadm.ManifestPath(kubeadm.APIServer)] = host.File{}
	f.etcd = etcdFacts{
		layout: layout{dataDir: "/var/lib/etcd", version: "3.5.21-0"}, data: snapshot.Contents{Revision: 100},
		databaseBytes: 1 << 30, allBytes: 1 << 30, dataDisk: disk{free: 2 << 30}, homeDisk: disk{free: 2 << 30},
	}
	for i, state := range others {
		f.etcd.peers = append(f.etcd.peers, peer{Name: fmt.Sprint("n", i+2), State: state})
	}
	return f
}

func TestWhatIsDoneAndWhatIsRefused(t *testing.T) {
	ca, otherCA := snapshottest.CA(t), snapshottest.CA(t)
	restoring := func(of []byte, version string) func(*facts) {
		return func(f *facts) {
			f.files["ca.crt"] = host.File{Data: ca}
			f.source = &source{contents: snapshot.Contents{CAs: snapshot.FingerprintsOf(of), Version: version}}
		}
	}
	type states = []peerState
	gone, stopped, up, answers := peerGone, peerStopped, peerUp, peerAnswers
	etcdDown := func(f *facts) { f.failing[kubeadm.Etcd] = "refused" }
	ruined := func(f *facts) { etcdDown(f); f.etcd.dataProblem = "damaged" }
	apiManifest := kubeadm.ManifestPath(kubeadm.APIServer)
	for name, test := range map[string]struct {
		others  states
		change  func(*facts)
		want    remedy
		blocked check.Name
	}{
		"two are gone":        {others: states{gone, stopped}, want: goOnAlone},
		"one answers":         {others: states{answers, gone}, blocked: check.EtcdQuorum},
		"one of four answers": {others: states{answers, gone, gone, gone}, blocked: check.MemberAnswers},
		"the rest serve behind a firewall": {
			others: states{gone, gone}, change: func(f *facts) { f.etcd.elsewhere = "https://api" },
			blocked: check.MemberAnswers,
		},
		"one may start":            {others: states{up, gone}, blocked: check.MemberMayStart},
		"its own etcd is the lack": {others: states{answers, gone}, change: etcdDown, want: restart},
		"the only member is down":  {change: etcdDown, want: restart},
		"a stopped one is ahead": {
			others: states{stopped}, change: func(f *facts) { f.etcd.peers[0].Revision = 101 },
			blocked: check.MemberBehind,
		},
		"its log is ahead": {
			others: states{gone}, change: func(f *facts) { f.etcd.unapplied = 3 }, blocked: check.MemberBehind,
		},
		"no data, which a start would replace with none": {change: ruined, blocked: check.EtcdDataDir},
		"no data, and a file to mend": {
			change: func(f *facts) {
				ruined(f)
				f.broken[kubeadm.APIServer], f.backups[apiManifest] = "is missing", "/backup"
			},
			blocked: check.EtcdDataDir,
		},
		"no room": {others: states{gone}, change: func(f *facts) { f.etcd.dataDisk.free = 1 << 30 },
			blocked: check.NoRoom},
		"no room on the other disk": {
			others: states{gone}, change: func(f *facts) { f.etcd.homeDisk = disk{device: 2} }, blocked: check.NoRoom,
		},
		"a snapshot over ruined data": {
			others: states{gone}, change: func(f *facts) { ruined(f); restoring(ca, "3.5.0")(f) },
			want: restoreSnapshot,
		},
		"a snapshot beside a member": {others: states{answers}, change: restoring(ca, "3.5.0"),
			blocked: check.MemberAnswers},
		"another cluster's snapshot":        {change: restoring(otherCA, "3.5.0"), blocked: check.SnapshotRefused},
		"a newer etcd's snapshot":           {change: restoring(ca, "3.6.0"), blocked: check.SnapshotRefused},
		"a much older one's":                {change: restoring(ca, "3.3.0"), blocked: check.SnapshotRefused},
		"a snapshot that hides its cluster": {change: restoring(nil, "3.5.0"), blocked: check.SnapshotCluster},
		"an armed guard comes first": {
			others: states{gone}, change: func(f *facts) { f.guards = map[string]guard.State{"upgrade": guard.Armed} },
			want: settleGuards,
		},
		"a broken manifest with no backup": {
			change: func(f *facts) { f.broken[kubeadm.APIServer] = "is missing" }, blocked: check.StaticPodManifest,
		},
		"an API server that only lacks etcd keeps its manifest": {
			others: states{gone}, change: func(f *facts) { f.backups[apiManifest] = "/backup" }, want: goOnAlone,
		},
		"one that has etcd gets its backup": {
			change: func(f *facts) { f.etcd.status, f.backups[apiManifest] = &etcd.Status{}, "/backup" },
			want:   mendFiles,
		},
		"an alarm": {
			change: func(f *facts) {
				f.etcd.status, f.etcd.databaseBytes = &etcd.Status{Alarms: []string{"NOSPACE on n1"}}, 1
			},
			want: clearNoSpace,
		},
	} {
		f := withoutQuorum(test.others...)
		if test.change != nil {
			test.change(f)
		}
		d := decide(f, Options{}, nil)
		if err := d.findings.Err(); (err == nil) != (test.blocked == "") || err == nil && d.remedy != test.want ||
			err != nil && !strings.Contains(err.Error(), "["+string(test.blocked)+"]") {
			t.Errorf("%s: got %q, blocked by %v", name, d.remedy, err)
		}
	}
	if decide(withoutQuorum(), Options{}, []remedy{restart}).findings.Blocking() == 0 {
		t.Error("a remedy that has just failed is tried again")
	}
}
