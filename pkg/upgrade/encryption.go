package upgrade

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/await"
	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/encryption"
	"github.com/cpjoin/cpjoin/pkg/filter"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/rehearse"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

// encryptionChange is what a run does to encryption at rest. Every API server takes each pass before any takes the
// next. The first pass is part of its node's upgrade.
type encryptionChange struct {
	target encryption.Config
	// passes are in order. The stored objects are rewritten before the one that drops keys, or else after the last.
	passes   []passKind
	rewrites bool
	// store reaches the objects, of which the configurations cover those in dirs.
	store rehearse.Encryption
	dirs  []string
	// stale counts the objects that the plan found with another key, and dropped lists the keys that go.
	stale   int
	dropped []encryption.KeyID
	// owed means that the journal must say that the change is unfinished.
	owed bool
}

type passKind string

const (
	passRead  passKind = "read the new keys"
	passWrite passKind = "write as the new configuration does"
	passDrop  passKind = "drop the old keys"
)

// serverEncryption is one API server's part in an encryptionChange.
type serverEncryption struct {
	rehearse.Encryption
	running encryption.Config
	// configs has its configuration for each pass, and interim the file for each that is not the target.
	configs []encryption.Config
	interim [][]byte
	// restarts means that its process may not be running on its file.
	restarts bool
}

// designEncryption plans the passes, once each node's new files are known, and works them into the nodes' upgrades.
func (j *job) designEncryption(ctx context.Context) error {
	servers := j.controlPlaneNodes()
	if j.onlyLooks || j.onlyDelivers || !j.designed() || !slices.ContainsFunc(servers, (*node).mayChangeEncryption) {
		return nil
	}
	target, err := j.readEncryption(ctx, servers)
	if err != nil || j.Blocked() {
		return err
	}
	e := &encryptionChange{target: target, store: servers[0].encryption.Encryption}
	configs, running := []encryption.Config{target}, []encryption.Server{}
	for _, n := range servers {
		configs = append(configs, n.encryption.running)
		running = append(running, encryption.Server{Running: n.encryption.running, Unsure: !n.encryption.Loaded})
		e.dropped = append(e.dropped, filter.Where(target.Lacks(n.encryption.running), func(id encryption.KeyID) bool {
			return !slices.Contains(e.dropped, id)
		})...)
	}
	e.dirs = encryption.Dirs(configs...)
	stored, err := e.survey(ctx)
	if err != nil {
		j.Report(check.EncryptionChange.Block(servers[0].Name,
			"the stored objects cannot be read from etcd: "+err.Error(),
			"see that the node reaches its API server's --etcd-servers"))
		return ctx.Err()
	}
	rollout, err := stored.Plan(running)
	if err == nil {
		e.stale, e.rewrites = len(stored.Stale), rollout.Rewrites
		err = e.assign(rollout, servers)
	}
	if err != nil {
		j.Report(check.EncryptionChange.Block("", "encryption at rest cannot be changed so: "+err.Error(),
			"correct the EncryptionConfiguration"))
		return ctx.Err()
	}
	if e.rewrites || len(e.dropped) > 0 || slices.ContainsFunc(servers, (*node).hasInterim) ||
		j.journal.Left[operation.WholeCluster].Encrypts {
		j.encryption = e
		return j.adoptEncryption(servers)
	}
	return nil
}

// mayChangeEncryption spares the usual run a look at every stored object.
func (n *node) mayChangeEncryption() bool {
	path := func(pod *corev1.Pod) string {
		name, _ := kubeadm.ContainerFlags(kubeadm.ComponentContainer(pod, kubeadm.APIServer)).Get(encryption.Flag)
		if onNode, mounted := staticpod.HostPath(pod, name); mounted && name != "" {
			return onNode
		}
		return name
	}
	if !n.chosen {
		return false
	}
	before, after := path(n.Manifests[kubeadm.APIServer]), path(n.server.pod)
	// The flag may name a link, which no path shows.
	return before != after || n.job.journal.Left[operation.WholeCluster].Encrypts ||
		after != "" && slices.ContainsFunc(n.job.options.Files, func(file host.File) bool {
			return file.Path == after || bytes.Contains(file.Data, []byte("EncryptionConfig"))
		})
}

func (n *node) hasInterim() bool {
	return staticpod.HasInterimEncryption(n.Manifests[kubeadm.APIServer])
}

// readEncryption reads each server's configurations, and returns the one that they are all to have.
func (j *job) readEncryption(ctx context.Context, servers []*node) (encryption.Config, error) {
	for _, n := range servers {
		if !n.chosen || j.options.ByKubeadm || n.hasInterim() && len(n.renderings) > 1 {
			j.Report(check.EncryptionChange.Block(n.Name,
				"a change of encryption at rest must take every API server through each of its passes",
				"make that change first, with `kubectl cpjoin config apply` on all control-plane nodes"))
			return encryption.Config{}, nil
		}
	}
	targets := make([]encryption.Config, len(servers))
	err := await.Each(ctx, 0, servers, func(n *node, ctx context.Context) (err error) {
		targets[slices.Index(servers, n)], err = n.readEncryption(ctx)
		return err
	})
	if index := slices.IndexFunc(targets, func(c encryption.Config) bool { return !c.Equal(targets[0]) }); index >= 0 &&
		!j.Blocked() {
		j.Report(check.EncryptionChange.Block(servers[index].Name,
			"its API server would have other encryption keys than that of "+servers[0].Name,
			"give all nodes one EncryptionConfiguration, with `kubectl cpjoin config apply --file`"))
	}
	return targets[0], err
}

// readEncryption also rehearses the API server's last start, which follows the rewriting and is checked again then.
func (n *node) readEncryption(ctx context.Context) (target encryption.Config, err error) {
	start := rehearse.StaticPods{
		Host: n.Host, Current: n.Manifests, Next: staticpod.Manifests{kubeadm.APIServer: n.server.pod},
		Files: map[string][]byte{},
	}
	for _, name := range n.placed {
		start.Files[name] = n.final[name].Data
	}
	findings, err := start.CheckStart(ctx)
	if err := n.job.Note(findings, err); err != nil || n.job.Blocks(findings) {
		return target, err
	}
	found, err := start.ReadEncryption(ctx)
	if err != nil {
		return target, err
	}
	parse := func(file rehearse.EncryptionFile) encryption.Config {
		config, err := encryption.Parse(file.Data)
		if file.Path != "" && !file.Found {
			err = errors.New("it is missing, or is not mounted from the node")
		}
		if err != nil {
			n.job.Report(check.EncryptionChange.Block(n.Name, fmt.Sprintf("%s cannot be read: %v", file.Path, err),
				"put it back, from another control-plane node or a backup"))
		}
		return config
	}
	n.encryption = &serverEncryption{Encryption: found, running: parse(found.Running)}
	return parse(found.Next), nil
}

func (e *encryptionChange) survey(ctx context.Context) (*encryption.Survey, error) {
	stored := encryption.NewSurvey(e.target)
	return stored, e.store.Scan(ctx, e.dirs, stored.Add)
}

// assign gives each server its configuration for each pass.
func (e *encryptionChange) assign(rollout encryption.Rollout, servers []*node) error {
	if rollout.Read != nil {
		e.passes = append(e.passes, passRead)
	}
	e.passes = append(e.passes, passWrite)
	if !rollout.Write.Equal(e.target) {
		e.passes = append(e.passes, passDrop)
	}
	for i, n := range servers {
		own := n.encryption
		own.restarts = !own.Loaded && e.stale > 0
		for _, pass := range e.passes {
			config := map[passKind]encryption.Config{passWrite: rollout.Write, passDrop: e.target}[pass]
			if pass == passRead {
				config = rollout.Read[i]
			}
			var file []byte
			if !config.Equal(e.target) {
				var err error
				if file, err = config.Marshal(); err != nil {
					return err
				}
			}
			own.configs, own.interim = append(own.configs, config), append(own.interim, file)
		}
	}
	return nil
}

// adoptEncryption designs the servers' upgrades again, with the first pass in them.
// Their final files stay as they were.
func (j *job) adoptEncryption(servers []*node) error {
	for _, n := range servers {
		final := n.final
		n.upgrades = nil
		if err := n.designUpgrades(); err != nil {
			return err
		}
		n.final = final
	}
	return nil
}

// serverManifest is the API server's manifest, and its file.
type serverManifest struct {
	pod  *corev1.Pod
	file host.File
}

// inPass returns the API server's manifest for a pass.
func (n *node) inPass(pass int) (manifest serverManifest, err error) {
	if n.job.encryption == nil || n.encryption.interim[pass] == nil {
		return n.server, nil
	}
	manifest.pod = staticpod.WithInterimEncryption(n.server.pod)
	manifest.file, err = staticpod.ManifestFile(n.server.file.Path, manifest.pod)
	return manifest, err
}

// adoptFirstPass adds the first pass's file, and keeps a copy of a file whose keys the run overwrites:
// older snapshots of etcd still need them.
func (u *nodeUpgrade) adoptFirstPass() {
	e, own := u.job.encryption, u.encryption
	if e == nil || !u.RunsAPIServer() {
		return
	}
	if own.restarts || !own.configs[0].Equal(own.running) {
		u.restart(kubeadm.APIServer)
	}
	if own.interim[0] != nil && u.stops(kubeadm.APIServer) {
		u.after[staticpod.InterimEncryptionFile] = host.NewFile(staticpod.InterimEncryptionFile, own.interim[0],
			privateMode)
	}
	if len(e.target.Lacks(own.running)) > 0 && !u.hasInterim() &&
		(own.Running.Path == own.Next.Path || slices.Contains(u.placed, own.Running.Path)) {
		u.retired = fmt.Sprintf("%s/%s.yaml", staticpod.RetiredKeysDir, u.job.began.UTC().Format("20060102T150405Z"))
		u.after[u.retired] = host.NewFile(u.retired, own.Running.Data, privateMode)
	}
}

func (j *job) encryptionSummary() []operation.Section {
	e := j.encryption
	if e == nil {
		return nil
	}
	section := operation.Section{Title: "Encryption at rest"}
	for _, pass := range e.passes {
		section.Addf("each API server in turn learns to %s", pass)
		if pass == passWrite && e.rewrites {
			section.Addf("the stored objects are rewritten: %d so far have another key", e.stale)
		}
	}
	for _, id := range e.dropped {
		section.Addf("%s goes, once no stored object needs it; older snapshots of etcd still do", id)
	}
	if keeping := filter.Where(j.controlPlaneNodes(), func(n *node) bool { return n.retired != "" }); len(keeping) > 0 {
		section.Addf("the file that is replaced stays on the nodes, as %s", keeping[0].retired)
	}
	return []operation.Section{section}
}
