//go:build linux

package rescue

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/url"
	"os"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/guard"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/kubeconfig"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/snapshot"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

// staleLook is the age at which the other members are probed again before the data is replaced.
const staleLook = 10 * time.Second

func (r *Run) stepsFor(f *facts, d decision) []operation.Step {
	// Each round has a directory of its own, since two may move the same path aside.
	w := &work{Remedy: d.remedy, Node: f.node, Dir: home + "/" + f.now.UTC().Format("20060102T150405.000Z")}
	switch d.remedy {
	case settleGuards:
		return append(r.guardSteps(f), r.awaitStep(true))
	case goOnAlone, restoreSnapshot:
		return r.restoreSteps(f, d, w)
	case clearNoSpace:
		return r.noSpaceSteps(f, w.Dir)
	case tidy:
		return []operation.Step{r.tidyStep()}
	case stopMachine:
		return r.stopSteps(f, w)
	case putBack:
		return r.putBackSteps(f.stopped, w)
	default:
		prepare := r.addFileMends(f, d, w)
		w.kill(d.restart...)
		return slices.Concat(prepare, r.workSteps(w), []operation.Step{r.awaitStep(!f.etcd.alone())})
	}
}

func (w *work) kill(components ...string) {
	for _, component := range components {
		w.killPod(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: component, Namespace: metav1.NamespaceSystem}})
	}
}

func (w *work) killPod(pod *corev1.Pod) {
	if name := (podName{pod.Name, pod.Namespace}); !slices.Contains(w.Kill, name) {
		w.Kill = append(w.Kill, name)
	}
}

func (r *Run) awaitStep(mayLackQuorum bool) operation.Step {
	return operation.Step{
		Description: "wait for the control plane", Commit: true,
		Do: func(ctx context.Context) error { return r.awaitComponents(ctx, mayLackQuorum) },
	}
}

func (r *Run) guardSteps(f *facts) (steps []operation.Step) {
	for _, name := range slices.Sorted(maps.Keys(f.guards)) {
		if f.guards[name] != guard.Armed {
			continue
		}
		steps = append(steps, operation.Step{
			Description: "roll back the files of the guard " + name + ", once its job has ended", Commit: true,
			Do: func(ctx context.Context) error {
				left := guard.New(r.host, name)
				// A window that is still open may yet succeed, and then holds its guard.
				_, _ = left.Await(ctx, f.startPatience())
				if guards, err := guard.List(ctx, r.host); err != nil || guards[name] != guard.Armed {
					return err
				}
				return left.Restore(ctx)
			},
		})
	}
	return steps
}

// addFileMends adds the strays, the backups and the certificates to a work, and returns the steps that prepare it.
func (r *Run) addFileMends(f *facts, d decision, w *work) []operation.Step {
	w.Aside = append(w.Aside, f.strays...)
	for _, path := range d.putBack {
		w.Place = append(w.Place, staged(path))
	}
	var steps []operation.Step
	if len(d.putBack) > 0 {
		steps = append(steps, operation.Step{Description: "read cpjoin's copies",
			Do: func(context.Context) (err error) {
				for _, path := range d.putBack {
					backup, unread := os.ReadFile(f.backups[path])
					err = errors.Join(err, unread, stage(path, backup))
				}
				return err
			}})
	}
	if len(f.expired) > 0 {
		for _, reader := range staticpod.Readers(f.files, nil, f.config.Components(), f.renewal.Paths()) {
			w.killPod(reader)
		}
		steps = append(steps, r.renewalSteps(f, w)...)
	}
	return steps
}

func (r *Run) restoreSteps(f *facts, d decision, w *work) []operation.Step {
	e := &f.etcd
	var before, stopped []operation.Step
	w.kill(kubeadm.ClusterConfiguration{}.Components()...)
	w.Peers, w.Aside, w.MoveIn = e.peers, e.dirs(), unpacked(e.layout)
	// Their backups are of a run that will never finish.
	if exists(guardsDir) {
		w.Aside = append(w.Aside, guardsDir)
	}
	if s := f.source; s != nil && s.machine != nil {
		before = r.machineSteps(s.machine, w)
	} else {
		for _, component := range []string{kubeadm.Etcd, kubeadm.APIServer} {
			path := kubeadm.ManifestPath(component)
			w.Park, w.Place = append(w.Park, path), append(w.Place, transfer{From: w.aside(path), To: path})
		}
		before = r.addFileMends(f, d, w)
	}
	if s := f.source; s != nil {
		w.Snapshot, r.result.Revision, r.result.Written = snapshot.Checksum(s.path), s.contents.Revision, s.record.Time
		before = append(before, operation.Step{
			Description: "unpack the snapshot, with its revision raised and its history marked compacted",
			Do: func(context.Context) error {
				return unpack(s.path, false, e.layout,
					revisionBump(s.contents.Revision, e.data.Revision, time.Since(s.record.Time)))
			},
			Undo: func(context.Context) error { return clearStaging(w) },
		})
	} else {
		r.result.Revision, r.result.Written = e.data.Revision, e.data.Written
		stopped = append(stopped, operation.Step{
			Description: "make a cluster of this one member, with its revision raised and its history marked compacted",
			Do: func(context.Context) error {
				return unpack(databaseIn(e.memberDir()), true, e.layout,
					revisionBump(0, 0, time.Since(cmp.Or(e.data.Written, f.now))))
			},
		})
	}
	before = append(before, operation.Step{
		Description: "see that no other member has come back",
		Done:        func(context.Context) (bool, error) { return len(e.peers) == 0, nil },
		Do: func(ctx context.Context) error {
			if time.Since(f.now) > staleLook {
				e.peers = probePeers(ctx, e.peers)
			}
			return r.options.Waivers.Apply(e.checkOthersStopped()).Err()
		},
	})
	return slices.Concat(before, r.workSteps(w, stopped...), []operation.Step{r.awaitStep(false), r.tidyStep()})
}

func (r *Run) stopSteps(f *facts, w *work) []operation.Step {
	announce := operation.Step{
		Description: "tell the other members so, on etcd's peer port", Commit: true, Do: r.startAnnouncing,
	}
	if f.stopped != nil {
		r.noteAside(f.stopped.Dir)
		return []operation.Step{announce}
	}
	e := &f.etcd
	w.kill(f.config.Components()...)
	for _, component := range f.config.Components() {
		w.Park = append(w.Park, kubeadm.ManifestPath(component))
	}
	w.Aside, w.Peers = slices.Concat(e.dirs(), f.strays), e.peers
	if exists(guardsDir) {
		w.Aside = append(w.Aside, guardsDir)
	}
	peerURL, _ := url.Parse(e.peerURL) // etcd has run on it
	// `remove` deletes that key.
	w.Announcement = announcement{
		Node: f.node, PeerURL: e.peerURL, Port: peerURL.Port(), Until: f.config.PKI("sa.key"),
		Modified: modified(f.config.PKI("sa.key")),
	}
	server := f.kubeconfig(kubeadm.AdminKubeconfig).Cluster.Server
	pointed, err := kubeconfig.WithServer(f.files[kubeadm.KubeletKubeconfig].Data, server)
	var steps []operation.Step
	if err == nil && server != "" {
		w.Place = append(w.Place, staged(kubeadm.KubeletKubeconfig))
		steps = append(steps, operation.Step{
			Description: "make a kubelet.conf that points at " + server,
			Do:          func(context.Context) error { return stage(kubeadm.KubeletKubeconfig, pointed) },
		})
	}
	steps = append(steps, kubeletPairSteps(f, w)...)
	note := operation.Step{Description: "note where its data ends", Do: func(context.Context) error {
		e.readData()
		w.Announcement.Revision, r.result.Revision, r.result.Written = e.data.Revision, e.data.Revision, e.data.Written
		return nil
	}}
	return slices.Concat(steps, r.workSteps(w, note), []operation.Step{announce})
}

func (r *Run) putBackSteps(stopped, w *work) []operation.Step {
	for _, path := range stopped.Aside {
		if exists(stopped.aside(path)) && path != guardsDir && !staticpod.Within(path, kubeadm.ManifestsDir) {
			w.Aside, w.MoveIn = append(w.Aside, path), append(w.MoveIn, transfer{From: stopped.aside(path), To: path})
		}
	}
	for _, path := range append(slices.Clone(stopped.Park), kubeadm.KubeletKubeconfig) {
		if exists(stopped.aside(path)) {
			w.Place = append(w.Place, transfer{From: stopped.aside(path), To: path})
		}
	}
	steps := append([]operation.Step{{Description: "stop saying that it is stopped", Do: r.stopAnnouncing}},
		r.workSteps(w)...)
	if len(w.MoveIn) == 0 || stopped.Announcement.Revision == 0 {
		return steps // its etcd cannot start
	}
	return append(steps, r.awaitStep(true))
}
