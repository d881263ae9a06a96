package upgrade

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/filter"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

const (
	// Rough upper bounds: three binaries, and the images of a release, unpacked beside their archives.
	binariesSize, workerImagesSize, controlPlaneImagesSize = 300 << 20, 250 << 20, 900 << 20
	runtimeDir                                             = "/var/lib/containerd"
)

// stage puts each version step's binaries on the nodes that are tried, and installs nothing.
func (j *job) stage(ctx context.Context) error {
	if j.options.KeepVersions {
		for _, n := range j.chosenNodes() {
			j.Report(n.checkInstalledKubeadm())
		}
		return j.chooseModels(ctx)
	}
	return j.Session.Show(ctx, "fetch and verify the binaries", func(ctx context.Context) error {
		if err := j.chooseModels(ctx); err != nil {
			return err
		}
		err := j.visitEach(ctx, j.triedNodes(), (*node).stageBinaries)
		for _, n := range j.followers() {
			n.staged = slices.Clone(n.model.staged)
			j.Report(n.checkRoomForPrograms())
		}
		return err
	})
}

// neededSteps are those whose binaries must be fetched.
func (n *node) neededSteps() []*versionStep {
	needed := filter.Where(n.job.versionSteps, func(v *versionStep) bool { return !n.isPast(v) })
	// What is installed serves only the first version step, which may replace it.
	if len(needed) > 0 && n.hasBinaries(needed[0].version) {
		return needed[1:]
	}
	return needed
}

func (n *node) inspectCapacity(ctx context.Context) (err error) {
	n.capacity, err = cluster.InspectCapacity(ctx, n.Host, slices.Sorted(maps.Keys(n.diskNeeds(0)))...)
	return err
}

// checkRoomForPrograms counts no space for what `upgrade prepare` has already brought.
func (n *node) checkRoomForPrograms() check.Findings {
	needed := n.neededSteps()
	if len(needed) == 0 {
		return nil
	}
	lacking := filter.Where(needed, func(v *versionStep) bool { return n.prepared[v.version] != n.installed.Home() })
	findings := check.DiskTooFull(n.Name, n.capacity, n.diskNeeds(int64(len(lacking))))
	if len(n.installed.ReadOnly) > 0 {
		findings = append(findings, check.Binaries.Block(n.Name,
			"its "+strings.Join(n.installed.ReadOnly, " and ")+" cannot be replaced, as the directory is read-only",
			"install the new binaries as that system does, and run this again")...)
	}
	if n.installed.Binaries["kubeadm"] == "" || n.installed.Binaries["kubelet"] == "" {
		findings = append(findings, check.Binaries.Block(n.Name, "kubeadm or the kubelet is not installed there",
			"install both, or leave the node out with --selector")...)
	}
	return findings
}

func (n *node) stageBinaries(ctx context.Context) error {
	if n.job.options.KeepVersions {
		return nil
	}
	ahead := filter.Where(n.job.versionSteps, func(v *versionStep) bool { return !n.isPast(v) })
	if err := n.checkPodCapacity(ctx, ahead); err != nil {
		return err
	}
	if err := n.inspectCapacity(ctx); err != nil {
		return err
	}
	needed, findings := n.neededSteps(), n.checkRoomForPrograms()
	if len(needed) == 0 {
		return n.stageOrigin(ctx)
	}
	n.job.Report(findings)
	if n.job.Blocks(findings) {
		return nil
	}
	for _, v := range needed {
		if err := n.stageVersion(ctx, v.version); err != nil {
			n.job.Report(check.Binaries.Block(n.Name, err.Error(),
				"check the version; --mirror and --binaries choose another source"))
			_ = n.checkDowngrade(ctx, v.version) // a pin that holds back a dependency may be the cause
			return ctx.Err()
		}
	}
	if err := n.checkDowngrade(ctx, needed[len(needed)-1].version); err != nil {
		return err
	}
	return n.stageOrigin(ctx)
}

// stageOrigin fetches the running release if its kubeadm has been replaced. Another minor's would invent hand edits.
func (n *node) stageOrigin(ctx context.Context) error {
	version := n.apiVersion()
	if !n.needsOrigin() || kubeadm.MinorOf(n.Machine.KubeadmVersion) == kubeadm.MinorOf(version) ||
		slices.Contains(n.staged, version) {
		return nil
	}
	if err := n.stageVersion(ctx, version); err != nil {
		n.job.Report(check.Binaries.Block(n.Name,
			fmt.Sprintf("its kubeadm is %s, but finding hand edits takes the running %s: %v",
				n.Machine.KubeadmVersion, version, err),
			"give a source that has "+version+" too, or pass --discard-edits"))
	}
	return ctx.Err()
}

func (n *node) diskNeeds(versions int64) map[string]int64 {
	home := n.installed.Home()
	needs := map[string]int64{home: (versions + 1) * binariesSize, runtimeDir: versions * workerImagesSize}
	if n.job.downloader.UsesPackages(n.installed) {
		needs[home] += versions * binariesSize / 3
	}
	if kubelet := n.installed.Binaries["kubelet"]; kubelet != "" {
		needs[path.Dir(kubelet)] = binariesSize
	}
	if n.RunsAPIServer() {
		needs[runtimeDir] = versions * controlPlaneImagesSize
	}
	if member, found := n.job.ControlPlane.EtcdStatus.ByPeerURL(n.Manifests.EtcdPeerURL()); found &&
		n.job.options.ByKubeadm {
		// kubeadm copies the data directory there.
		needs[kubeadm.KubernetesDir] = 2 * member.DBSize
	}
	if strings.HasPrefix(n.Object.Status.NodeInfo.ContainerRuntimeVersion, kubeadm.CRIO) {
		needs["/var/lib/containers"] = needs[runtimeDir]
		delete(needs, runtimeDir)
	}
	return needs
}

func (n *node) stageVersion(ctx context.Context, version string) error {
	n.usesWorkDir = true
	if err := n.usePrepared(ctx, version); err != nil {
		return err
	}
	err := n.job.downloader.Stage(ctx, n.Host, n.Object.Status.NodeInfo.Architecture, n.installed, version,
		n.stagingDir(version))
	if err == nil && !slices.Contains(n.staged, version) {
		n.staged = append(n.staged, version)
	}
	return err
}

// isPast reports a version step that an earlier run has taken the node beyond.
func (n *node) isPast(v *versionStep) bool {
	return v != n.job.lastStep() &&
		(n.RunsAPIServer() && kubeadm.Older(v.version, n.apiVersion()) || kubeadm.Older(v.version, n.KubeletVersion()))
}

// hasBinaries reports that nothing need be fetched. A window on a control-plane node needs a kubectl.
func (n *node) hasBinaries(version string) bool {
	return n.Machine.KubeadmVersion == version && n.Machine.KubeletVersion == version && !n.lacksPackages(version) &&
		(!n.RunsAPIServer() || n.installed.Binaries["kubectl"] != "")
}

func (n *node) lacksPackages(version string) bool {
	return !n.job.options.KeepVersions && n.job.downloader.UsesPackages(n.installed) &&
		n.installed.PackageVersion != version
}

func (n *node) stagingDir(version string) string { return n.programsDir() + "/" + version }

// binary is where one of a version's binaries is on the node, during the checks and during the step to that version.
func (n *node) binary(name, version string) string {
	if slices.Contains(n.staged, version) {
		return fmt.Sprintf("%s/bin/%s", n.stagingDir(version), name)
	}
	return n.installed.Binaries[name]
}
