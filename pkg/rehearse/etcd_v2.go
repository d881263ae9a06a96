package rehearse

import (
	"bytes"
	"encoding/binary"
	"strconv"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/check"
)

// judgeV2 finds what etcd 3.6 exits on: keys of the v2 API in the newest snapshot, or v2 requests in the log after it.
func (c *podComponent) judgeV2() {
	data, wal := c.dataDirs()
	if data == "" || wal == "" {
		return
	}
	answer := c.facts.ask("etcd-v2", data, wal)
	const snapshot = "run each member with --snapshot-count=1 until it has written a new file in member/snap, " +
		"and then take the flag out; " +
		"`etcdutl check v2store` confirms the result"
	if answer.has("key") {
		c.block(check.EtcdV2Data,
			"delete the v2 keys, with --enable-v2 and `ETCDCTL_API=2 etcdctl rm --recursive`; then "+snapshot,
			"etcd's snapshot in %s holds data of the v2 API, such as %s, and etcd 3.6 refuses to start on that",
			data, v2Key(answerText(answer.word("key", 0))))
		return
	}
	applied, _ := strconv.ParseUint(answer.word("applied", 0), 10, 64) // with 0, every request counts
	for _, words := range answer["request"] {
		offset, _ := strconv.Atoi(words[0])
		if index, key, valid := v2Request([]byte(answerText(words[1])), offset); valid && index > applied &&
			!strings.HasPrefix(key, "/0/") {
			c.block(check.EtcdV2Data,
				"delete any v2 keys, with --enable-v2 and `ETCDCTL_API=2 etcdctl rm --recursive`; then "+snapshot,
				"etcd's log in %s holds a request of the v2 API, for %q, and etcd 3.6 refuses to start on that",
				wal, v2Key(key))
			return
		}
	}
}

// v2Key is a key as its client named it. The store keeps those under /1, and its own under /0.
func v2Key(stored string) string { return strings.TrimPrefix(stored, "/1") }

// v2Request reads a raft entry around the method of a v2 request, which begins at the offset. It is not valid if those
// bytes were only part of some value.
//
//	entry:   08 TYPE 10 TERM 18 INDEX 22 LENGTH request
//	request: 08 ID 12 LENGTH METHOD 1a LENGTH PATH ...
func v2Request(window []byte, offset int) (index uint64, key string, valid bool) {
	for start := range min(offset, len(window)) {
		values, rest := protoNumbers(window[start:], 0x08, 0x10, 0x18, 0x22, 0x08)
		if values == nil || values[0] != 0 || len(window)-len(rest) != offset {
			continue
		}
		_, rest, _ = bytes.Cut(rest, []byte{0x1a})
		length, size := binary.Uvarint(rest)
		rest = rest[max(size, 0):]
		return values[2], string(rest[:min(length, uint64(len(rest)))]), true
	}
	return 0, "", false
}

// protoNumbers reads a varint after each of the tags, or returns nil.
func protoNumbers(data []byte, tags ...byte) (values []uint64, rest []byte) {
	for _, tag := range tags {
		if len(data) == 0 || data[0] != tag {
			return nil, nil
		}
		value, size := binary.Uvarint(data[1:])
		if size <= 0 {
			return nil, nil
		}
		values, data = append(values, value), data[1+size:]
	}
	return values, data
}
