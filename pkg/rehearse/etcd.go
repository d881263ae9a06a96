package rehearse

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/etcd"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// etcdFileSettings reads a --config-file, beside which etcd ignores all flags and variables.
func etcdFileSettings(file string, data []byte) kubeadm.Flags {
	settings := kubeadm.Flags{{Name: "config-file", Value: file, Words: []string{"--config-file=" + file}}}
	var add func(prefix string, fields map[string]any)
	add = func(prefix string, fields map[string]any) {
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			if section, isSection := fields[name].(map[string]any); isSection {
				add(map[string]string{"peer-transport-security": "peer-"}[name], section)
			} else if fields[name] != nil {
				settings = append(settings, kubeadm.Flag{
					Name: prefix + name, Value: fmt.Sprint(fields[name]), Words: []string{name + " in " + file + "="},
				})
			}
		}
	}
	var fields map[string]any
	_ = yaml.Unmarshal(data, &fields) // judgeFiles reports that
	add("", fields)
	return settings
}

func (c *podComponent) judgeEtcd() {
	current := c.current()
	once := oneTimeFlags(c.node, c.settings)
	if current == nil {
		c.findings = append(c.findings, once...)
		return
	}
	// A rollback starts the old manifest.
	for _, finding := range append(once, oneTimeFlags(c.node, current.settings)...) {
		if c.Etcd != nil && len(c.Etcd.Members) == 1 {
			finding.Severity = check.Warning // there is no other member to drop
		}
		c.findings = append(c.findings, finding)
	}
	c.judgeData()
	running := current.imageMinor()
	if member, found := c.judgeMember(); found {
		running = cmp.Or(kubeadm.MinorOf(member.Version), running)
	}
	if running == kubeadm.LastEtcdWithV2 && c.imageMinor() > kubeadm.LastEtcdWithV2 {
		c.judgeV2()
	}
}

// dataDirs returns the directories on the node. One is empty if what etcd writes there does not outlive the pod.
func (c *podComponent) dataDirs() (data, wal string) {
	onNode := func(inside string) string {
		if mount := c.mountOf(inside); mount.source != "" {
			return path.Join(mount.source, mount.rest)
		}
		return ""
	}
	inside := cmp.Or(c.value("data-dir"), cmp.Or(c.value("name"), "default")+".etcd")
	return onNode(inside), onNode(cmp.Or(c.value("wal-dir"), inside+"/member/wal"))
}

// judgeData shows that etcd would open the very files that it has open now.
func (c *podComponent) judgeData() {
	const cure = "put the data that etcd has open at that path, by mounting its disk there or moving it back, " +
		"or name its real place in the manifest; " +
		"take a snapshot first"
	if file := c.value("config-file"); file != "" && len(c.settings) == 1 {
		return // that file is still to be read, or has been reported
	}
	data, wal := c.dataDirs()
	if data == "" || wal == "" {
		c.block(check.EtcdDataDir, cure,
			"etcd's --data-dir or --wal-dir is on no hostPath volume, so it would start without its data")
		return
	}
	switch answer := c.facts.ask("etcd-data", data, wal); {
	case answer == nil:
	case !answer.has("db"):
		c.block(check.EtcdDataDir, cure,
			"etcd's data directory %s holds no database, so it would start without its data", data)
	case !answer.has("wal"):
		c.block(check.EtcdDataDir, cure,
			"%s holds no write-ahead log, so etcd would not start from its data directory", wal)
	case answer.has("other-db") && !answer.has("same-db"), answer.has("other-wal") && !answer.has("same-wal"):
		c.block(check.EtcdDataDir, cure,
			"etcd's data directory %s is not the one that the running etcd has open: it was moved, replaced, "+
				"unmounted or mounted over, so etcd would start from other data", data)
	case !answer.has("writable"):
		c.block(check.EtcdDataDir, "repair the file system, and mount it for writing",
			"etcd's data directory %s is read-only", data)
	}
}

// judgeMember compares the manifest with the membership.
// A member that has data keeps its registered peer URL, whatever its flags say.
func (c *podComponent) judgeMember() (etcd.Member, bool) {
	if c.Etcd == nil {
		return etcd.Member{}, false
	}
	const cure = "make the manifest and the membership agree: correct the manifest, or run `etcdctl member update`"
	advertised := strings.Split(c.value("initial-advertise-peer-urls"), ",")
	index := slices.IndexFunc(c.Etcd.Members, func(m etcd.Member) bool {
		return slices.ContainsFunc(m.PeerURLs, func(registered string) bool {
			return slices.Contains(advertised, registered)
		})
	})
	if index < 0 {
		index = slices.IndexFunc(c.Etcd.Members, func(m etcd.Member) bool { return m.Name == c.value("name") })
	}
	if index < 0 {
		if advertised[0] != "" && !strings.Contains(advertised[0], "$") {
			c.block(check.EtcdIdentity, cure,
				"etcd would start as %s at the peer URL %s, which is no registered member",
				c.value("name"), advertised[0])
		}
		return etcd.Member{}, false
	}
	member := c.Etcd.Members[index]
	if len(c.Etcd.Members) > 1 && !slices.ContainsFunc(member.PeerURLs, c.servesPeerURL) {
		c.block(check.EtcdIdentity, cure,
			"etcd's member %s is registered at the peer URL %s, but would listen on %s, where no peer looks for it",
			member, strings.Join(member.PeerURLs, ","), c.value("listen-peer-urls"))
	}
	return member, true
}

// servesPeerURL reports whether etcd would listen at the peer URL under which it is registered.
// It gives a name, or an address that is not the machine's, the benefit of the doubt: it may lead to any listener.
func (c *podComponent) servesPeerURL(registered string) bool {
	wanted, err := url.Parse(registered)
	if err != nil || strings.Contains(c.value("listen-peer-urls"), "$") {
		return true
	}
	own := slices.ContainsFunc(c.facts.ask("machine", "", "")["address"], func(words []string) bool {
		return words[0] == wanted.Hostname()
	})
	advertised := slices.Contains(strings.Split(c.value("initial-advertise-peer-urls"), ","), registered)
	return slices.ContainsFunc(strings.Split(c.value("listen-peer-urls"), ","), func(text string) bool {
		listen, err := url.Parse(text)
		return err == nil && listen.Scheme == wanted.Scheme && listen.Port() == wanted.Port() &&
			(!own && advertised || slices.Contains([]string{wanted.Hostname(), "0.0.0.0", "::"}, listen.Hostname()))
	})
}

func (c *podComponent) imageMinor() uint {
	image, _, _ := strings.Cut(c.container().Image, "@")
	return kubeadm.MinorOf(image[strings.LastIndexByte(image, ':')+1:])
}
