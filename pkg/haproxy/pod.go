package haproxy

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/netip"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

// Pod is an haproxy static pod on one node.
type Pod struct {
	controlplane.StaticPod
	// Configs are the node's files that it mounts and that list servers.
	Configs []host.File
	// Endpoint, if set, is a host:port that must take connections from the node again after a restart.
	Endpoint string

	// stale means that its containers may have read files that were put back since.
	stale bool
}

// runsHAProxy reports whether a static pod runs haproxy.
func runsHAProxy(pod *corev1.Pod) bool {
	return strings.Contains(pod.Name, "haproxy") ||
		slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool {
			return strings.Contains(path.Base(c.Image), "haproxy")
		})
}

// Find returns the haproxy pods among a node's manifests. For a node with none it runs nothing.
func Find(ctx context.Context, client kubernetes.Interface, on *host.Host, manifests host.Files) ([]*Pod, error) {
	var pods []*Pod
	for _, manifest := range staticpod.In(manifests) {
		if !runsHAProxy(manifest) {
			continue
		}
		var volumes []string
		for _, volume := range manifest.Spec.Volumes {
			if volume.HostPath != nil && mayHoldConfig(path.Clean(volume.HostPath.Path)) {
				volumes = append(volumes, path.Clean(volume.HostPath.Path))
			}
		}
		files, err := on.Read(ctx, 2, volumes...)
		if err != nil {
			return nil, err
		}
		pods = append(pods, New(client, on, manifest, slices.Collect(maps.Values(files))))
	}
	return pods, nil
}

func mayHoldConfig(volume string) bool {
	elsewhere := []string{
		"/proc", "/sys", "/dev", "/run", "/var/run", "/var/log", "/usr/share", "/etc/ssl", "/etc/pki",
		"/etc/kubernetes/pki",
	}
	return strings.Count(volume, "/") > 1 &&
		!slices.ContainsFunc(elsewhere, func(dir string) bool { return strings.HasPrefix(volume+"/", dir+"/") }) ||
		strings.Contains(volume, "haproxy")
}

// New picks a pod's configuration from files, which need not be on the node yet.
func New(client kubernetes.Interface, on *host.Host, manifest *corev1.Pod, files []host.File) *Pod {
	pod := &Pod{StaticPod: controlplane.StaticPod{Client: client, Host: on, Manifest: manifest}}
	for _, file := range files {
		// In a directory, haproxy reads only *.cfg; the rest are backups and the like.
		inside, whole := pod.inside(file.Path)
		if inside != "" && (whole || path.Ext(inside) == ".cfg" || path.Ext(inside) == ".conf") &&
			len(serverLines(file)) > 0 {
			pod.Configs = append(pod.Configs, file)
		}
	}
	slices.SortFunc(pod.Configs, func(a, b host.File) int { return cmp.Compare(a.Path, b.Path) })
	return pod
}

// inside gives a node's file's path in the pod, if it has one, and whether it is mounted by itself.
func (p *Pod) inside(onNode string) (string, bool) {
	for _, container := range p.Manifest.Spec.Containers {
		for _, mount := range container.VolumeMounts {
			source, mounted := staticpod.HostPath(p.Manifest, mount.MountPath)
			if mounted && strings.HasPrefix(onNode+"/", source+"/") {
				return path.Join(mount.MountPath, strings.TrimPrefix(onNode, source)), onNode == source
			}
		}
	}
	return "", false
}

func serverLines(file host.File) []serverLine {
	return slices.Concat(proxies(strings.Split(string(file.Data), "\n"))...)
}

// Names lists the servers' hosts that are no IP addresses.
func (p *Pod) Names() []string {
	var names []string
	for _, file := range p.Configs {
		for _, line := range serverLines(file) {
			if _, err := netip.ParseAddr(line.host); err != nil && line.host != "" &&
				!strings.ContainsAny(line.host, "$/") {
				names = append(names, line.host)
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// Lacks reports whether a section that lists only servers of the control plane leaves one of them out.
func (p *Pod) Lacks(server Server, all []Server) bool {
	unknown := func(line serverLine) bool {
		return !slices.ContainsFunc(all, func(s Server) bool { return s.listedBy(line) })
	}
	return slices.ContainsFunc(p.Configs, func(file host.File) bool {
		return slices.ContainsFunc(proxies(strings.Split(string(file.Data), "\n")), func(section []serverLine) bool {
			return len(section) > 0 && !slices.ContainsFunc(section, unknown) &&
				!slices.ContainsFunc(section, server.listedBy)
		})
	})
}

// Change is a line that an edit adds to a file or drops from it.
type Change struct {
	Path, Line string
	Added      bool
}

// Changes says what an edit would do to the files as they were found.
func (p *Pod) Changes(edit Edit) ([]Change, error) {
	var changes []Change
	for _, file := range p.Configs {
		edited, err := edit(string(file.Data))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file.Path, err)
		}
		// An edit only adds or only drops, so the shorter text is the longer with lines left out.
		short, long := strings.Split(string(file.Data), "\n"), strings.Split(edited, "\n")
		added := len(long) > len(short)
		if !added {
			short, long = long, short
		}
		for _, line := range long {
			if len(short) > 0 && short[0] == line {
				short = short[1:]
			} else {
				changes = append(changes, Change{
					Path: file.Path, Line: strings.TrimSpace(strings.Replace(line, mark, "", 1)), Added: added,
				})
			}
		}
	}
	return changes, nil
}
