package rehearse

import (
	"bytes"
	"encoding/binary"
	"strconv"

	"github.com/cpjoin/cpjoin/pkg/check"
)

// judgeVoters finds a snapshot whose raft configuration disagrees with its list of members.
//
// etcd 3.6 writes one if it replays the entry that once set the cluster's version to 3.5:
// it takes that for a downgrade,
// and saves the voters of that time beside the members of today. Its next start then rejects each later change of
// membership as made already, and so counts a removed member's vote, or misses a new one's.
func (c *podComponent) judgeVoters() {
	data, wal := c.dataDirs()
	if data == "" || wal == "" {
		return
	}
	answer := c.facts.ask("etcd-data", data, wal)
	configuration := []byte(answerText(answer.word("raft", 0)))
	for _, kind := range []string{"removed", "member"} {
		for _, words := range answer[kind] {
			// The configuration holds each ID as a varint.
			id, err := strconv.ParseUint(words[0], 16, 64)
			if err == nil && bytes.Contains(configuration, binary.AppendUvarint(nil, id)) == (kind == "removed") {
				c.block(check.EtcdSnapshotVoters,
					"restart neither etcd nor the machine until etcd has written another file in member/snap, "+
						"which it does every --snapshot-count writes, about hourly in an idle cluster",
					"etcd's newest snapshot in %s is wrong about the vote of member %x, "+
						"so after a restart it could find no quorum, or a false one", data, id)
				return
			}
		}
	}
}
