package sim

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Scenario is a command on a cluster, and what it is for.
type Scenario struct {
	Name     string
	Topology Topology
	// Prepare, if set, gives the cluster its reason for the command.
	Prepare func(*Cluster)
	// Command is given a directory of the workstation, for snapshots.
	Command func(dir string) Command
	// Achieved says what is missing of the command's effect. It runs under the model's mutex.
	Achieved func(*Cluster) error
}

// Case is one way for a scenario to go. Its text names it in full.
type Case struct {
	Scenario string
	Seed     uint64
	Strikes  []Strike
}

// String is such as "node/3, seed 1, kill at exec w1 guard hold join-files#1, reboot after 12".
func (c Case) String() string {
	text := fmt.Sprintf("%s, seed %d", c.Scenario, c.Seed)
	for _, strike := range c.Strikes {
		if strike.At != "" {
			text += fmt.Sprintf(", %s at %s", strike.Fault, strike.At)
		} else {
			text += fmt.Sprintf(", %s after %d", strike.Fault, strike.After)
		}
	}
	return text
}

// ParseCase reads what String writes.
func ParseCase(text string) (parsed Case, err error) {
	parts := strings.Split(text, ", ")
	if len(parts) < 2 {
		return parsed, fmt.Errorf("%q names no scenario and seed", text)
	}
	parsed.Scenario = parts[0]
	parsed.Seed, err = strconv.ParseUint(strings.TrimPrefix(parts[1], "seed "), 10, 64)
	for _, part := range parts[2:] {
		fault, place, _ := strings.Cut(part, " ")
		strike := Strike{Fault: Fault(fault)}
		if call, named := strings.CutPrefix(place, "at "); named {
			strike.At = call
		} else if _, unreadable := fmt.Sscanf(place, "after %d", &strike.After); unreadable != nil {
			err = errors.Join(err, fmt.Errorf("%q is no strike", part))
		}
		if !slices.Contains(Faults, strike.Fault) {
			err = errors.Join(err, fmt.Errorf("%q is no fault", fault))
		}
		parsed.Strikes = append(parsed.Strikes, strike)
	}
	return parsed, err
}

// Result is how a case went.
type Result struct {
	Calls []Call
	// Struck counts the strikes whose call was made.
	Struck     int
	Runs       int
	Violations []Violation
}

// settleTime is for a cluster to finish what a run has set going, such as a kubelet's restart.
const settleTime = 15 * time.Second

// Play runs the command with the case's faults, and again until a run has met none. That run must finish the work.
// It must be called in a bubble.
func (s Scenario) Play(played Case, dir string, trace func(format string, args ...any)) (result Result) {
	c := New(s.Topology, played.Seed, trace)
	defer c.Close()
	if s.Prepare != nil {
		s.Prepare(c)
	}
	c.Do(func() { c.strikes = played.Strikes })
	for done := false; !done; result.Runs++ {
		var before int
		c.Do(func() { before = len(c.struck) })
		err := c.Start(c.nextAdmin, s.Command(fmt.Sprint(dir, "/", result.Runs))).Wait()
		c.awaitCalm(err == nil)
		c.Do(func() { done = s.conclude(c, err, len(c.struck) > before) })
	}
	c.Do(func() { result.Calls, result.Struck, result.Violations = c.calls, len(c.struck), c.violations })
	return result
}

// awaitCalm waits for other admins, for the faults to be over, and for a lock that the next admin cannot take.
func (c *Cluster) awaitCalm(settle bool) {
	for again := true; again; {
		var (
			wait time.Duration
			live *Run
		)
		c.Do(func() {
			wait = time.Until(c.healed.Add(settleTime))
			for _, r := range c.runs {
				if !r.dead {
					live = r
				}
			}
			if lease, exists := c.lock(); exists && !strings.HasPrefix(*lease.Spec.HolderIdentity, c.nextAdmin+" ") {
				// It lasts from when the API took the last renewal, which a delay may have made late.
				lasts := time.Duration(*lease.Spec.LeaseDurationSeconds+1) * time.Second
				wait = max(wait, time.Until(lease.ManagedFields[0].Time.Add(lasts)))
			}
		})
		again = live != nil || wait > 0
		if live != nil {
			_ = live.Wait() // a rival may be refused
		} else {
			time.Sleep(wait)
		}
	}
	if settle {
		time.Sleep(settleTime)
	}
}

// conclude reports whether the case is over. A run that met a fault may fail, and may leave things for the next.
func (s Scenario) conclude(c *Cluster, err error, struck bool) (done bool) {
	if err != nil && !struck {
		c.violate(NotConverged, "%v", err)
	}
	if err != nil {
		return !struck || len(c.violations) > 0
	}
	if missing := s.Achieved(c); missing != nil {
		c.violate(FalseSuccess, "%v", missing)
	}
	wrong, left := c.ailments(), c.leftovers()
	if struck && len(wrong)+len(left) > 0 {
		return len(c.violations) > 0
	}
	if len(wrong) > 0 {
		c.violate(FalseSuccess, "%s", strings.Join(wrong, "; "))
	}
	if len(left) > 0 {
		c.violate(LeftBehind, "%s", strings.Join(left, "; "))
	}
	return true
}
