//go:build linux

package host

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/kubernetes/fake"
)

// execHere is like an exec: the command has a session of its own, and when ctx ends it is only left behind.
func execHere(ctx context.Context, argv []string, stdin io.Reader, stdout, stderr io.Writer) error {
	cmd := exec.Command("env", append([]string{"LC_ALL=C"}, argv...)...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = stdout, stderr, &syscall.SysProcAttr{Setsid: true}
	input, err := cmd.StdinPipe()
	if err := errors.Join(err, cmd.Start()); err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(input, stdin)
		input.Close()
	}()
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// hostHere is one run's Host for this machine, posing as the node with that UID.
func hostHere(t *testing.T, uid string, locked bool) *Host {
	pool := NewPool(fake.NewClientset(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "helper"}}), nil, Options{})
	if locked {
		if err := pool.Sweep(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n1", UID: types.UID(uid)}}
	return &Host{Node: node.Name, pool: pool, pod: "helper", tries: pool.triesOn(node), stream: execHere}
}

func awaitFile(t *testing.T, pattern string) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		if found, _ := filepath.Glob(pattern); len(found) > 0 {
			return
		} else if time.Now().After(deadline) {
			t.Errorf("%s never appeared", pattern)
			return
		}
	}
}

// cutOnce cuts the next stream as soon as a file appears.
func cutOnce(t *testing.T, h *Host, pattern string) {
	h.stream = func(ctx context.Context, argv []string, stdin io.Reader, stdout, stderr io.Writer) error {
		h.stream = execHere
		go func() { _ = execHere(t.Context(), argv, stdin, stdout, stderr) }()
		awaitFile(t, pattern)
		return nil
	}
}

func TestARetryNeverRunsBesideItsFirstTry(t *testing.T) {
	for name, work := range map[string]string{
		"a child":                     "touch began; sleep 30",
		"one that ignores SIGTERM":    "trap '' TERM; touch began; sleep 30",
		"one with no environment":     "touch began; env -i sleep 30",
		"one in another group":        "touch began; timeout 30 env -i sleep 30",
		"an orphan in a new session":  "setsid sleep 30 & touch began",
		"one that has been suspended": "touch began; kill -STOP $$",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h, dir := hostHere(t, rand.String(12), false), t.TempDir()
			cutOnce(t, h, dir+"/began")
			h.stream = withoutEnd(h.stream)
			// Every process of a try inherits its lock.
			output, err := h.Run(t.Context(), Script{Name: "test", Args: []string{dir}, Text: `cd "$1"; exec 9>lock
				flock -n 9 || { echo beside; exit; }
				[ ! -e began ] || { echo alone; exit; }
				` + work})
			if string(output) != "alone\n" || err != nil {
				t.Errorf("got %q, %v", output, err)
			}
			if abandoned := h.tries.begin().abandoned; len(abandoned) > 0 {
				t.Errorf("later scripts would still look for %q", abandoned)
			}
		})
	}
}

// withoutEnd loses all output after the greeting.
func withoutEnd(stream streamFunc) streamFunc {
	return func(ctx context.Context, argv []string, stdin io.Reader, stdout, stderr io.Writer) error {
		reader, writer := io.Pipe()
		go func() {
			_, _ = io.CopyN(stdout, reader, 1)
			_, _ = io.Copy(io.Discard, reader)
		}()
		return stream(ctx, argv, stdin, writer, stderr)
	}
}

func TestATryThatArrivesLateDoesNothing(t *testing.T) {
	h, path := hostHere(t, rand.String(12), false), t.TempDir()+"/file"
	var arrive func() error
	h.stream = func(ctx context.Context, argv []string, stdin io.Reader, _, _ io.Writer) error {
		h.stream = execHere
		onItsWay, _ := io.ReadAll(stdin)
		arrive = func() error {
			return execHere(t.Context(), argv, strings.NewReader(string(onItsWay)), io.Discard, io.Discard)
		}
		<-ctx.Done()
		return ctx.Err()
	}
	first, _ := Writing(own(path, "first"))
	first.DuringRestart = true
	_, err := h.Run(t.Context(), first)
	if err := errors.Join(err, h.Write(t.Context(), own(path, "second"))); err != nil {
		t.Fatal(err)
	}
	_ = arrive()
	if content, _ := os.ReadFile(path); string(content) != "second" {
		t.Errorf("the file holds %q", content)
	}
}

func TestAnAbandonedWriteLeavesNothing(t *testing.T) {
	h, dir := hostHere(t, rand.String(12), false), t.TempDir()
	// Its writer cannot exist: the number is above the kernel's limit.
	if err := os.WriteFile(dir+"/.cpjoin-new.99999999", nil, 0o600); err != nil {
		t.Fatal(err)
	}
	writing, _ := Writing(own(dir+"/file", "the first try's bytes"))
	stalled, stall := io.Pipe()
	defer stall.Close()
	cutOnce(t, h, dir+"/.cpjoin-new.*[^9]*")
	if _, err := h.launch(t.Context(), h.tries.begin(), way{stream: h.stream}, writing,
		io.MultiReader(strings.NewReader(string(writing.Stdin[:len(writing.Stdin)-9])), stalled),
		time.Minute); err == nil {
		t.Fatal("half a write succeeded")
	}
	_, err := h.Command(t.Context(), "true")
	if entries, _ := os.ReadDir(dir); err != nil || len(entries) > 0 {
		t.Errorf("left %v: %v", entries, err)
	}
}

func TestOnlyTheLocksHolderEndsAnEarlierRunsTries(t *testing.T) {
	uid, dir := rand.String(12), t.TempDir()
	for name, h := range map[string]*Host{
		"killed":  hostHere(t, uid, true),
		"looking": hostHere(t, uid, false),
		"nested":  hostHere(t, rand.String(12), true),
	} {
		cutOnce(t, h, dir+"/"+name+".began")
		script := Script{
			Name: name,
			Args: []string{dir},
			Text: `cd "$1"; exec 9>"$0"; flock 9; touch "$0.began"; while [ -d "$1" ]; do sleep 0.2; done`,
		}
		_, _ = h.attempt(t.Context(), script, time.Minute)
	}
	running := Script{
		Name: "test",
		Args: []string{dir},
		Text: `cd "$1"; for run in killed looking nested; do flock -n $run true || echo $run; done`,
	}
	if output, err := hostHere(t, uid, false).Run(t.Context(), running); string(output) != "killed\nlooking\nnested\n" {
		t.Errorf("after a run without the lock: %q, %v", output, err)
	}
	if output, err := hostHere(t, uid, true).Run(t.Context(), running); string(output) != "looking\nnested\n" {
		t.Errorf("after a run with the lock: %q, %v", output, err)
	}
}

func TestWritersShareADirectory(t *testing.T) {
	h, dir := hostHere(t, rand.String(12), false), t.TempDir()
	var group sync.WaitGroup
	for i := range 12 {
		group.Go(func() {
			file := own(fmt.Sprint(dir, "/", i), strings.Repeat(fmt.Sprintf("%2d", i), 50_000))
			err := h.Write(t.Context(), file)
			if content, _ := os.ReadFile(file.Path); err != nil || string(content) != string(file.Data) {
				t.Errorf("%s holds %.8q: %v", file.Path, content, err)
			}
		})
	}
	group.Wait()
}

func TestTheQueueBoundsScriptsButNotHeartbeats(t *testing.T) {
	h, release := hostHere(t, rand.String(12), false), make(chan struct{})
	var started atomic.Int32
	h.stream = func(ctx context.Context, argv []string, stdin io.Reader, stdout, stderr io.Writer) error {
		err := execHere(ctx, argv, stdin, stdout, stderr)
		if argv[len(argv)-1] != "beat" {
			started.Add(1)
			<-release
		}
		return err
	}
	var group sync.WaitGroup
	for range 2 * scriptsAtOnce {
		group.Go(func() {
			if _, err := h.Command(t.Context(), "true"); err != nil {
				t.Error(err)
			}
		})
	}
	for started.Load() < scriptsAtOnce {
		time.Sleep(10 * time.Millisecond)
	}
	if _, err := h.Run(t.Context(), Script{Name: "beat", Text: "sleep 0.3", Waits: true}); err != nil ||
		started.Load() != scriptsAtOnce {
		t.Errorf("%d scripts run at once: %v", started.Load(), err)
	}
	close(release)
	group.Wait()
}

func TestASlowScriptGetsLongerEachTime(t *testing.T) {
	output, err := hostHere(t, rand.String(12), false).Run(t.Context(), Script{
		Name: "test", Text: "sleep 0.5; echo done", Timeout: 300 * time.Millisecond,
	})
	if string(output) != "done\n" || err != nil {
		t.Errorf("got %q, %v", output, err)
	}
}

func TestAStreamThatStaysOpenIsNotWaitedFor(t *testing.T) {
	h := hostHere(t, rand.String(12), false)
	h.stream = func(ctx context.Context, argv []string, stdin io.Reader, stdout, stderr io.Writer) error {
		_ = execHere(ctx, argv, stdin, stdout, stderr)
		<-ctx.Done()
		return ctx.Err()
	}
	began := time.Now()
	if output, err := h.Command(t.Context(), "echo", "done"); string(output) != "done\n" || err != nil ||
		time.Since(began) >= defaultScriptTimeout {
		t.Errorf("got %q, %v, after %s", output, err, time.Since(began))
	}
}
