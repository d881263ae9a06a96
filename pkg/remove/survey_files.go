package remove

import (
	"bytes"
	"context"
	_ "embed"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

var (
	//go:embed identify.sh
	identifyScript string
	//go:embed users.sh
	usersScript string
)

const (
	// A promotion takes a volume with more than this for data, and does not carry it.
	volumeDepth, maxVolumeFiles, maxVolumeBytes = 8, 200, 16 << 20
	kubeletDir                                  = "/var/lib/kubelet"
	searchTimeout                               = 3 * time.Minute
)

// settingsPlaces are where the kubelet, services, timers and an admin's scripts name their files.
var settingsPlaces = []string{
	"/etc", kubeadm.KubeletConfig, kubeletDir + "/kubeadm-flags.env", "/usr/lib/systemd/system",
	"/usr/local/lib/systemd",
	"/usr/local/etc", "/usr/local/bin", "/usr/local/sbin", "/var/spool/cron",
}

// checkFiles chooses the carried files that go with the control plane, whoever put them on the node.
func (j *job) checkFiles(ctx context.Context) error {
	if j.target == nil {
		return nil
	}
	// The peers' manifests stand in for those that a promotion has not written yet, or that a removal has deleted.
	pods := slices.Collect(maps.Values(j.target.Manifests))
	for _, peer := range j.peers {
		pods = slices.AppendSeq(pods, maps.Values(peer.Manifests))
	}
	files, err := j.findCarried(ctx, pods)
	if err == nil {
		err = j.compareWithPeers(ctx, files)
	}
	j.record.Files = nil
	if err != nil || len(files) == 0 {
		return err
	}
	if err := j.findUsers(ctx, files); err != nil {
		return err
	}
	for _, pod := range j.stayingPods {
		files.notePod(pod, flagFiles(pods, "cloud-config"))
	}
	going, staying := files.decide()
	j.record.Files, j.result.Files = going, going
	for name, why := range staying {
		j.Report(check.KeysLeft.Warn(j.options.Name, fmt.Sprintf("%s holds a secret, and stays on it: %s", name, why),
			"delete it yourself once nothing needs it"))
	}
	return nil
}

func (j *job) findCarried(ctx context.Context, pods []*corev1.Pod) (carriedFiles, error) {
	config, on := j.State.Config, j.target.Host
	seen := slices.Concat(j.kubeadmFiles(), []string{config.PKI("ca.crt"), kubeadm.KubeletKubeconfig})
	skip := slices.Concat(seen, j.record.EtcdDirs, []string{config.PKI(""), config.PKI("etcd"), staticpod.StateDir})
	needs := staticpod.NeedsOf(pods, skip)
	listed, err := on.List(ctx, volumeDepth, slices.Compact(slices.Sorted(slices.Values(needs.Volumes)))...)
	if err != nil {
		return nil, err
	}
	named := slices.Concat(needs.Named, j.record.Files)
	secrets := flagFiles(pods, "encryption-provider-config", "token-auth-file")
	pending, files := slices.Concat(named, filesInVolumes(needs.Volumes, listed)), carriedFiles{}
	for len(pending) > 0 {
		pending = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(pending))), func(name string) bool {
			return slices.Contains(seen, name) || staticpod.IsSystemPath(name) || strings.ContainsAny(name, "\t\n") ||
				staticpod.WithinAny(name, []string{kubeletDir, staticpod.StateDir})
		})
		read, err := on.Read(ctx, 0, pending...)
		if err != nil {
			return nil, err
		}
		seen, pending = append(seen, pending...), nil
		for name, file := range read {
			// Through a linked directory, the kubelet's ca.crt can have a second path.
			if file.Kind != host.Regular || path.Base(name) == "ca.crt" && j.isKubeletCA(file) {
				continue
			}
			files[name] = &carriedFile{File: file}
			pending = append(pending, staticpod.HostPathsIn(string(file.Data), pods...)...)
		}
		named = append(named, pending...)
	}
	for name, file := range files {
		file.named = slices.Contains(named, name)
		file.secret = slices.Contains(secrets, name) || file.holdsSecret()
	}
	return files, nil
}

func (j *job) isKubeletCA(file host.File) bool {
	return bytes.Equal(file.Data, j.target.Files[j.State.Config.PKI("ca.crt")].Data)
}

func filesInVolumes(volumes []string, listed host.Files) []string {
	var names []string
	for _, volume := range volumes {
		var (
			below []string
			size  int64
		)
		for _, entry := range listed.Below(volume) {
			below, size = append(below, entry.Path), size+entry.Size
		}
		names = append(names, volume)
		if len(below) <= maxVolumeFiles && size <= maxVolumeBytes {
			names = append(names, below...)
		}
	}
	return names
}

// compareWithPeers finds out which of the node's files a peer has too.
// It covers the CAs' keys too, which go in any case. No secret leaves a peer for this.
func (j *job) compareWithPeers(ctx context.Context, files carriedFiles) error {
	keys := []string{j.State.Config.PKI("sa.key")}
	for _, authority := range j.State.Config.Authorities() {
		keys = append(keys, authority.Key)
	}
	names := slices.AppendSeq(slices.Clone(keys), maps.Keys(files))
	own, err := identify(ctx, j.target.Host, names)
	if err != nil {
		return err
	}
	copied := map[string]bool{}
	for _, peer := range j.peers {
		theirs, err := identify(ctx, peer.Host, names)
		if err != nil {
			return err
		}
		for name, mine := range own {
			copied[name] = copied[name] || mine.checksum == theirs[name].checksum
			if file := files[name]; file != nil {
				file.copied, file.shared = copied[name], file.shared || mine == theirs[name]
			}
		}
	}
	last := slices.DeleteFunc(keys, func(key string) bool { return own[key] == identity{} || copied[key] })
	if len(last) > 0 {
		j.Report(check.LastCopy.Block(j.options.Name,
			"no other control-plane node that is up has the same "+strings.Join(last, ", ")+
				", which the removal deletes",
			"copy that to another one; if you keep it elsewhere, or it is out of use, pass --ignore-checks="+
				string(check.LastCopy)))
	}
	return nil
}

type identity struct{ checksum, inode string }

func identify(ctx context.Context, on *host.Host, names []string) (map[string]identity, error) {
	output, err := on.Run(ctx, host.Script{Name: "identify-files", Text: identifyScript, Args: names})
	found := map[string]identity{}
	for line := range strings.Lines(string(output)) {
		if fields := strings.SplitN(strings.TrimSuffix(line, "\n"), " ", 3); len(fields) == 3 {
			found[fields[2]] = identity{checksum: fields[0], inode: fields[1]}
		}
	}
	return found, err
}

func (j *job) findUsers(ctx context.Context, files carriedFiles) error {
	var programs []string
	for _, component := range j.State.Config.Components() {
		// The kernel keeps 15 characters of a program's name.
		programs = append(programs, fmt.Sprintf("%.15s", component))
	}
	output, err := j.target.Host.Run(ctx, host.Script{
		Name: "find-users", Text: usersScript, Timeout: searchTimeout,
		Args:  append([]string{strings.Join(programs, " ")}, settingsPlaces...),
		Stdin: []byte(strings.Join(slices.Sorted(maps.Keys(files)), "\n") + "\n"),
	})
	files.noteUsers(string(output))
	return err
}
