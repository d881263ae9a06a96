package controlplane

import (
	"crypto/sha256"
	_ "embed"
	"fmt"
	"maps"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/guard"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

var (
	//go:embed window.sh
	windowScript string
	//go:embed window_judge.sh
	judgeScript string
	//go:embed stop.sh
	stopScript string
	//go:embed lease.sh
	leaseScript string
	//go:embed processes.sh
	processesScript string
)

// How long stopping and swapping may take, beyond the API server's own shutdown delay.
const stopTimeout = 2 * time.Minute

// Window restarts a node's kubelet and some of its static pods together, on new files. Restarting them one
// by one, as kubeadm does, stalls the API server while etcd is away, and again when a new kubelet re-hashes the pods.
type Window struct {
	Node string
	// Files maps each destination to its staged source, whose path has no spaces.
	Files map[string]string
	// Expected maps paths to what they must still hold.
	Expected map[string][]byte
	// Limit is how long each component may take to become healthy, from when the one before it has.
	Limit time.Duration

	// Before and After are the node's manifests. They and the fields below are set only for a control-plane node.
	Before, After staticpod.Manifests
	Endpoint      netip.AddrPort
	// Stop lists the components to restart.
	Stop []string
	// Readers are other static pods to restart, once the API server is back.
	Readers []*corev1.Pod
	// Running is what runs as the window opens.
	Running Running
	// RaisesEtcd means that this is the last member to reach a new etcd minor. Once it has come up, the old one refuses
	// the data. So the guard must not protect etcd's manifest:
	// the window puts it back itself, if that can still be done.
	RaisesEtcd bool
	// KeepKubelet leaves the kubelet running, to restart them. That suits only components that it does not depend on.
	KeepKubelet bool
	// Kubectl is the path of the kubectl with which the node judges the window.
	Kubectl string
	// Meanwhile is a command to run while they are stopped.
	Meanwhile []string
	// Steering is needed if the API server restarts.
	Steering Steering
}

// Job is the window as a guard runs it. A control-plane node judges itself, down to whether the API
// server reaches its kubelet, so no timer ever restarts a healthy etcd member.
func (w Window) Job() guard.Job {
	input := []string{"node " + w.Node, fmt.Sprintf("limit %.0f", w.Limit.Seconds())}
	for _, destination := range slices.Sorted(maps.Keys(w.Files)) {
		input = append(input, "put "+w.Files[destination]+" "+destination)
	}
	for _, file := range slices.Sorted(maps.Keys(w.Expected)) {
		input = append(input, fmt.Sprintf("expect %x %s", sha256.Sum256(w.Expected[file]), file))
	}
	if w.After != nil {
		input = append(input, w.controlPlaneInput()...)
	}
	return guard.Job{
		Script: "logs() {\n" + logsScript + "}\n" + apiServerScript + leaseScript + stopScript + judgeScript +
			windowScript,
		Input: input, Limit: w.jobLimit(), Judges: w.After != nil,
	}
}

// jobLimit has a Limit for each component, the kubelet and the command in between. Stopping gets half of one.
func (w Window) jobLimit() time.Duration {
	return w.Limit*time.Duration(len(w.After)+1+min(len(w.Meanwhile), 1)) + shutdownDelay(w.Before) +
		max(stopTimeout, w.Limit/2)
}

// stopInput is what stop.sh needs.
func (w Window) stopInput() []string {
	input := []string{"kubectl " + w.Kubectl}
	if slices.Contains(w.Stop, kubeadm.APIServer) {
		input = w.Steering.stopInput(w.Before, w.jobLimit())
	}
	for _, component := range w.Stop {
		input = append(input, "stop "+component)
		input = append(input, w.Running.input(componentName(component, w.Node))...)
		if sum, known := commandSum(component, w.After[component]); known {
			input = append(input, fmt.Sprintf("command-%s %x", component, sum))
		}
	}
	for _, reader := range w.Readers {
		name := fullName(reader, w.Node)
		input = append(input, fmt.Sprintf("reader %s %d", name, w.Running[name].Containers))
		input = append(input, w.Running.input(name)...)
	}
	return input
}

func (w Window) controlPlaneInput() []string {
	input := w.stopInput()
	for _, word := range w.Meanwhile {
		input = append(input, "meanwhile "+word)
	}
	if w.KeepKubelet {
		input = append(input, "keep-kubelet yes")
	}
	if w.RaisesEtcd {
		input = append(input, "raises-etcd "+w.Files[kubeadm.ManifestPath(kubeadm.Etcd)])
	}
	return append(input, w.probeInput()...)
}

func componentName(component, node string) string {
	return kubeadm.MirrorPodName(component, node) + "_" + metav1.NamespaceSystem
}

// commandSum is the SHA-256 of what /proc will show as the component's command line,
// unless a wrapper or a variable decides that.
func commandSum(component string, manifest *corev1.Pod) (sum [sha256.Size]byte, known bool) {
	container := kubeadm.ComponentContainer(manifest, component)
	line := strings.Join(slices.Concat(container.Command, container.Args), "\x00") + "\x00"
	known = len(container.Command) > 0 && path.Base(container.Command[0]) == component && !strings.Contains(line, "$")
	return sha256.Sum256([]byte(line)), known
}

func (w Window) probeInput() (input []string) {
	probes := map[string]string{}
	for component, pod := range w.After {
		if address, found := HealthURL(pod); found {
			probes[component] = address
		}
	}
	probes["kubelet"] = "https://" + w.Endpoint.String() + "/api/v1/nodes/" + w.Node + "/proxy/healthz"
	for _, name := range slices.Sorted(maps.Keys(probes)) {
		input = append(input, "probe-"+name+" "+probeWords(probes[name]))
	}
	return input
}

// WindowTimes reads a finished job's output: when, by the node's clock, the old kubelet had stopped, and
// when the API server was ready again. A time that the job did not note is zero.
func WindowTimes(output string) (stopped, ready time.Time) {
	times := map[string]time.Time{}
	for line := range strings.Lines(output) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		if seconds, err := strconv.ParseFloat(value, 64); err == nil {
			times[name] = time.UnixMilli(int64(seconds * 1000))
		}
	}
	return times["stopped"], times["ready"]
}
