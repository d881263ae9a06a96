// A post-quantum key for every handshake would cost a twentieth of the sweep.
//
//go:debug tlsmlkem=0

package sim

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"regexp"
	"runtime/debug"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
)

// The sweep's settings. docs/simulator.md describes them.
var (
	replayed = os.Getenv("CPJOIN_SIM_CASE")
	seed     = must(strconv.ParseUint(cmp.Or(os.Getenv("CPJOIN_SIM_SEED"), "1"), 10, 64))
	wanted   = os.Getenv("CPJOIN_SIM_CASES")
	only     = regexp.MustCompile(os.Getenv("CPJOIN_SIM_ONLY"))
)

func TestMain(m *testing.M) {
	klog.SetLogger(logr.Discard())
	// A case's garbage is large beside what it keeps.
	debug.SetGCPercent(1000)
	m.Run()
}

// casesFor draws more cases from a short command than from a long one, since a case costs as much as its calls.
// The default must fit in the three minutes of `go test ./...`, and leans that way more than the broad one.
func casesFor(calls int) int {
	switch {
	case wanted == "all":
		return math.MaxInt
	case wanted == "broad":
		return max(10, 5_450_000/(calls*calls))
	case wanted != "":
		return must(strconv.Atoi(wanted))
	case testing.Short() || raceDetector():
		return max(1, 1000/calls)
	}
	return max(5, int(8.72e9/math.Pow(float64(calls), 3.5)))
}

func raceDetector() bool {
	info, known := debug.ReadBuildInfo()
	return known && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// play runs a case in a bubble of its own. Snapshots are synced, so they go to memory where there is such a directory.
func play(t *testing.T, s Scenario, played Case, trace func(string, ...any)) (result Result) {
	dir, err := os.MkdirTemp("/dev/shm", "cpjoin-sim-")
	if err != nil {
		dir = t.TempDir()
	}
	defer os.RemoveAll(dir)
	synctest.Test(t, func(*testing.T) { result = s.Play(played, dir, trace) })
	return result
}

// casesOf has each fault at each call, and a pair of faults for each call, in an order drawn from the seed.
// A call's place does not depend on the others, and those of the plan tend to come before those of the checks.
func casesOf(s Scenario, calls []Call) []Case {
	type ranked struct {
		Case
		rank uint64
	}
	var all []ranked
	faults := slices.DeleteFunc(slices.Clone(Faults), func(fault Fault) bool {
		return fault == Partition && s.Topology.ExternalEtcd
	})
	add := func(call Call, strikes ...Strike) {
		next := Case{Scenario: s.Name, Seed: seed, Strikes: strikes}
		rank := draw(seed, next.String())
		if call.Acting {
			rank /= 8
		}
		if only.MatchString(next.String()) {
			all = append(all, ranked{next, rank})
		}
	}
	for _, call := range calls {
		for _, fault := range faults {
			add(call, Strike{Fault: fault, At: call.String()})
		}
		chance := func(what string, below int) int { return int(draw(seed, s.Name+what+call.String()) % uint64(below)) }
		add(call, Strike{Fault: faults[chance("first", len(faults))], At: call.String()},
			Strike{Fault: faults[chance("second", len(faults))], After: 1 + chance("gap", 80)})
	}
	slices.SortFunc(all, func(a, b ranked) int { return cmp.Compare(a.rank, b.rank) })
	var cases []Case
	for _, next := range all {
		cases = append(cases, next.Case)
	}
	return cases
}

func TestSweep(t *testing.T) {
	var total, possible atomic.Int64
	t.Cleanup(func() { t.Logf("%d fault cases of %d", total.Load(), possible.Load()) })
	for _, s := range scenarios() {
		t.Run(s.Name, func(t *testing.T) {
			t.Parallel()
			plain := Case{Scenario: s.Name, Seed: seed}
			baseline := play(t, s, plain, nil)
			report(t, plain, baseline)
			if t.Failed() {
				return
			}
			cases, struck := casesOf(s, baseline.Calls), 0
			for _, played := range cases[:min(len(cases), casesFor(len(baseline.Calls)))] {
				result := play(t, s, played, nil)
				report(t, played, result)
				struck += min(result.Struck, 1)
			}
			total.Add(int64(struck))
			possible.Add(int64(len(cases)))
			t.Logf("%d calls, %d fault cases of %d", len(baseline.Calls), struck, len(cases))
		})
	}
}

func report(t *testing.T, played Case, result Result) {
	t.Helper()
	// The first violation is the cause of the rest.
	if len(result.Violations) > 0 {
		t.Errorf("%s\n    CPJOIN_SIM_CASE=%q go test ./test/sim -run Replay -v", result.Violations[0], played)
	}
}

func find(t *testing.T, text string) (Scenario, Case) {
	t.Helper()
	played, err := ParseCase(text)
	all := scenarios()
	index := slices.IndexFunc(all, func(s Scenario) bool { return s.Name == played.Scenario })
	if err != nil || index < 0 {
		t.Fatalf("there is no case %q: %v", text, err)
	}
	return all[index], played
}

// TestReplay prints every event of the case that CPJOIN_SIM_CASE names.
func TestReplay(t *testing.T) {
	if replayed == "" {
		t.Skip("CPJOIN_SIM_CASE names no case")
	}
	s, played := find(t, replayed)
	result := play(t, s, played, func(format string, args ...any) { fmt.Printf(format+"\n", args...) })
	if result.Struck < len(played.Strikes) {
		t.Logf("only %d of the strikes met their call", result.Struck)
	}
	for _, violation := range result.Violations {
		t.Error(violation)
	}
}
