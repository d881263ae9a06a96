package upgrade

import (
	"maps"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

// adoptManifests takes the manifests that really differ, and restarts their components.
func (u *nodeUpgrade) adoptManifests(rendered rendering) error {
	if !u.RunsAPIServer() {
		return nil
	}
	u.next = maps.Clone(u.current)
	for _, component := range u.to.config.Components() {
		next, file, err := u.manifestOf(component, rendered)
		if err != nil {
			return err
		}
		if edits, err := staticpod.Diff(component, u.current[component], next); err != nil {
			return err
		} else if !edits.Empty() {
			u.next[component], u.after[file.Path], u.stop = next, file, append(u.stop, component)
		}
	}
	current, next := maps.Clone(u.current), maps.Clone(u.next)
	current[kubeadm.APIServer] = staticpod.WithoutInterimEncryption(current[kubeadm.APIServer])
	next[kubeadm.APIServer] = u.server.pod
	findings := checkManifests(u.Name, current, next)
	for i, finding := range findings {
		// Taking the flag out of the configuration is how encryption is turned off. Losing a hand edit is not.
		if finding.Check == check.EncryptionDropped && u.job.turnsEncryptionOff() {
			findings[i] = findings[i : i+1].AsWarnings()[0]
		}
	}
	u.job.Report(findings)
	return nil
}

// manifestOf returns a component's manifest after the node upgrade.
func (u *nodeUpgrade) manifestOf(component string, rendered rendering) (pod *corev1.Pod, file host.File, err error) {
	path, current := kubeadm.ManifestPath(component), u.current[component]
	pod, file = rendered.manifests[component], rendered.files[path]
	switch image := u.etcdImage(imageOf(current), imageOf(pod)); {
	case !u.remakes(path) && staticpod.HasInterimEncryption(current):
		pod = staticpod.WithoutInterimEncryption(current)
		file, err = staticpod.ManifestFile(path, pod)
	case !u.remakes(path):
		pod, file = current, u.before[path]
	case component == kubeadm.Etcd && image != imageOf(pod):
		pod = pod.DeepCopy()
		kubeadm.ComponentContainer(pod, component).Image = image
		file, err = staticpod.ManifestFile(path, pod)
	}
	if component != kubeadm.APIServer || err != nil {
		return pod, file, err
	}
	u.server = serverManifest{pod, file}
	if u.to != u.job.lastStep() {
		return pod, file, nil
	}
	first, err := u.inPass(0)
	return first.pod, first.file, err
}

// etcdImage never lowers etcd.
func (u *nodeUpgrade) etcdImage(current, rendered string) string {
	repository, tag := kubeadm.SplitImage(rendered)
	switch {
	case u.job.keepsEtcdTag(u.to, rendered) && kubeadm.TagOf(current) != "":
		return repository + ":" + kubeadm.TagOf(current)
	case kubeadm.MinorOf(tag) > 0 && kubeadm.Older(tag, kubeadm.TagOf(current)):
		return current
	}
	return rendered
}
