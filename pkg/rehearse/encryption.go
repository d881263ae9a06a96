package rehearse

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/encryption"
	"github.com/cpjoin/cpjoin/pkg/etcd"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// A value may have 1.5 MB, and etcd holds a whole page in memory.
const valuesPerPage = 100

// secretStore is how the API server that runs now reaches its objects.
type secretStore struct {
	// clusters has the endpoints of each etcd cluster: more than one if some resources are kept apart.
	clusters    [][]string
	credentials etcd.Credentials
	prefix      string
}

// EncryptionFile is what an API server's --encryption-provider-config names. Without that flag it is empty.
type EncryptionFile struct {
	// Path is on the node. Found is false for a file that is missing, or is not mounted from the node.
	Path  string
	Found bool
	Data  []byte
}

// Encryption is how a node's API server stores its objects, before a start and after it.
type Encryption struct {
	Running, Next EncryptionFile
	// Loaded means that the running server has started on its file as it is now, or follows that file's changes.
	Loaded bool
	// proven means that it has started on the very file that the next will read.
	proven bool
	store  secretStore
	dial   etcd.Dialer
}

// ReadEncryption finds the two configurations as the container would.
func (s StaticPods) ReadEncryption(ctx context.Context) (Encryption, error) {
	found := Encryption{dial: s.Host.Dial}
	_, err := s.learn(ctx, s.Host.Node, s.Host.Run, func(start *podStart) {
		next := start.component(kubeadm.APIServer, s.Next[kubeadm.APIServer])
		running := next.onDisk()
		found.Running, found.Next, found.store = running.encryptionFile(), next.encryptionFile(), running.secretStore()
		named := running.mountOf(running.value(encryption.Flag))
		unchanged := func(file string) bool {
			return start.facts.ask("unchanged", kubeadm.APIServer, file).has("unchanged")
		}
		_, reloads := switchedOn(running.settings, encryption.Flag+"-automatic-reload")
		// The flag may name a link, which can be turned to an old file.
		found.Loaded = found.Running.Path == "" || reloads ||
			unchanged(found.Running.Path) && unchanged(path.Join(named.source, named.rest))
		found.proven = !reloads && found.Loaded && found.Running.Path == found.Next.Path &&
			bytes.Equal(found.Running.Data, found.Next.Data)
	})
	return found, err
}

func (c *podComponent) encryptionFile() EncryptionFile {
	name := c.value(encryption.Flag)
	if name == "" {
		return EncryptionFile{}
	}
	file := c.open(name)
	return EncryptionFile{Path: cmp.Or(file.path, name), Found: file.kind == "file", Data: file.data}
}

// Scan visits the values in those directories below etcd's prefix, by their keys below it.
func (e Encryption) Scan(ctx context.Context, dirs []string, visit func(key string, value []byte)) error {
	_, err := e.judge(ctx, dirs, false, func(page map[string][]byte) check.Findings {
		for _, key := range slices.Sorted(maps.Keys(page)) {
			visit(strings.TrimPrefix(key, e.store.prefix), page[key])
		}
		return nil
	})
	return err
}

// judge scans those directories in each etcd cluster, up to the first finding.
func (e Encryption) judge(
	ctx context.Context, dirs []string, proven bool, judge func(map[string][]byte) check.Findings,
) (findings check.Findings, err error) {
	for _, servers := range e.store.clusters {
		client, err := etcd.NewClient(e.store.credentials, servers, e.dial)
		if err != nil {
			return nil, err
		}
		for i := 0; i < len(dirs) && err == nil && len(findings) == 0; i++ {
			findings, err = scanStore(ctx, client.Sample, e.store.prefix+dirs[i], proven, judge)
		}
		client.Close()
		if err != nil || len(findings) > 0 {
			return findings, err
		}
	}
	return nil, nil
}

// CheckEncryption reports an API server that would start on an encryption configuration that cannot read the stored
// objects. If the file has been replaced, the running server's memory may hold the only copy of the key.
// Check includes this.
func (s StaticPods) CheckEncryption(ctx context.Context) (check.Findings, error) {
	next := s.Next[kubeadm.APIServer]
	if next == nil || s.Current[kubeadm.APIServer] == nil {
		return nil, nil
	}
	if name, _ := podSettings(next, kubeadm.APIServer).Get(encryption.Flag); name == "" {
		return nil, nil
	}
	found, err := s.ReadEncryption(ctx)
	if err != nil || !found.Next.Found {
		return nil, err
	}
	findings, err := found.judge(ctx, []string{""}, found.proven, func(page map[string][]byte) check.Findings {
		return judgeEncryption(s.Host.Node, found.Next, found.store.prefix, page)
	})
	if err != nil {
		findings = untriedEncryption(s.Host.Node, found.Next.Path, found.proven, err)
	}
	return findings, ctx.Err()
}

// judgeEncryption tries a configuration on objects as etcd stores them, by their keys there.
func judgeEncryption(node string, file EncryptionFile, prefix string, stored map[string][]byte) check.Findings {
	config, _ := encryption.Parse(file.Data) // a damaged file is a finding of its own
	for _, key := range slices.Sorted(maps.Keys(stored)) {
		if config.Reads(prefix, strings.TrimPrefix(key, prefix), stored[key]) {
			continue
		}
		problem := fmt.Sprintf("an API server that starts on %s could not read %s", file.Path, key)
		if writer, encrypted := encryption.WriterOf(stored[key]); encrypted {
			return check.EncryptionKey.Block(node, fmt.Sprintf("%s: it lacks %s that wrote it", problem, writer),
				"put that key back in the file, from another control-plane node or a backup. "+
					"If it is lost, only the running API server "+
					"still has it: save each encrypted resource with `kubectl get -A -o yaml` before anything restarts")
		}
		return check.EncryptionKey.Block(node, problem+", which is not encrypted",
			"add `identity: {}` as the last provider for its resource")
	}
	return nil
}

// untriedEncryption reports an encryption configuration that could not be tried on the stored objects.
// It only warns of a proven file, on which a restart changes nothing.
func untriedEncryption(node, file string, proven bool, cause error) check.Findings {
	problem := fmt.Sprintf("%s could not be tried on the stored objects: %v", file, cause)
	const cure = "make sure that it still has every key that they were written with"
	if proven {
		return check.EncryptionKey.Warn(node, problem, cure)
	}
	return check.EncryptionKey.Block(node, problem, cure+", since the API server may have started on another; "+
		"then ignore this check")
}

// scanStore judges every stored object, since a key that was dropped too early leaves only some unreadable.
// For a proven file it takes one page of Secrets, which shows a peer that writes with another key.
func scanStore(
	ctx context.Context, read func(ctx context.Context, prefix, after string, limit int64) (map[string][]byte, error),
	prefix string, proven bool, judge func(map[string][]byte) check.Findings,
) (check.Findings, error) {
	if proven {
		prefix += "secrets/"
	}
	for after := ""; ; {
		page, err := read(ctx, prefix, after, valuesPerPage)
		if findings := judge(page); err != nil || len(findings) > 0 || proven || len(page) < valuesPerPage {
			return findings, err
		}
		after = slices.Max(slices.Collect(maps.Keys(page)))
	}
}

// onDisk is the component with its manifest and its files as they are now.
func (c *podComponent) onDisk() *podComponent {
	now := *c.podStart
	now.Files = nil
	return now.component(c.name, c.Current[c.name])
}

func (c *podComponent) secretStore() secretStore {
	read := func(flag string) []byte { return c.open(c.value(flag)).data }
	return secretStore{
		clusters:    etcdClusters(c.value("etcd-servers"), c.value("etcd-servers-overrides")),
		credentials: etcd.Credentials{CA: read("etcd-cafile"), Cert: read("etcd-certfile"), Key: read("etcd-keyfile")},
		prefix:      path.Join("/", cmp.Or(c.value("etcd-prefix"), "registry")) + "/",
	}
}

// etcdClusters reads the API server's two flags. An override is "GROUP/RESOURCE#URL;URL".
func etcdClusters(servers, overrides string) [][]string {
	clusters := [][]string{strings.Split(servers, ",")}
	for override := range strings.SplitSeq(overrides, ",") {
		_, list, valid := strings.Cut(override, "#")
		urls := strings.Split(list, ";")
		if valid && !slices.ContainsFunc(clusters, func(known []string) bool { return slices.Equal(known, urls) }) {
			clusters = append(clusters, urls)
		}
	}
	return clusters
}
