//go:build e2e && linux

package faults

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cpjoin/cpjoin/test/harness"
)

// victim is a run that has been frozen at a step, so that the fault is wholly in place before it goes on.
type victim struct {
	*site
	*run
	step step
	node int
	args []string
}

// goOn lets the plugin run until it ends, or for so long.
func (v victim) goOn(limit time.Duration) {
	v.signal(syscall.SIGCONT)
	v.follow(nil, time.After(limit))
}

// fault strikes, and returns when it is over.
type fault struct {
	name   string
	strike func(*testing.T, victim)
}

var (
	killed      = signalled("SIGKILL", syscall.SIGKILL)
	interrupted = signalled("SIGINT", syscall.SIGINT)
	cutOff      = fault{"cut off", func(t *testing.T, v victim) { cut(t, v, true) }}
	// cutOffInFull leaves the timer as it is.
	cutOffInFull = fault{"cut off in full", func(t *testing.T, v victim) { cut(t, v, false) }}
	powerCycled  = fault{"power cycle", func(t *testing.T, v victim) { powerCycle(t, v, v.node, 2*time.Second) }}

	everyFault = []fault{killed, interrupted, cutOff, powerCycled}
)

func signalled(name string, signal syscall.Signal) fault {
	return fault{name, func(_ *testing.T, v victim) { v.signal(signal) }}
}

const (
	armedGuards = `for state in /var/lib/cpjoin/guards/*/state; do [ "$(cat "$state" 2>/dev/null)" != armed ] || echo "${state%/*}"; done`
	// The node's clock cannot be moved, so its timers are given less to count.
	hurryGuards = `for timeout in /var/lib/cpjoin/guards/*/timeout; do [ ! -e "$timeout" ] || sed -i 's/.*/2/' "$timeout" || true; done`
)

// cut comes a second time if the step had yet to arm its guard, so that every step that has a timer sees it fire.
func cut(t *testing.T, v victim, hurry bool) {
	if cutOnce(t, v, hurry) {
		return
	}
	// A guard is armed early in its step.
	for range 40 {
		v.goOn(50 * time.Millisecond)
		v.signal(syscall.SIGSTOP)
		if v.Shell(t, v.node, armedGuards) != "" {
			v.note(time.Now(), "--- cut off again, now that a guard is armed")
			cutOnce(t, v, hurry)
			return
		}
		if v.over || v.hasEnded(v.step) {
			break
		}
	}
	v.note(time.Now(), "--- no timer runs at this step")
	if !hurry {
		t.Error("the full wait needs a step with a timer")
	}
}

func cutOnce(t *testing.T, v victim, hurry bool) (wasArmed bool) {
	v.link.silence(true)
	// By then, what the node had been told has happened.
	v.goOn(2 * time.Second)
	harness.Eventually(t, func() error {
		armed := v.Shell(t, v.node, armedGuards)
		if armed == "" {
			return nil
		}
		wasArmed = true
		if hurry {
			v.Shell(t, v.node, hurryGuards)
		}
		return fmt.Errorf("%s has not fired", armed)
	})
	v.note(time.Now(), "--- the link is back")
	v.link.mend()
	return wasArmed
}

func powerCycle(t *testing.T, v victim, node int, off time.Duration) {
	harness.Must(t, v.Node(node).PowerOff(t.Context()))
	v.goOn(off)
	harness.Must(t, v.Node(node).PowerOn(t.Context()))
	v.note(time.Now(), fmt.Sprintf("--- n%d is on again", node))
	v.follow(nil, nil)
	v.awaitBack(t, node)
}

var silenced = fault{"silent connections", func(t *testing.T, v victim) {
	v.link.silence(false)
	v.goOn(runLimit)
	v.link.mend()
	if strings.Contains(v.transcript.String(), " failed ") {
		t.Error("the run did not go on over new connections")
	}
}}

// leaderLost powers off the leader, which is not the step's own node, for long enough that the run must reckon with it.
var leaderLost = fault{"leader lost", func(t *testing.T, v victim) {
	leader := 1 + v.node%3
	v.makeLeader(t, leader, 1, 2, 3)
	powerCycle(t, v, leader, 25*time.Second)
}}

var peerPortBlocked = fault{"port 2380 blocked", func(t *testing.T, v victim) {
	v.Shell(t, v.node, `nft 'add table inet fault
		add chain inet fault in { type filter hook input priority -10; }
		add chain inet fault out { type filter hook output priority -10; }
		add rule inet fault in tcp dport 2380 drop
		add rule inet fault out tcp dport 2380 drop'`)
	v.goOn(stallLimit + 5*time.Second)
	v.Shell(t, v.node, "nft delete table inet fault")
	v.note(time.Now(), "--- the port is open again")
}}

// diskFull moves a directory to a file system with no room, for the rest of the run.
// The nodes' own disk is this machine's.
func diskFull(dir string) fault {
	return fault{"full disk at " + dir, func(t *testing.T, v victim) {
		v.Shell(t, v.node, "dir="+dir+`
			mkdir -p "$dir" /run/full
			mount -t tmpfs -o size=$(($(du -sk "$dir" | cut -f 1) + 1024))k tmpfs /run/full
			mkdir /run/full/content
			cp -a "$dir/." /run/full/content
			cat /dev/zero >/run/full/filler 2>/dev/null || true
			mount --bind /run/full/content "$dir"`)
		v.goOn(runLimit)
		if !strings.Contains(strings.ToLower(v.transcript.String()), "no space left on device") {
			t.Error("the run does not say that the disk is full")
		}
		v.Shell(t, v.node, "dir="+dir+`
			umount --lazy "$dir"
			find "$dir" -mindepth 1 -delete
			cp -a /run/full/content/. "$dir"
			umount --lazy /run/full`)
	}}
}

var rivalled = fault{"a second cpjoin", func(t *testing.T, v victim) {
	for _, workstation := range []*harness.Rig{v.Rig, v.OtherWorkstation(t)} {
		workstation.Plugin(t, v.args...).Exits(1).Says("holds the lock")
	}
	v.goOn(runLimit)
	if strings.Contains(v.transcript.String(), " failed ") {
		t.Error("the first run was disturbed")
	}
}}
