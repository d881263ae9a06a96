package sim

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/cpjoin/cpjoin/pkg/upgrade"
	"github.com/cpjoin/cpjoin/test/sim/api"
)

var zones = []string{"a", "b", "c"}

// unavailablePercent gives every size about as many batches.
const unavailablePercent = 2

// sizeFigures are of one upgrade. Its times are on the simulated clock.
type sizeFigures struct {
	FirstRestart, Workers, Batches, Turn time.Duration
	Requests, Helpers                    int
	Memory                               int64
}

// BenchmarkSize upgrades three control-plane nodes and many workers, under the lab's latencies.
// It fails if a figure misses its aim. docs/benchmarks.md has the method.
func BenchmarkSize(b *testing.B) {
	bySize := map[int]sizeFigures{}
	for _, workers := range []int{50, 500, 5000} {
		b.Run(fmt.Sprint(workers), func(b *testing.B) {
			var got sizeFigures
			for b.Loop() {
				got = measureInChild(b, workers)
			}
			bySize[workers] = got
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(got.FirstRestart.Seconds(), "s-to-first-restart")
			b.ReportMetric(got.Workers.Seconds(), "s-for-workers")
			b.ReportMetric(got.Batches.Seconds(), "s-of-batches")
			b.ReportMetric(got.Turn.Seconds(), "s-out-per-worker")
			b.ReportMetric(float64(got.Requests), "requests")
			b.ReportMetric(float64(got.Helpers), "helpers-at-once")
			b.ReportMetric(float64(got.Memory)/1e6, "live-MB")
			if got.Workers > got.Batches*12/10 {
				b.Errorf("the workers took %s, and their batches %s", got.Workers, got.Batches)
			}
			// The collector lets the heap grow to twice what is live, and the program itself takes about 50 MB.
			if 2*got.Memory+50e6 > 300e6 {
				b.Errorf("%d MB were live", got.Memory/1e6)
			}
			smaller, measured := bySize[workers/10]
			if measured && (got.Requests > 10*smaller.Requests || got.Memory > 10*smaller.Memory) {
				b.Errorf("it grows faster than the nodes: %+v, after %+v", got, smaller)
			}
			if measured && workers == 500 && got.FirstRestart > 3*smaller.FirstRestart {
				b.Errorf("the first restart came after %s, against %s", got.FirstRestart, smaller.FirstRestart)
			}
		})
	}
}

// measureInChild gives each size a heap of its own, and a *testing.T, without which synctest makes no bubble.
func measureInChild(b *testing.B, workers int) (got sizeFigures) {
	child := exec.CommandContext(b.Context(), os.Args[0], "-test.run=^TestOneSize$", "-test.timeout=0")
	child.Env = append(os.Environ(), fmt.Sprint(workersVariable, "=", workers))
	output, err := child.CombinedOutput()
	if err == nil {
		err = json.NewDecoder(bytes.NewReader(output)).Decode(&got)
	}
	if err != nil {
		b.Fatalf("%v\n%s", err, output)
	}
	return got
}

const workersVariable = "CPJOIN_SIM_WORKERS"

// TestOneSize prints the figures for BenchmarkSize.
func TestOneSize(t *testing.T) {
	workers, err := strconv.Atoi(os.Getenv(workersVariable))
	if err != nil {
		t.Skip(workersVariable + " names no size")
	}
	debug.SetGCPercent(200)
	runtime.MemProfileRate = 64 << 10
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		got, err := measureUpgrade(workers, dir)
		if err != nil {
			t.Fatalf("%.2000s", err)
		}
		fmt.Printf("%s\n", must(json.Marshal(got)))
	})
}

func measureUpgrade(workers int, dir string) (got sizeFigures, err error) {
	c := New(Topology{ControlPlanes: 3}, 1, nil)
	defer c.Close()
	c.GrowTo(workers, zones...)
	c.Do(c.addWorkloads)
	c.Do(c.furnishWorkers)
	c.SetLatency(Lab)
	f := &fleet{Cluster: c, out: map[string]string{}}
	c.API.Observe(f.note)

	options := upgradeOptions(dir, 5, 0)
	options.MaxUnavailable = intstr.FromString(fmt.Sprint(unavailablePercent, "%"))
	command, clock := upgradeCommand(upgrade.Propose, options), newStopwatch(workers)
	command.Throttled, command.OnStep = true, clock.onStep
	err = c.Start("admin", command).Wait()
	if err != nil {
		return got, err
	}
	time.Sleep(settleTime)
	c.Do(func() {
		err = errors.Join(minorUpgrade(c.topology).Achieved(c),
			expect(len(c.leftovers())+len(c.violations) == 0, "nothing is left or broken: %q, %v", c.leftovers(),
				c.violations))
		got = clock.figures(workers * unavailablePercent / 100)
		got.Requests, got.Helpers = len(c.calls), f.mostHelpers
	})
	return got, err
}

// furnishWorkers gives each a pod under a budget that it shares with 24 others, and a Node of a usual size.
func (c *Cluster) furnishWorkers() {
	// Neighbours share one, as the nodes of a pool do.
	for i, nodes := range slices.Collect(slices.Chunk(c.workers(), 25)) {
		c.addApp(fmt.Sprint("app-", i), 2, nodes...)
	}
	for _, n := range c.workers() {
		api.Edit(c.API, "", n.Name, func(node *corev1.Node) {
			for i := range 12 {
				node.Labels[fmt.Sprint("example.com/label-", i)] = "a value of usual length"
				node.Annotations[fmt.Sprint("example.com/annotation-", i)] = strings.Repeat("x", 80)
			}
			for i := range 50 {
				name := fmt.Sprint("registry.example.com/team/image-", i)
				node.Status.Images = append(node.Status.Images,
					corev1.ContainerImage{Names: []string{name + ":v1", name + "@sha256:" + strings.Repeat("0", 64)}})
			}
			owned := `{"f:` + strings.Repeat("x", 3000) + `": {}}`
			node.ManagedFields = []metav1.ManagedFieldsEntry{{FieldsV1: metav1.NewFieldsV1(owned)}}
		})
	}
}

// stopwatch reads the figures off the lines of progress.
type stopwatch struct {
	mutex                              sync.Mutex
	began, firstRestart, addOns, ended time.Time
	cordoned                           map[string]time.Time
	// out is the sum of the workers' times from cordon to uncordon.
	out           time.Duration
	workers, done int
	memory        int64
}

func newStopwatch(workers int) *stopwatch {
	return &stopwatch{began: time.Now(), cordoned: map[string]time.Time{}, workers: workers}
}

func (s *stopwatch) onStep(description string) (end func()) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	node, step, _ := strings.Cut(description, ": ")
	worker := strings.HasPrefix(node, "w")
	if strings.HasPrefix(step, "restart ") && s.firstRestart.IsZero() {
		s.firstRestart = time.Now()
		s.weigh()
	} else if worker && strings.HasPrefix(step, "cordon") {
		s.cordoned[node] = time.Now()
	}
	return func() {
		s.mutex.Lock()
		defer s.mutex.Unlock()
		switch {
		case strings.HasPrefix(description, "drop the cluster's entry"):
			s.addOns = time.Now()
		case strings.HasPrefix(description, "see that new pods"), strings.HasPrefix(description, "check the"):
			s.weigh()
		case worker && strings.HasPrefix(step, "uncordon"):
			s.ended, s.out = time.Now(), s.out+time.Since(s.cordoned[node])
			s.done++
			if s.done%(s.workers/5) == s.workers/10 {
				s.weigh()
			}
		}
	}
}

func (s *stopwatch) weigh() { s.memory = max(s.memory, pluginMemory()) }

// figures takes the batches' own time to be a worker's mean time out of service, for each batch of each zone.
func (s *stopwatch) figures(slots int) sizeFigures {
	batches := 0
	for i := range zones {
		inZone := (s.workers + len(zones) - 1 - i) / len(zones)
		batches += (inZone + slots - 1) / slots
	}
	turn := s.out / time.Duration(s.workers)
	return sizeFigures{
		FirstRestart: s.firstRestart.Sub(s.began) - consentTime, Workers: s.ended.Sub(s.addOns),
		Turn: turn, Batches: turn * time.Duration(batches), Memory: s.memory,
	}
}

// pluginMemory is every goroutine's stack, and the live heap less what the simulated cluster has allocated.
// An allocation is the cluster's if the innermost of this module's functions that led to it is the simulator's.
func pluginMemory() int64 {
	// The profile is that of the last collection but one.
	runtime.GC()
	runtime.GC()
	count, _ := runtime.MemProfile(nil, false)
	records := make([]runtime.MemProfileRecord, 2*count)
	count, _ = runtime.MemProfile(records, false)
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	total := float64(stats.StackInuse)
	for _, record := range records[:count] {
		if record.InUseObjects() > 0 && !bySimulator(record.Stack()) {
			// An object is sampled with a chance that grows with its size.
			size := float64(record.InUseBytes()) / float64(record.InUseObjects())
			total += float64(record.InUseBytes()) / (1 - math.Exp(-size/float64(runtime.MemProfileRate)))
		}
	}
	return int64(total)
}

func bySimulator(stack []uintptr) bool {
	for frames, more := runtime.CallersFrames(stack), true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if _, name, ours := strings.Cut(frame.Function, "github.com/cpjoin/cpjoin/"); ours {
			return strings.HasPrefix(name, "test/sim")
		}
	}
	return false
}
