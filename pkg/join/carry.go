package join

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

// inventory is the files at the paths that the node's pods need: on each reached peer, and last on the node itself.
type inventory []host.Files

func (i inventory) own() host.Files { return i[len(i)-1] }

// chooseCarriedFiles picks the files that the node's flags and volumes name, and those that these name in turn.
func (c *candidate) chooseCarriedFiles(ctx context.Context, pods []*corev1.Pod) error {
	wanted := staticpod.NeedsOf(pods, slices.Concat(c.planned.EtcdDirs(), c.managedPaths()))
	listed, err := c.inventory(ctx, func(ctx context.Context, on *host.Host) (host.Files, error) {
		files, err := on.List(ctx, staticpod.VolumeDepth, wanted.Volumes...)
		if err != nil {
			return nil, err
		}
		scratch, err := on.List(ctx, 1, wanted.Scratch...)
		maps.DeleteFunc(scratch, func(path string, file host.File) bool {
			return file.Kind != host.Special && !slices.Contains(wanted.Scratch, path)
		})
		maps.Copy(files, scratch)
		return files, err
	})
	if err != nil {
		return err
	}
	pending := slices.Concat(wanted.Named, c.pathsInVolumes(wanted, listed))
	seen := c.managedPaths()
	for {
		pending = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(pending))), func(path string) bool {
			return slices.Contains(seen, path)
		})
		if len(pending) == 0 {
			return nil
		}
		read, err := c.inventory(ctx, func(ctx context.Context, on *host.Host) (host.Files, error) {
			return on.Read(ctx, 0, pending...)
		})
		if err != nil {
			return err
		}
		var referenced []string
		for _, path := range pending {
			if file, carried := c.decide(path, read, slices.Contains(wanted.Scratch, path)); carried {
				c.writes = append(c.writes, file.File)
				c.result.Files = append(c.result.Files, CarriedFile{Path: path, From: file.from.Name})
				referenced = append(referenced, staticpod.HostPathsIn(string(file.Data), pods...)...)
			}
		}
		seen, pending = append(seen, pending...), referenced
	}
}

// managedPaths are made by kubeadm on each node, or copied as shared keys.
func (c *candidate) managedPaths() []string {
	paths := slices.Concat(c.config().IssuedFiles(), []string{
		kubeadm.KubeletKubeconfig, kubeadm.SuperAdminKubeconfig, staticpod.StateDir,
		c.config().PKI(""), c.config().PKI("etcd"), c.config().PKI("sa.key"), c.config().PKI("sa.pub"),
	})
	for _, authority := range c.config().Authorities() {
		paths = append(paths, authority.Cert, authority.Key)
	}
	return paths
}

func (c *candidate) inventory(
	ctx context.Context, read func(context.Context, *host.Host) (host.Files, error),
) (inventory, error) {
	var hosts []*host.Host
	for _, p := range c.job.reachedPeers() {
		hosts = append(hosts, p.Host)
	}
	result := make(inventory, len(hosts)+1)
	group, ctx := errgroup.WithContext(ctx)
	for i, on := range append(hosts, c.Host) {
		group.Go(func() (err error) {
			result[i], err = read(ctx, on)
			return err
		})
	}
	return result, group.Wait()
}

func (c *candidate) pathsInVolumes(wanted staticpod.Needs, listed inventory) []string {
	var paths []string
	for _, volume := range slices.Concat(wanted.Volumes, wanted.Scratch) {
		index := slices.IndexFunc(listed, func(files host.Files) bool { return files.Has(volume) })
		if index < 0 && slices.Contains(wanted.Required, volume) {
			c.cannotCarry(fmt.Sprintf("the volume %s exists neither here nor on a control-plane node", volume),
				"create it on "+c.Name)
		}
		if index < 0 || index == len(listed)-1 {
			continue
		}
		entries, size := listed[index].Below(volume), int64(0)
		for _, entry := range entries {
			size += entry.Size
		}
		paths = append(paths, volume)
		if staticpod.IsConfiguration(entries) {
			for _, entry := range entries {
				paths = append(paths, entry.Path)
			}
		} else if len(listed.own().Below(volume)) == 0 {
			c.cannotCarry(fmt.Sprintf("the volume %s holds %d files and %d MiB, too much to be configuration",
				volume, len(entries), size>>20),
				"put what is needed there on "+c.Name)
		}
	}
	return paths
}

func (c *candidate) cannotCarry(problem, cure string) {
	c.job.Report(check.CarryOver.Block(c.Name, problem,
		fmt.Sprintf("%s; --ignore-checks=%s goes on without it", cure, check.CarryOver)))
}

// allPods lists every static pod that the node will run.
func (c *candidate) allPods() []*corev1.Pod {
	var pods []*corev1.Pod
	for _, component := range c.config().Components() {
		pods = append(pods, c.planned[component])
	}
	for _, extra := range c.endpointPods {
		pods = append(pods, extra.pod)
	}
	return pods
}
