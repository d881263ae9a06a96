package rehearse

import (
	"encoding/base64"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/etcd"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

func TestOneTimeFlags(t *testing.T) {
	for _, test := range []struct {
		command  []string
		variable string
		want     int
	}{
		{[]string{"etcd", "--name=a"}, "", 0},
		{[]string{"etcd", "--force-new-cluster"}, "", 1},
		{[]string{"etcd", "-force-new-cluster=T"}, "", 1},
		{[]string{"etcd", "--force-new-cluster=false"}, "", 0},
		{[]string{"etcd", "--force-new-cluster", "--force-new-cluster=0"}, "", 0},
		{[]string{"/bin/sh", "-c", "exec etcd --name=a \\\n '--force-new-cluster'"}, "", 1},
		{[]string{"etcd"}, "true", 1},
		{[]string{"etcd"}, "false", 0},
	} {
		container := corev1.Container{
			Command: test.command, Env: []corev1.EnvVar{{Name: "ETCD_FORCE_NEW_CLUSTER", Value: test.variable}},
		}
		manifests := staticpod.Manifests{
			kubeadm.Etcd: {Spec: corev1.PodSpec{Containers: []corev1.Container{container}}},
		}
		if got := OneTimeFlags("n1", manifests); got.Blocking() != test.want {
			t.Errorf("%+v: got %v", test, got)
		}
	}
}

func TestEtcdStartsAsTheSameMember(t *testing.T) {
	members := func(r *podsRig, urls ...string) {
		r.Etcd = &etcd.Status{}
		for i, url := range urls {
			r.Etcd.Members = append(r.Etcd.Members, etcd.Member{Name: []string{"n1", "n2"}[i], PeerURLs: []string{url}})
		}
	}
	const own, other = "https://10.0.0.1:2380", "https://10.0.0.2:2380"
	runPodsCases(t, []podsCase{
		{"registered", "", func(r *podsRig) { members(r, own, other) }},
		{
			"registered elsewhere", "registered at the peer URL https://10.0.0.7:2380",
			func(r *podsRig) { members(r, "https://10.0.0.7:2380", other) },
		},
		{"a one-time flag that a rollback would start", "blocking one-time-flag", func(r *podsRig) {
			members(r, own, other)
			r.Current[kubeadm.Etcd].Spec.Containers[0].Env = []corev1.EnvVar{
				{Name: "ETCD_FORCE_NEW_CLUSTER", Value: "1"},
			}
		}},
		{
			"the same for a sole member", "warning one-time-flag",
			func(r *podsRig) { members(r, own); r.add(kubeadm.Etcd, "--force-new-cluster") },
		},
		{"the same for a new member", "blocking one-time-flag", func(r *podsRig) {
			members(r, other)
			r.Current = nil
			r.add(kubeadm.Etcd, "--force-new-cluster")
		}},
		{"the same in a file", "force-new-cluster in /k/etcd.yaml", func(r *podsRig) {
			r.write("etcd.yaml", "{data-dir: /k/data, force-new-cluster: true}")
			r.add(kubeadm.Etcd, "--config-file=/k/etcd.yaml")
		}},
		{"moved data", "holds no database", func(r *podsRig) { r.must(os.Rename(r.dir+"/data", r.dir+"/moved")) }},
		{
			"data outside the volumes", "on no hostPath volume",
			func(r *podsRig) { r.add(kubeadm.Etcd, "--data-dir=/elsewhere") },
		},
		{"other data", "not the one that the running etcd has open", func(r *podsRig) {
			r.canned["etcd-data "+r.dir+"/data"] = []string{"db", "wal", "writable", "other-db eA==", "other-wal eA=="}
		}},
	})
}

func TestEtcdV2Data(t *testing.T) {
	// Pieces of a log that etcd 3.5.21 wrote:
	// entry 4 sets the cluster's version, and entry 8 the v2 key /network/config.
	const (
		version = "SwAAAAAAAIUIAhC968vGCBpBCAAQAhgEIjkIhPak34rY6KZpEgNQVVQaCi8wL3ZlcnNpb24iBTMuNS4wKAAyADgASABQAFgA"
		put     = "UAAAAAAAAAAIAhD44ZfxDRpGCAAQAxgIIj4IhrK534rY6KZpEgNQVVQaES8xL25ldHdvcmsvY29uZmlnIgNvbGQoADIAOABIAFAA"
	)
	store := func(tag, log, snapshotName, snapshot string) func(*podsRig) {
		return func(r *podsRig) {
			r.Next[kubeadm.Etcd].Spec.Containers[0].Image = "registry:5000/etcd:" + tag
			entries, err := base64.StdEncoding.DecodeString(log)
			r.must(err)
			r.write("data/member/wal/0000000000000000-0000000000000000.wal", string(entries))
			if snapshotName != "" {
				r.write("data/member/snap/0000000000000003-000000000000000"+snapshotName+".snap", snapshot)
			}
		}
	}
	const clean = `{"Path":"/0/members"},{"Path":"/1","Children":{}}`
	runPodsCases(t, []podsCase{
		{"only etcd's own requests", "", store("3.6.5-0", version, "", "")},
		{"in the log", `v2 API, for "/network/config"`, store("3.6.5-0", version+put, "", "")},
		{"in the log after a snapshot", "etcd-v2-data", store("3.6.5-0", put, "7", clean)},
		{"in the log before a snapshot", "", store("3.6.5-0", put, "c", clean)},
		{"in a snapshot", "such as /network", store("3.6.5-0", version, "c", clean+`{"Path":"/1/network"}`)},
		{"staying on 3.5", "", store("3.5.32-0", put, "", "")},
	})
}

func TestEtcdReplay(t *testing.T) {
	// The end of a snapshot that etcd 3.6.5 wrote, with the voters first and second.
	const (
		first, second = "83612cefde31cdbd", "53cb5d0c98f83ab5"
		raft          = "\x12\x1e\n\x17\x08\xb5\xf5\xe0\xc7\xc9\xa1\xd7\xe5\x53" +
			"\x08\xbd\x9b\xc7\xf1\xfd\x9d\xcb\xb0\x83\x01\x28\x00\x10\xfa\x04\x18\x02"
		version = `"version":{"Path":"/0/version","CreatedIndex":4,"ExpireTime":"0001-01-01T00:00:00Z","Value":"3.5.0"}`
	)
	member := func(id string) string { return `{"Path":"/0/members/` + id + `/raftAttributes"}` }
	removed := func(id string) string { return `{"Path":"/0/removed_members/` + id + `"}` }
	sound := version + member(first) + member(second) + removed("56df776f955c591c") + raft
	for name, test := range map[string]struct {
		next, snapshot      string
		unsafe, wrongVoters bool
	}{
		"3.5 needs none": {"3.5.32-0", "", false, false},
		"none yet":       {"3.6.5-0", "", true, false},
		"a sound one":    {"3.6.5-0", sound, false, false},
		"3.5's events name a removed member": {
			"3.6.5-0", `{"node":{"key":"/0/members/56df776f955c591c/raftAttributes"}}` + sound, false, false,
		},
		"two minors behind":      {"3.7.0-0", sound, true, false},
		"a removed member votes": {"3.6.5-0", version + member(first) + removed(second) + raft, true, true},
		"a member does not":      {"3.6.5-0", version + member(first) + member("56df776f955c591c") + raft, true, true},
		"a voter is a learner":   {"3.6.5-0", strings.Replace(sound, "\x08\xbd", "\x10\xbd", 1), true, true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newPodsRig(t)
			r.Next[kubeadm.Etcd].Spec.Containers[0].Image = "registry:5000/etcd:" + test.next
			if test.snapshot != "" {
				r.write("data/member/snap/0000000000000002-000000000000027a.snap", test.snapshot)
			}
			got, err := r.replay(t.Context(), "n1", r.run)
			if err != nil || got.Unsafe != test.unsafe || got.WrongVoters != test.wrongVoters {
				t.Errorf("got %+v, %v", got, err)
			}
		})
	}
}
