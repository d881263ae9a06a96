package rehearse

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/etcd"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

const encryptionFlag = "encryption-provider-config"

// A value may have 1.5 MB, and etcd holds a whole page in memory.
const valuesPerPage = 100

// secretStore is how the API server that runs now reaches its objects.
type secretStore struct {
	servers     []string
	credentials etcd.Credentials
	prefix      string
}

// CheckEncryption reports an API server that would start on an encryption configuration that cannot read the stored
// objects. If the file has been replaced, the running server's memory may hold the only copy of the key.
// Check includes this.
func (s StaticPods) CheckEncryption(ctx context.Context) (check.Findings, error) {
	var (
		config podFile
		store  secretStore
		// proven means that the running server has started on this very file.
		proven bool
	)
	_, err := s.learn(ctx, s.Host.Node, s.Host.Run, func(start *podStart) {
		if s.Next[kubeadm.APIServer] == nil || s.Current[kubeadm.APIServer] == nil {
			return
		}
		server := start.component(kubeadm.APIServer, s.Next[kubeadm.APIServer])
		if name := server.value(encryptionFlag); name != "" {
			config, store = server.open(name), server.secretStore()
			_, replaced := s.Files[config.path]
			running := server.current()
			named := running.mountOf(running.value(encryptionFlag))
			unchanged := func(file string) bool {
				return start.facts.ask("unchanged", kubeadm.APIServer, file).has("unchanged")
			}
			// The flag may name a link, which can be turned to an old file.
			proven = !replaced && running.open(running.value(encryptionFlag)).path == config.path &&
				unchanged(config.path) && unchanged(path.Join(named.source, named.rest))
		}
	})
	if err != nil || config.kind != "file" {
		return nil, err
	}
	client, err := etcd.NewClient(store.credentials, store.servers, s.Host.Dial)
	var findings check.Findings
	if err == nil {
		defer client.Close()
		judge := func(page map[string][]byte) check.Findings {
			return judgeEncryption(s.Host.Node, config, store.prefix, page)
		}
		findings, err = scanStore(ctx, client.Sample, store.prefix, proven, judge)
	}
	if err != nil {
		findings = untriedEncryption(s.Host.Node, config.path, proven, err)
	}
	return findings, ctx.Err()
}

// untriedEncryption only warns of a proven file, on which a restart changes nothing.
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

func (c *podComponent) secretStore() secretStore {
	onDisk := *c.podStart
	onDisk.Files = nil
	now := onDisk.component(c.name, c.Current[c.name])
	read := func(flag string) []byte { return now.open(now.value(flag)).data }
	return secretStore{
		servers:     strings.Split(now.value("etcd-servers"), ","),
		credentials: etcd.Credentials{CA: read("etcd-cafile"), Cert: read("etcd-certfile"), Key: read("etcd-keyfile")},
		prefix:      path.Join("/", cmp.Or(now.value("etcd-prefix"), "registry")) + "/",
	}
}
