package sim

import "time"

// Latency is how long things take beyond the model's own few milliseconds. The zero value suits the sweep.
// An API call takes 2 to 22 ms in any case.
type Latency struct {
	// Exec is added to each script. The product often reuses an exec, and here it never does.
	Exec time.Duration
	// Greeting is how long an exec takes to start.
	Greeting time.Duration
	// PodStart is from a pod's creation until it runs, and Pull is added for one that only pulls images.
	PodStart, Pull time.Duration
	// PodStop is how long an evicted pod takes to go, and Replacement how long until its budget has it back.
	PodStop, Replacement time.Duration
	// KubeletStart replaces the model's time from a kubelet's start until it serves.
	KubeletStart time.Duration
	// Fetch is a node's download of a release's programs.
	Fetch time.Duration
	// Scripts is added to each script of that name.
	Scripts map[string]time.Duration
}

// Lab is the profile of the benchmarks. The scripts' times are the worker's in an upgrade of test/bench/upgrade.
// The lab has its images already, so Pull is an assumption, and so is Replacement.
var Lab = Latency{
	Exec:         40 * time.Millisecond,
	PodStart:     1500 * time.Millisecond,
	Pull:         3 * time.Second,
	PodStop:      5 * time.Second,
	Replacement:  5 * time.Second,
	KubeletStart: 1500 * time.Millisecond,
	Fetch:        3500 * time.Millisecond,
	Scripts: map[string]time.Duration{
		"inspect-machine":   700 * time.Millisecond,
		"inspect-binaries":  700 * time.Millisecond,
		"read-files":        300 * time.Millisecond,
		"read-kubelet-unit": 300 * time.Millisecond,
		"render-manifests":  500 * time.Millisecond,
		"try-kubelet":       250 * time.Millisecond,
		"try-component":     500 * time.Millisecond,
		"try-etcd":          450 * time.Millisecond,
		"kubeadm-preflight": 350 * time.Millisecond,
		"rehearse-kubelet":  850 * time.Millisecond,
		"clear-work-dir":    650 * time.Millisecond,
	},
}

func init() {
	scripts["look-for-work"] = func(p *process) error {
		for other := range p.processes {
			if other.try == p.args[0] && other.working {
				p.printf("working\n")
			}
		}
		return nil
	}
	// The model's components are never busy for long.
	scripts["measure-work"] = func(p *process) error {
		p.printf("0 0\n")
		return nil
	}
}

// SetLatency must precede the first run.
func (c *Cluster) SetLatency(latency Latency) { c.Do(func() { c.latency = latency }) }

// spend is sleep for a time that may be none.
func (p *process) spend(wait time.Duration) {
	if wait > 0 {
		p.working = true
		p.sleep(wait)
		p.working = false
	}
}

// due reports that so long has passed since the kubelet first saw a pod in some state, and wakes it when it has.
func (k *kubelet) due(state string, wait time.Duration) bool {
	if wait == 0 {
		return true
	}
	since, seen := k.waitingSince[state]
	if !seen {
		since = time.Now()
		k.waitingSince[state] = since
		k.after(wait, k.sync)
	}
	if time.Since(since) < wait {
		return false
	}
	delete(k.waitingSince, state)
	return true
}
