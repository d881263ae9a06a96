package rehearse

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/etcd"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// A key that was replaced or dropped leaves most Secrets unreadable, so a sample shows it.
const sampledSecrets = 100

// secretStore is how the API server that runs now reaches its Secrets.
type secretStore struct {
	servers     []string
	credentials etcd.Credentials
	prefix      string
}

// CheckEncryption reports an API server that would start on an encryption configuration that cannot read the stored
// Secrets.
// If the file has been replaced, the running server's memory may hold the only copy of the key. Check includes this.
func (s StaticPods) CheckEncryption(ctx context.Context) (check.Findings, error) {
	var (
		config podFile
		store  secretStore
	)
	_, err := s.learn(ctx, s.Host.Node, s.Host.Run, func(start *podStart) {
		if s.Next[kubeadm.APIServer] == nil || s.Current[kubeadm.APIServer] == nil {
			return
		}
		server := start.component(kubeadm.APIServer, s.Next[kubeadm.APIServer])
		if name := server.value("encryption-provider-config"); name != "" {
			config, store = server.open(name), server.secretStore()
		}
	})
	if err != nil || config.kind != "file" {
		return nil, err
	}
	secrets, err := store.sample(ctx, s.Host.Dial)
	if err != nil {
		return check.EncryptionKey.Warn(s.Host.Node,
			fmt.Sprintf("%s could not be tried on the stored Secrets: %v", config.path, err),
			"make sure that it still has every key that they were written with"), ctx.Err()
	}
	return judgeEncryption(s.Host.Node, config, secrets), nil
}

func (c *podComponent) secretStore() secretStore {
	onDisk := *c.podStart
	onDisk.Files = nil
	now := onDisk.component(c.name, c.Current[c.name])
	read := func(option string) []byte { return now.open(now.value(option)).data }
	return secretStore{
		servers:     strings.Split(now.value("etcd-servers"), ","),
		credentials: etcd.Credentials{CA: read("etcd-cafile"), Cert: read("etcd-certfile"), Key: read("etcd-keyfile")},
		prefix:      path.Join("/", cmp.Or(now.value("etcd-prefix"), "registry"), "secrets") + "/",
	}
}

func (s secretStore) sample(ctx context.Context, dial etcd.Dialer) (map[string][]byte, error) {
	client, err := etcd.NewClient(s.credentials, s.servers, dial)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	return client.Sample(ctx, s.prefix, sampledSecrets)
}
