package sim

import (
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

func init() { scripts["rewrite-objects"] = rewriteObjects }

// SecretUnreadable is broken when an API server lacks the key of a Secret that is stored, or that another would write.
const SecretUnreadable = "a Secret cannot be read"

const secretsInEtcd = "/registry/secrets/"

// storedSecrets holds the key with which each Secret is stored, by NAMESPACE/NAME. "" stands for none.
// Only KMS providers are modelled, since their names are all that a reader needs.
type storedSecrets map[string]string

var keyLists memo[string, []string]

// keys lists those that an API server has read as it started, the one that writes first.
func (c *container) keys() []string {
	file := c.loaded[c.pod.manifest.flag("encryption-provider-config")]
	return keyLists.get(string(file), func() (keys []string) {
		var config struct {
			Resources []struct {
				Providers []struct{ KMS struct{ Name string } }
			}
		}
		must(file, yaml.Unmarshal(file, &config))
		if len(config.Resources) == 0 {
			return []string{""}
		}
		for _, provider := range config.Resources[0].Providers {
			keys = append(keys, provider.KMS.Name)
		}
		return keys
	})
}

// checkSecrets also plays a client that writes a Secret through each API server.
func (c *Cluster) checkSecrets() {
	if c.secrets == nil {
		return
	}
	for _, n := range c.candidates() {
		if server := n.container(kubeadm.APIServer); server != nil {
			c.secrets["busy/"+n.Name] = server.keys()[0]
		}
	}
	for _, n := range c.candidates() {
		for _, name := range sortedKeys(c.secrets) {
			if server := n.container(kubeadm.APIServer); server != nil &&
				!slices.Contains(server.keys(), c.secrets[name]) {
				c.violate(SecretUnreadable, "%s lacks the key %q of %s", n.Name, c.secrets[name], name)
			}
		}
	}
}

// storedValues is what etcd has, of which there is less than a page.
func (c *Cluster) storedValues(prefix string) (values map[string][]byte) {
	values = map[string][]byte{}
	c.Do(func() {
		for name, key := range c.secrets {
			switch {
			case !strings.HasPrefix(secretsInEtcd+name, prefix):
			case key == "":
				values[secretsInEtcd+name] = []byte("k8s\x00")
			default:
				values[secretsInEtcd+name] = []byte("k8s:enc:kms:v2:" + key + ":sealed")
			}
		}
	})
	return values
}

// rewriteObjects is pkg/upgrade/rewrite.sh. A webhook denies the updates in the namespace "locked".
func rewriteObjects(p *process) error {
	for line := range strings.Lines(string(p.stdin)) {
		words := strings.Fields(line)
		switch {
		case words[0] != "secrets.":
			return p.unmodelled("the resource " + words[0])
		case words[1] == "locked":
			p.printf("admission webhook denied the request\n")
		case !p.healthy(kubeadm.APIServer) || p.cluster.full:
			p.printf("the server is currently unable to handle the request\n")
		default:
			for _, name := range words[2:] {
				p.cluster.secrets[words[1]+"/"+name] = p.container(kubeadm.APIServer).keys()[0]
			}
		}
	}
	return nil
}
