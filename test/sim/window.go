package sim

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

// window is pkg/controlplane/window.sh. Its fields are the marks that the script leaves on disk.
type window struct {
	guard *guard
	input keyValues
	// etcdBefore is set for the last member to reach a new minor. etcdUp means that it stays there.
	etcdBefore *file
	etcdUp     bool
}

// keyValues is a script's input of a "KEY VALUE" a line.
type keyValues map[string][]string

func parseInput(text []byte) keyValues {
	input := keyValues{}
	for line := range strings.Lines(string(text)) {
		key, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		input[key] = append(input[key], value)
	}
	return input
}

func (k keyValues) get(key string) string { return strings.Join(k[key], "\n") }

func (w *window) stops(component string) bool { return slices.Contains(w.input["stop"], component) }

func (w *window) limit() time.Duration {
	return time.Duration(must(strconv.Atoi(w.input.get("limit")))) * time.Second
}

func (w *window) apply(p *process) error {
	if len(w.input["reader"]) > 0 {
		return p.unmodelled("other static pods that read a renewed file")
	}
	for _, expected := range w.input["expect"] {
		sum, name, _ := strings.Cut(expected, " ")
		if fmt.Sprintf("%x", sha256.Sum256(p.read(name))) != sum {
			return errors.New(name + " has changed since the plan was made; run the command again")
		}
	}
	laidOut := map[string]*file{}
	for _, put := range w.input["put"] {
		source, destination, _ := strings.Cut(put, " ")
		laidOut[destination] = p.files[source]
		if laidOut[destination] == nil {
			return fmt.Errorf("cp: cannot stat '%s': No such file or directory", source)
		}
	}
	if w.input.get("raises-etcd") != "" {
		w.etcdBefore = p.files[etcdManifest]
	}
	w.swap(p, laidOut)
	if w.input.get("probe-kubelet") != "" {
		return w.judge(p)
	}
	started := p.kubelet
	p.sleep(3 * time.Second)
	if started == nil || p.kubelet != started {
		return errors.New("kubelet exited after its restart")
	}
	return nil
}

func (w *window) swap(p *process, laidOut map[string]*file) {
	keepsKubelet := w.input.get("keep-kubelet") != ""
	if !keepsKubelet {
		w.guard.restartsKubelet = true
		w.stopAll(p, ", in a window")
	}
	for _, destination := range sortedKeys(laidOut) {
		p.write(destination, laidOut[destination].data, laidOut[destination].mode)
	}
	if !keepsKubelet {
		p.restartKubelet()
		return
	}
	for _, component := range w.input["stop"] {
		old := p.container(component)
		if old != nil && !p.within(time.Minute, func() bool { return p.container(component) != old }) {
			p.staticPods[component].stop(p.cause)
		}
	}
}

// stopAll ends the kubelet first, and the API server before etcd.
func (w *window) stopAll(p *process, doing string) {
	p.stopKubelet()
	p.printf("stopped %s\n", clock(time.Now()))
	for _, component := range []string{kubeadm.ControllerManager, kubeadm.Scheduler, kubeadm.APIServer, kubeadm.Etcd} {
		if component == kubeadm.APIServer && w.stops(component) {
			p.steerAway(w.input)
			// A reboot has no guard, and a machine that is off can forward nothing.
			if w.guard != nil {
				p.checkForwarding()
			}
		}
		if pod := p.staticPods[component]; pod != nil && w.stops(component) {
			p.cluster.restarting = doing
			pod.stop(p.cause)
			p.cluster.restarting = ""
			p.sleep(200 * time.Millisecond)
		}
	}
}

func (w *window) judge(p *process) error {
	started := p.kubelet
	await := func(name string, healthy func() bool) (err error) {
		exits := p.exits(name)
		inTime := p.within(w.limit(), func() bool {
			switch {
			case healthy():
				return true
			case started == nil || p.kubelet != started:
				err = errors.New("kubelet exited after its restart")
			case p.exits(name) >= exits+2:
				err = errors.New(name + " keeps exiting")
			}
			return err != nil
		})
		if !inTime {
			return fmt.Errorf("%s was not healthy after %s", name, w.limit())
		}
		return err
	}
	for _, component := range []string{kubeadm.Etcd, kubeadm.APIServer, kubeadm.ControllerManager, kubeadm.Scheduler} {
		if w.input.get("probe-"+component) == "" {
			continue
		}
		if err := await(component, func() bool { return p.healthy(component) }); err != nil {
			return err
		}
		w.etcdUp = w.etcdUp || component == kubeadm.Etcd
	}
	p.printf("ready %s\n", clock(time.Now()))
	if w.stops(kubeadm.APIServer) {
		p.restartKubelet()
		started = p.kubelet
	}
	err := await("kubelet", func() bool { return p.healthy(kubeadm.APIServer) && p.kubeletAnswers() })
	if err == nil {
		p.sleep(3 * time.Second)
		p.awaitSteering()
	}
	return err
}

func (w *window) undo(p *process) {
	if !w.guard.restartsKubelet {
		return
	}
	w.stopAll(p, ", undoing a window")
	p.stdout.Reset()
	if w.etcdBefore != nil && !w.etcdUp {
		p.put(etcdManifest, w.etcdBefore)
	}
}

// undone takes the member forward again if the old etcd refuses the data.
func (w *window) undone(p *process) {
	if !w.guard.restartsKubelet || w.etcdBefore == nil || w.etcdUp {
		return
	}
	exits := p.exits(kubeadm.Etcd)
	refused := func() bool { return p.exits(kubeadm.Etcd) >= exits+2 }
	if p.within(w.limit(), func() bool { return p.healthy(kubeadm.Etcd) || refused() }) && refused() {
		w.etcdUp = true
		p.write(etcdManifest, p.read(w.input.get("raises-etcd")), 0o600)
		p.restartKubelet()
	}
}
