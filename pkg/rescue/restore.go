//go:build linux

package rescue

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	etcdutl "go.etcd.io/etcd/etcdutl/v3/snapshot"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/etcd/server/v3/storage/wal/walpb"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/cpjoin/cpjoin/pkg/snapshot"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

// unpackedName is in the data directory, so that the new data is only renamed into place.
const unpackedName = ".cpjoin-rescue"

// revisionBump is how far the revision jumps. It must pass all that any client has seen, or that client would take its
// cache for current. That includes what followed an earlier restore of the same file, so it grows with the file's age,
// faster than any etcd takes writes.
func revisionBump(source, local int64, age time.Duration) uint64 {
	const least, perSecond = 1_000_000_000, 20_000
	return uint64(least + max(local-source, 0) + int64(max(age, 0).Seconds())*perSecond)
}

// unpack has etcdutl's own code make a member's data, for a new cluster of that one member.
func unpack(from string, ownFile bool, l layout, bump uint64) (err error) {
	dir := filepath.Join(l.dataDir, unpackedName)
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("etcd cannot read %s: %v", from, cause)
		}
		if err != nil {
			err = errors.Join(err, os.RemoveAll(dir))
		}
	}()
	if ownFile {
		if err := snapshot.Walk(from); err != nil {
			return fmt.Errorf("%s is damaged, so use another member, or --snapshot: %w", from, err)
		}
	}
	if err := errors.Join(os.RemoveAll(dir), os.MkdirAll(l.dataDir, 0o700)); err != nil {
		return err
	}
	err = etcdutl.NewV3(zap.NewNop().WithOptions(zap.WithFatalHook(zapcore.WriteThenPanic))).Restore(
		etcdutl.RestoreConfig{
			SnapshotPath: from, SkipHashCheck: ownFile, OutputDataDir: dir, Name: l.name, PeerURLs: []string{l.peerURL},
			// A new cluster ID keeps a member of the old cluster out, should it come back.
			InitialCluster: l.name + "=" + l.peerURL, InitialClusterToken: "cpjoin-" + rand.String(12),
			RevisionBump: bump, MarkCompacted: true,
		})
	if err != nil {
		return err
	}
	unpacked, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(unix.Syncfs(int(unpacked.Fd())), unpacked.Close())
}

// unpacked lists the moves that put what unpack has made in place.
func unpacked(l layout) []transfer {
	member := filepath.Join(l.dataDir, unpackedName, "member")
	moves := []transfer{{From: member, To: l.memberDir()}}
	log := transfer{From: filepath.Join(member, "wal"), To: cmp.Or(l.walDir, filepath.Join(l.memberDir(), "wal"))}
	if staticpod.Within(log.To, l.memberDir()) {
		log.From = filepath.Join(l.memberDir(), "wal")
		return append(moves, log)
	}
	return append([]transfer{log}, moves...)
}

// committedIndex is the last entry that the member knew to be committed, by the newest file of its log, or 0.
func committedIndex(l layout) (index uint64) {
	defer func() { _ = recover() }() // etcd's decoder panics on a damaged record
	names, _ := filepath.Glob(filepath.Join(cmp.Or(l.walDir, filepath.Join(l.memberDir(), "wal")), "*.wal"))
	if len(names) == 0 {
		return 0
	}
	file, err := os.Open(names[len(names)-1])
	if err != nil {
		return 0
	}
	defer file.Close()
	decoder := wal.NewDecoderAdvanced(true, fileutil.NewFileReader(file))
	for {
		var record walpb.Record
		if err := decoder.Decode(&record); err != nil && !errors.Is(err, walpb.ErrCRCMismatch) {
			return index
		}
		switch record.GetType() {
		case wal.CrcType:
			decoder.UpdateCRC(record.GetCrc())
		case wal.StateType:
			index = wal.MustUnmarshalState(record.Data).GetCommit()
		}
	}
}
