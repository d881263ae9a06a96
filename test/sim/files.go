package sim

import (
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	simetcd "github.com/cpjoin/cpjoin/test/sim/etcd"
)

const (
	homeDir = "/var/lib/cpjoin"
	pkiDir  = kubeadm.KubernetesDir + "/pki"
	etcdDir = "/var/lib/etcd"
	// etcdData stands for all that a member stores.
	etcdData = etcdDir + "/member"
)

// file is a regular file or a directory. It is replaced, never changed, so that backups and clusters can share it.
// There are no links.
type file struct {
	dir      bool
	mode     fs.FileMode
	uid, gid int
	data     []byte
	written  time.Time
	// disk is set on etcdData.
	disk *simetcd.Disk
}

func sortedKeys[V any](values map[string]V) []string { return slices.Sorted(maps.Keys(values)) }

func within(name, dir string) bool {
	return strings.HasPrefix(name, dir) && (len(name) == len(dir) || name[len(dir)] == '/' || dir == "/")
}

func (n *Node) exists(name string) bool { return n.files[name] != nil }

// read returns nil for a file that does not exist.
func (n *Node) read(name string) []byte {
	if found := n.files[name]; found != nil {
		return found.data
	}
	return nil
}

// below lists all that is under a directory, in order.
func (n *Node) below(dir string) []string {
	var names []string
	for name := range n.files {
		if name != dir && within(name, dir) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// write makes missing directories. A file that exists keeps its mode and owner.
func (n *Node) write(name string, data []byte, mode fs.FileMode) {
	next := file{mode: mode}
	if old := n.files[name]; old != nil {
		next = *old
	}
	next.data, next.written = data, time.Now()
	n.put(name, &next)
}

func (n *Node) mkdir(name string, mode fs.FileMode) {
	if !n.exists(name) {
		n.put(name, &file{dir: true, mode: mode})
	}
}

func (n *Node) put(name string, content *file) {
	if name != "/" {
		n.mkdir(path.Dir(name), 0o755)
	}
	n.files[name] = content
	n.touched(name)
}

// remove is rm -rf.
func (n *Node) remove(name string) {
	found := n.files[name]
	if found == nil {
		return
	}
	names := []string{name}
	if found.dir {
		names = append(names, n.below(name)...)
	}
	for _, name := range names {
		delete(n.files, name)
		n.touched(name)
	}
}

// rmdir removes those of the directories that are empty, in order.
func (n *Node) rmdir(dirs ...string) {
	for _, dir := range dirs {
		if found := n.files[dir]; found != nil && found.dir && len(n.below(dir)) == 0 {
			delete(n.files, dir)
		}
	}
}

func (n *Node) touched(name string) {
	n.cluster.changed = true
	n.checkTouch(name)
	if name == etcdManifest {
		n.etcdEditor = n.cluster.actor
	}
	if within(name, kubeadm.ManifestsDir) {
		n.wakeKubelet()
	}
}

// Read returns a file's content, or nil.
func (n *Node) Read(name string) (data []byte) {
	n.cluster.Do(func() { data = n.read(name) })
	return data
}

// Write changes a file as an admin would.
func (n *Node) Write(name string, data []byte) {
	n.cluster.Do(func() { n.write(name, data, 0o600) })
}
