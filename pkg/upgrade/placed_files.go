package upgrade

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/change"
	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/filter"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/release"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

const privateMode = 0o600

// makePrivateScript is for files that exist, since a file that is written keeps its mode.
const makePrivateScript = `chmod 600 -- "$@"`

// NewPlacedFile is a file of --file. It fails for a path that another part of the cluster owns.
func NewPlacedFile(onNode string, content []byte) (host.File, error) {
	file := host.NewFile(path.Clean(onNode), content, privateMode)
	switch {
	case !path.IsAbs(onNode) || strings.HasSuffix(onNode, "/") || strings.ContainsAny(onNode, "\n\r\t\\") ||
		strings.TrimSpace(onNode) != onNode:
		return file, fmt.Errorf("%q must be the absolute path of a file on the nodes", onNode)
	case len(content) > host.MaxFileSize:
		return file, fmt.Errorf("it is larger than %d MiB", host.MaxFileSize>>20)
	case staticpod.Within(file.Path, kubeadm.ManifestsDir) || slices.Contains(kubeletFiles, file.Path):
		return file, fmt.Errorf("kubeadm makes %s; change it with -f or --patches", file.Path)
	case staticpod.IsSystemPath(file.Path) || staticpod.WithinAny(file.Path, release.Homes) ||
		staticpod.WithinAny(file.Path, []string{staticpod.StateDir, "/run", "/var/run", "/tmp"}):
		return file, fmt.Errorf("%s belongs to the machine or to cpjoin, or would not outlast a reboot; "+
			"choose a path such as %s/config/%s", file.Path, kubeadm.KubernetesDir, path.Base(file.Path))
	}
	return file, nil
}

func (o Options) placedPaths() (paths []string) {
	for _, file := range o.Files {
		paths = append(paths, file.Path)
	}
	return paths
}

// checkPlacedPaths refuses the paths that depend on the cluster's configuration.
func (j *job) checkPlacedPaths() {
	config := j.lastStep().config
	own := slices.Concat(config.SharedFiles(), config.IssuedFiles(), []string{kubeadm.SuperAdminKubeconfig})
	own = filter.Where(own, func(name string) bool { return !slices.Contains(config.ExternalEtcdFiles(), name) })
	for _, name := range j.options.placedPaths() {
		if slices.Contains(own, name) || staticpod.Within(name, config.Etcd.Local.DataDir) {
			j.Report(check.ConfigFile.Block("", "--file would replace "+name+", which is kubeadm's or etcd's own",
				"choose another path; `kubectl cpjoin certs renew` renews certificates"))
		}
	}
}

// checkPlacedFilesAreUsed finds a file that no node would get.
func (j *job) checkPlacedFilesAreUsed() {
	for _, name := range j.options.placedPaths() {
		if !slices.ContainsFunc(j.chosenNodes(), func(n *node) bool { return slices.Contains(n.placed, name) }) {
			j.Report(check.ConfigFile.Block("",
				"no static pod of the chosen nodes mounts "+name+", and no kubelet's settings name it",
				"mount its directory with extraVolumes in the ClusterConfiguration, and name it in extraArgs"))
		}
	}
}

// fileUsers is who on a node reads a file.
type fileUsers struct {
	components []string
	otherPods  []*corev1.Pod
	kubelet    bool
}

// usersOf prefers the components whose flags name the file. Failing those, another file may name it,
// so every static pod that mounts it counts.
func (u *nodeUpgrade) usersOf(name string) (users fileUsers) {
	var mounting []string
	for _, component := range slices.Sorted(maps.Keys(u.next)) {
		pod := u.next[component]
		if component == kubeadm.APIServer {
			pod = u.server.pod
		}
		if slices.Contains(staticpod.NeedsOf([]*corev1.Pod{pod}, nil).Named, name) {
			users.components = append(users.components, component)
		}
		if staticpod.Mounts(pod, name) {
			mounting = append(mounting, component)
		}
	}
	named := regexp.MustCompile(`(?m)[\s"'=]` + regexp.QuoteMeta(name) + `([\s"',]|$)`)
	users.kubelet = named.Match(u.after[kubeadm.KubeletConfig].Data) || named.Match(u.after[kubeadm.KubeletFlags].Data)
	if len(users.components) == 0 && !users.kubelet && u.RunsAPIServer() {
		users.components = mounting
		users.otherPods = staticpod.Readers(u.Files, u.Links, u.to.config.Components(), []string{name})
	}
	return users
}

// adoptPlacedFiles gives the node those of the user's files that it needs, and restarts their readers.
func (u *nodeUpgrade) adoptPlacedFiles() {
	u.placed = nil
	for _, file := range u.job.options.Files {
		users, old := u.usersOf(file.Path), u.before[file.Path]
		if len(users.components)+len(users.otherPods) == 0 && !users.kubelet {
			continue
		}
		u.placed = append(u.placed, file.Path)
		if u.before.Has(file.Path) && old.Kind != host.Regular {
			u.job.Report(check.ConfigFile.Block(u.Name, "--file names "+file.Path+", which is no regular file there",
				"name a file in it, or remove it from the node"))
		}
		if u.before.Has(file.Path) && old.Mode.Perm() != privateMode {
			u.exposed = append(u.exposed, file.Path)
		}
		if u.before.Has(file.Path) && bytes.Equal(old.Data, file.Data) {
			continue
		}
		u.after[file.Path], u.guarded = file, append(u.guarded, file.Path)
		u.restart(users.components...)
		u.fileReaders = append(u.fileReaders, filter.Where(users.otherPods, func(pod *corev1.Pod) bool {
			return !slices.ContainsFunc(u.fileReaders, func(known *corev1.Pod) bool { return known.Name == pod.Name })
		})...)
		// The kubelet restarts a pod by itself only for a new manifest, so the window stops both.
		u.changesKubelet = true
	}
}

// makingPrivate has a change's first step take others' rights to the user's files away, under its guard.
func (u *nodeUpgrade) makingPrivate(c *change.Change, steps []operation.Step) []operation.Step {
	if len(u.exposed) == 0 {
		return steps
	}
	apply := steps[0].Do
	steps[0].Do = func(ctx context.Context) error {
		err := c.Arm(ctx, u.exposed...)
		if err == nil {
			err = c.Guard.Run(ctx, host.Script{Name: "make-private", Text: makePrivateScript, Args: u.exposed})
		}
		if err != nil {
			return err
		}
		return apply(ctx)
	}
	return steps
}
