package rehearse

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"strconv"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// etcd 3.5's default for --snapshot-count. Later minors have a lower one.
const defaultSnapshotCount = 100_000

// Replay describes the raft snapshot from which a member would replay its log at its next start.
//
// From 3.6 on, etcd takes the replay of an entry that once set an older cluster version for a downgrade. It then saves
// a snapshot with the voters of that time beside the members of today. At the start after that, it rejects each later
// change of membership as made already, and so counts a removed member's vote, or misses a new one's.
type Replay struct {
	// Snapshot is the file's name, and empty if etcd has yet to write one.
	Snapshot string
	// Unsafe means that the member needs a newer snapshot before it restarts.
	Unsafe bool
	// WrongVoters means that the snapshot's raft configuration disagrees with its list of members.
	WrongVoters bool
	// Interval is how many entries the running member applies between two snapshots.
	Interval int
}

// EtcdReplay looks at what the next etcd would start from.
func (s StaticPods) EtcdReplay(ctx context.Context) (Replay, error) {
	return s.replay(ctx, s.Host.Node, s.Host.Run)
}

func (s StaticPods) replay(ctx context.Context, node string, run scriptRunner) (replay Replay, err error) {
	_, err = s.learn(ctx, node, run, func(start *podStart) {
		replay = start.component(kubeadm.Etcd, s.Next[kubeadm.Etcd]).replay()
	})
	return replay, err
}

func (c *podComponent) replay() Replay {
	minor := c.imageMinor()
	data, _ := c.dataDirs()
	if minor <= kubeadm.LastEtcdWithV2 || data == "" {
		return Replay{}
	}
	answer := c.facts.ask("etcd-snapshot", data, "")
	count, _ := strconv.Atoi(c.current().value("snapshot-count")) // etcd would not run on anything but a number
	replay := Replay{
		Snapshot: answer.word("name", 0), WrongVoters: votersDisagree(answer),
		Interval: cmp.Or(count, defaultSnapshotCount),
	}
	// Entries after the snapshot set only versions above the snapshot's own.
	replay.Unsafe = replay.WrongVoters || kubeadm.MinorOf(answer.word("version", 0))+1 < minor
	return replay
}

func votersDisagree(snapshot podAnswer) bool {
	// The raft configuration holds each voter as this protobuf tag, and its ID as a varint.
	const voterTag = 0x08
	configuration := []byte(answerText(snapshot.word("raft", 0)))
	for kind, votes := range map[string]bool{"member": true, "removed": false} {
		for _, words := range snapshot[kind] {
			id, err := strconv.ParseUint(words[0], 16, 64)
			if err == nil && bytes.Contains(configuration, binary.AppendUvarint([]byte{voterTag}, id)) != votes {
				return true
			}
		}
	}
	return false
}
