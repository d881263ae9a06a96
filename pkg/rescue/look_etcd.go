//go:build linux

package rescue

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/etcd"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/snapshot"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

const (
	// A member with a quorum answers at once, so most looks need not read its file.
	headStart = 150 * time.Millisecond
	// electionPatience outlasts an election, and the start of a peer.
	electionPatience = 8 * time.Second
)

// layout is where this machine's member lives.
type layout struct {
	name, peerURL, version string
	dataDir, walDir        string
	quotaFlag              string
}

func (l layout) memberDir() string { return filepath.Join(l.dataDir, "member") }

// dirs lists what holds its data.
func (l layout) dirs() []string {
	if l.walDir == "" || staticpod.Within(l.walDir, l.memberDir()) {
		return []string{l.memberDir()}
	}
	return []string{l.walDir, l.memberDir()}
}

func databaseIn(memberDir string) string { return filepath.Join(memberDir, "snap", "db") }

func layoutOf(manifests staticpod.Manifests) (l layout) {
	dirs, flags := manifests.EtcdDirs(), manifests.Flags(kubeadm.Etcd)
	if len(dirs) == 0 {
		return l
	}
	l.dataDir, l.walDir, l.peerURL = dirs[0], append(dirs, "")[1], manifests.EtcdPeerURL()
	l.name, _ = flags.Get("name")
	l.quotaFlag, _ = flags.Get("quota-backend-bytes")
	l.version = kubeadm.TagOf(kubeadm.ComponentContainer(manifests[kubeadm.Etcd], kubeadm.Etcd).Image)
	return l
}

type etcdFacts struct {
	layout
	// status is set if the member has a quorum.
	status *etcd.Status
	// data is what its file says, unless dataProblem says why that cannot be used. Neither is set with a quorum.
	data        snapshot.Contents
	dataProblem string
	// unapplied counts the entries that are in the log of a member that does not run, and not in its database.
	unapplied uint64
	peers     []peer
	// elsewhere is the endpoint, if the cluster serves there although this member has no quorum.
	elsewhere string
	// endpointProblem says why that could not be told.
	endpointProblem error
	// uninspected means that its file is locked, and that there is no room for a copy.
	uninspected bool

	// databaseBytes is the size of its database, and allBytes that of all its data.
	databaseBytes, allBytes int64
	dataDisk, homeDisk      disk
}

func (f *facts) lookAtEtcd(ctx context.Context) (err error) {
	e := &f.etcd
	e.layout = layoutOf(f.manifests)
	if f.source != nil && f.source.machine != nil {
		e.layout = layoutOf(f.source.machine.manifests)
	}
	if f.stopped != nil {
		e.peers = probePeers(ctx, f.stopped.Peers)
		for i := range e.peers {
			e.peers[i].askWhetherCounted(ctx, f.config, f.stopped.Announcement.PeerURL)
		}
	}
	if e.dataDir == "" {
		return nil
	}
	e.databaseBytes, e.allBytes = sizeOf(databaseIn(e.memberDir())), sizeOf(e.memberDir())+sizeOf(e.walDir)
	if e.dataDisk, err = diskOf(e.dataDir); err != nil {
		return err
	}
	if e.homeDisk, err = diskOf(home); err != nil {
		return err
	}
	e.dataDisk.free += sizeOf(filepath.Join(e.dataDir, unpackedName)) // a killed run's, which goes first
	// The larger the file, the more a needless copy would cost.
	if f.hasQuorum(ctx, min(headStart*time.Duration(1+e.databaseBytes>>26), electionPatience)) {
		return f.askEtcd(ctx)
	}
	var asking sync.WaitGroup
	asking.Go(func() { e.elsewhere, e.endpointProblem = f.servesElsewhere(ctx) })
	e.readData()
	e.peers = probePeers(ctx, f.otherMembers(e.data.Members))
	asking.Wait()
	if inUse(databaseIn(e.memberDir())) && (e.alone() || len(e.voters(peerAnswers)) > 0) &&
		f.hasQuorum(ctx, electionPatience) {
		return f.askEtcd(ctx)
	}
	return ctx.Err()
}

// alone reports data that lists no other voter.
func (e *etcdFacts) alone() bool {
	return !slices.ContainsFunc(e.peers, func(p peer) bool { return !p.Learner && !p.Former })
}

func (f *facts) askEtcd(ctx context.Context) error {
	client, err := f.connectEtcd()
	if err != nil {
		return err
	}
	defer client.Close()
	status, err := client.Status(ctx)
	if err != nil {
		return err
	}
	e := &f.etcd
	own, _ := status.ByPeerURL(e.peerURL)
	e.status, e.data = &status, snapshot.Contents{Revision: own.Revision}
	e.dataProblem, e.elsewhere, e.endpointProblem, e.uninspected = "", "", nil, false
	for _, member := range status.Members {
		e.data.Members = append(e.data.Members,
			snapshot.Member{Name: member.Name, PeerURLs: member.PeerURLs, Learner: member.Learner})
	}
	e.peers = probePeers(ctx, f.otherMembers(e.data.Members))
	return nil
}

func (f *facts) connectEtcd() (*etcd.Client, error) {
	ca, cert, key := f.config.StackedEtcdClientFiles()
	return etcd.NewClient(etcd.Credentials{CA: f.files[ca].Data, Cert: f.files[cert].Data, Key: f.files[key].Data},
		(&cluster.Node{Pods: f.manifests}).EtcdClientURLs(),
		func(ctx context.Context, address string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		})
}

// readEtcd makes a read that needs a quorum.
func (f *facts) readEtcd(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	client, err := f.connectEtcd()
	if err != nil || f.manifests[kubeadm.Etcd] == nil {
		return errors.Join(err, errors.New("etcd cannot be asked"))
	}
	defer client.Close()
	_, err = client.Sample(ctx, "health", "", 1)
	return err
}

// hasAlarm leaves a failure to the next look.
func (f *facts) hasAlarm(ctx context.Context) bool {
	client, err := f.connectEtcd()
	if err != nil {
		return false
	}
	defer client.Close()
	status, _ := client.Membership(ctx)
	return len(status.Alarms) > 0
}

func (f *facts) hasQuorum(ctx context.Context, patience time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for ; f.readEtcd(ctx) != nil; time.Sleep(pollPause / 10) {
		if ctx.Err() != nil {
			return false
		}
	}
	return true
}

// readData reads the member's file. One that runs holds a lock on it, and may answer nobody, so a copy is read then.
// Without a quorum the file does not change.
func (e *etcdFacts) readData() {
	name := databaseIn(e.memberDir())
	if !exists(name) {
		e.dataProblem = name + " is missing"
		return
	}
	running := inUse(name)
	if running {
		if e.uninspected = e.dataDisk.free < e.databaseBytes+spareRoom; e.uninspected {
			return
		}
		duplicate, err := unnamedCopy(name, e.dataDir)
		if e.uninspected = err != nil; e.uninspected {
			return
		}
		defer duplicate.Close()
		name = "/proc/self/fd/" + strconv.Itoa(int(duplicate.Fd()))
	}
	var err error
	if e.data, err = snapshot.Read(name); err != nil {
		e.data, e.dataProblem = snapshot.Contents{}, databaseIn(e.memberDir())+" is damaged: "+err.Error()
	} else if committed := committedIndex(e.layout); !running && committed > e.data.Applied {
		e.unapplied = committed - e.data.Applied
	}
}

// inUse reports that an etcd has the file open. It locks nothing for longer than a moment.
func inUse(database string) bool {
	file, err := os.Open(database)
	if err != nil {
		return false
	}
	defer file.Close()
	return errors.Is(unix.Flock(int(file.Fd()), unix.LOCK_SH|unix.LOCK_NB), unix.EWOULDBLOCK)
}

// unnamedCopy goes with the process, however that ends.
func unnamedCopy(name, dir string) (*os.File, error) {
	original, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer original.Close()
	duplicate, err := os.CreateTemp(dir, ".cpjoin-")
	if err != nil {
		return nil, err
	}
	if err = os.Remove(duplicate.Name()); err == nil {
		_, err = io.Copy(duplicate, original)
	}
	if err != nil {
		return nil, errors.Join(err, duplicate.Close())
	}
	return duplicate, nil
}

// otherMembers lists the members but this machine's. If its data lists none, its flags and the snapshot stand in.
func (f *facts) otherMembers(listed []snapshot.Member) (peers []peer) {
	add := func(member snapshot.Member, former bool) {
		for _, url := range member.PeerURLs[:min(len(member.PeerURLs), 1)] {
			if url != f.etcd.peerURL && !isOwnAddress(kubeadm.URLHost(url)) &&
				!slices.ContainsFunc(peers, func(p peer) bool { return p.URL == url }) {
				peers = append(peers, peer{Name: member.Name, URL: url, Learner: member.Learner, Former: former})
			}
		}
	}
	for _, member := range listed {
		add(member, false)
	}
	if f.source != nil {
		for _, member := range f.source.contents.Members {
			add(member, len(listed) > 0)
		}
	}
	initial, _ := f.manifests.Flags(kubeadm.Etcd).Get("initial-cluster")
	for entry := range strings.SplitSeq(initial, ",") {
		if name, url, valid := strings.Cut(entry, "="); valid && len(listed) == 0 {
			add(snapshot.Member{Name: name, PeerURLs: []string{url}}, false)
		}
	}
	slices.SortFunc(peers, func(a, b peer) int { return strings.Compare(a.Name+" "+a.URL, b.Name+" "+b.URL) })
	return peers
}

func isOwnAddress(text string) bool {
	wanted, _ := netip.ParseAddr(text)
	addresses, _ := net.InterfaceAddrs() // with none, the machine only looks like a peer that answers
	return slices.ContainsFunc(addresses, func(address net.Addr) bool {
		prefix, _ := netip.ParsePrefix(address.String())
		return wanted.IsValid() && prefix.Addr() == wanted
	})
}
