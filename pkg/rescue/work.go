//go:build linux

package rescue

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

// workSteps carry out a work. Each is safe to repeat, so a run that finishes one takes them all again.
// stopped are steps for the time when nothing runs, and nothing has been replaced yet.
func (r *Run) workSteps(w *work, stopped ...operation.Step) []operation.Step {
	names := []string{"the kubelet"}
	for _, pod := range w.Kill {
		names = append(names, pod.Name)
	}
	steps := append([]operation.Step{{
		Description: "stop " + strings.Join(names, ", "), Do: func(ctx context.Context) error { return r.stop(ctx, w) },
		Undo:   r.takeBack,
		Effect: operation.Effect{Restarts: names, StopsAPIServer: true, Irreversible: w.Remedy.losses()},
	}}, stopped...)
	add := func(wanted bool, description string, do func(context.Context, *work) error) {
		if wanted {
			steps = append(steps, operation.Step{
				Description: description, Commit: len(steps) == 1+len(stopped),
				Do: func(ctx context.Context) error {
					w.Committed = true
					if err := r.state.save(home); err != nil {
						return err
					}
					return do(ctx, w)
				},
			})
		}
	}
	add(len(w.Aside) > 0, "move "+strings.Join(w.Aside, ", ")+" aside, to "+w.Dir, r.moveAside)
	add(len(w.MoveIn) > 0, "put etcd's data in place", moveIn)
	add(len(w.Place) > 0, "put in place "+baseNames(w.Place), r.place)
	add(true, "start the kubelet", r.finishWork)
	return steps
}

func baseNames(transfers []transfer) string {
	var names []string
	for _, t := range transfers {
		names = append(names, filepath.Base(t.To))
	}
	return operation.SomeOf(names)
}

func (r *Run) stop(ctx context.Context, w *work) error {
	r.state.Work = w
	if err := r.state.save(home); err != nil {
		return err
	}
	if _, err := r.host.Command(ctx, "systemctl", "stop", "kubelet"); err != nil {
		return err
	}
	// Once it is committed, a manifest that is there has been put back.
	for _, manifest := range w.Park {
		if !w.Committed {
			if err := move(ctx, manifest, w.aside(manifest)); err != nil {
				return err
			}
		}
	}
	var pods []*corev1.Pod
	for _, pod := range w.Kill {
		pods = append(pods, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: pod.Name, Namespace: pod.Namespace}})
	}
	if err := controlplane.KillPods(ctx, r.host, pods...); err != nil {
		return err
	}
	// The kernel takes a while to end a large process.
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return retry.Poll(ctx, func(context.Context) error {
		for _, dir := range w.Aside {
			if inUse(databaseIn(dir)) {
				return fmt.Errorf("an etcd that is not the kubelet's still has %s open; stop it", databaseIn(dir))
			}
		}
		return nil
	})
}

// takeBack undoes a work that is not committed.
func (r *Run) takeBack(ctx context.Context) error {
	w := r.state.Work
	if w == nil || w.Committed {
		return nil
	}
	for _, manifest := range w.Park {
		if err := move(ctx, w.aside(manifest), manifest); err != nil {
			return err
		}
	}
	if err := r.startKubelet(ctx); err != nil {
		return err
	}
	r.state.Work = nil
	return errors.Join(r.state.save(home), clearStaging(w))
}

func (r *Run) moveAside(ctx context.Context, w *work) error {
	defer r.noteAside(w.Dir)
	for _, path := range w.Aside {
		if !w.Cleared {
			if err := move(ctx, path, w.aside(path)); err != nil {
				return err
			}
		}
	}
	w.Cleared = true
	return r.state.save(home)
}

func moveIn(ctx context.Context, w *work) error {
	for _, t := range w.MoveIn {
		if err := move(ctx, t.From, t.To); err != nil {
			return err
		}
		if !exists(t.To) {
			return fmt.Errorf("%s has gone; put it back, and run the command again", t.From)
		}
	}
	return nil
}

func (r *Run) place(ctx context.Context, w *work) error {
	var files []host.File
	for _, t := range w.Place {
		data, err := os.ReadFile(t.From)
		if err != nil {
			return err
		}
		files = append(files, host.NewFile(t.To, data, 0o600))
	}
	return r.replace(ctx, w.Dir, files)
}

// replace writes files, and first copies each that it overwrites to dir.
func (r *Run) replace(ctx context.Context, dir string, files []host.File) error {
	defer r.noteAside(dir)
	for _, file := range files {
		if old, err := os.ReadFile(file.Path); err == nil && string(old) != string(file.Data) &&
			!exists(filepath.Join(dir, file.Path)) {
			if err := copyWhole(ctx, file.Path, filepath.Join(dir, file.Path)); err != nil {
				return err
			}
		}
	}
	return r.host.Write(ctx, files...)
}

func (r *Run) finishWork(ctx context.Context, w *work) error {
	// Under --stop, an earlier run's work is finished only so that the stop finds the machine whole.
	if !r.options.Stop || w.Remedy == stopMachine {
		if err := r.startKubelet(ctx); err != nil {
			return err
		}
	}
	switch r.state.Work = nil; w.Remedy {
	case goOnAlone, restoreSnapshot:
		r.state.Restored = w
	case stopMachine:
		r.state.Stopped, r.state.Restored = w, nil
	case putBack:
		r.state.Stopped = nil
	default:
	}
	r.noteAside(w.Dir)
	return errors.Join(r.state.save(home), clearStaging(w))
}

// startKubelet also ends a container's back-off, which can last five minutes.
func (r *Run) startKubelet(ctx context.Context) error {
	_, err := r.host.Run(ctx, host.Script{
		Name: "start-kubelet", Text: "systemctl reset-failed kubelet 2>/dev/null; systemctl restart kubelet",
	})
	return err
}

// clearStaging deletes what a work has made and no longer needs.
func clearStaging(w *work) error {
	err := os.RemoveAll(staging)
	for _, t := range w.MoveIn {
		if dir := filepath.Dir(t.From); filepath.Base(dir) == unpackedName {
			err = errors.Join(err, os.RemoveAll(dir))
		}
	}
	return err
}

// stage keeps a new file until its work puts it in place.
func stage(path string, data []byte) error {
	from := filepath.Join(staging, path)
	if err := os.MkdirAll(filepath.Dir(from), 0o700); err != nil {
		return err
	}
	return errors.Join(os.WriteFile(from, data, 0o600), flush(from), flush(filepath.Dir(from)))
}

func staged(path string) transfer { return transfer{From: filepath.Join(staging, path), To: path} }
