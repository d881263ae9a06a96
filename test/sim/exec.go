package sim

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	simetcd "github.com/cpjoin/cpjoin/test/sim/etcd"
)

var errStreamCut = errors.New("the stream was cut")

// stream is an open exec. It passes through one API server and the node's kubelet, and ends with either.
type stream struct {
	run     *Run
	node    *Node
	server  *container
	kubelet *kubelet
	cut     chan struct{}
}

func (r *Run) openStream(namespace, pod string) (s *stream, err error) {
	c := r.cluster
	c.Do(func() {
		c.turns = (c.turns + 1) % len(c.candidates())
		n, server := c.Node(c.podNodes[pod]), c.apiServerAt(Endpoint)
		switch {
		case server == nil || r.isCutOff():
			err = errors.New("dial tcp " + Endpoint + ": connection refused")
		case n == nil || n.pods[namespace+"/"+pod] == nil ||
			n.pods[namespace+"/"+pod].Status.Phase != corev1.PodRunning:
			err = fmt.Errorf("pod %q does not run", pod)
		case !n.kubeletAnswers():
			err = errors.New("error dialing backend: connection refused")
		default:
			s = &stream{
				run: r, node: n, server: server.container(kubeadm.APIServer), kubelet: n.kubelet,
				cut: make(chan struct{}),
			}
			c.streams[s] = true
		}
	})
	return s, err
}

func (s *stream) isOpen() (open bool) {
	if s != nil {
		s.node.cluster.Do(func() { open = s.node.cluster.streams[s] })
	}
	return open
}

func (s *stream) close() { s.node.cluster.Do(func() { delete(s.node.cluster.streams, s) }) }

func (c *Cluster) cutBrokenStreams() {
	for s := range c.streams {
		if s.run.isCutOff() || s.node.kubelet != s.kubelet || s.server.pod.container != s.server {
			close(s.cut)
			delete(c.streams, s)
		}
	}
}

// exec is the seam at the node: a host.Exec.
func (r *Run) exec(
	ctx context.Context, namespace, pod string, argv []string, stdin io.Reader, stdout, stderr io.Writer,
) error {
	e := execution{run: r, namespace: namespace, pod: pod, stdin: stdin, stdout: stdout, stderr: stderr}
	r.cluster.Do(func() { e.node = r.cluster.podNodes[pod] })
	if mark, marked := strings.CutPrefix(argv[0], "CPJOIN_TRY="); marked {
		e.try, argv = mark, argv[1:]
	}
	if strings.HasPrefix(argv[0], "CPJOIN_PACE=") {
		argv = argv[1:]
	}
	// What follows "sh -c TEXT" is the script's $0, and then its arguments.
	switch name, args := argv[3], argv[4:]; name {
	case "sh":
		return e.launch(ctx, args)
	case "dial", "spool":
		return e.relay(ctx, name, args)
	case "listen":
		return e.listen(ctx, args)
	default:
		r.cluster.Do(func() { r.cluster.violate(Unmodelled, "the exec %q", name) })
		return errors.New("the simulator has no model of this exec")
	}
}

type execution struct {
	run                       *Run
	namespace, pod, node, try string
	stdin                     io.Reader
	stdout, stderr            io.Writer
}

// launch is pkg/host/scripts/launch.sh.
func (e execution) launch(ctx context.Context, args []string) error {
	marker, size, abandoned := args[0], must(strconv.Atoi(args[1])), strings.Fields(args[2])
	script := invocation{name: args[3], args: args[4:]}
	if slices.ContainsFunc(script.args, holdsKey) {
		e.run.cluster.Do(func() { e.run.cluster.violate(KeyInArguments, "%s on %s", script.name, e.node) })
	}
	fault, err := e.run.arrive(ctx, Call{Name: "exec " + e.node + " " + script.describe(), Node: e.node})
	if err != nil {
		return err
	}
	s, err := e.run.openStream(e.namespace, e.pod)
	if err != nil {
		return err
	}
	defer s.close()
	if wait := e.run.cluster.latency.Greeting; wait > 0 && pause(ctx, wait) != nil {
		return ctx.Err()
	}
	_, _ = io.WriteString(e.stdout, "+")
	input, _ := io.ReadAll(e.stdin)
	if len(input) < size {
		return errStreamCut
	}
	script.text, script.stdin = string(input[:size]), input[size:]
	p := e.start(ctx, s.node, script, abandoned, fault)
	if fault == Kill || fault == Vanish {
		return e.run.killAndHang(fault)
	}
	select {
	case <-p.ended:
	case <-s.cut:
		return errStreamCut
	case <-ctx.Done():
		return ctx.Err()
	}
	if fault == Lose || errors.Is(p.err, errKilled) {
		return errStreamCut
	}
	if p.err != nil {
		_, _ = io.WriteString(e.stderr, p.err.Error())
	}
	_, _ = e.stdout.Write(p.stdout.Bytes())
	_, err = fmt.Fprintf(e.stdout, "\n%s %d end", marker, statusOf(p.err))
	return err
}

// holdsKey finds a private key in PEM, as it is or in base64 at any alignment.
func holdsKey(word string) bool {
	return slices.ContainsFunc([]string{"PRIVATE KEY", "UFJJVkFURSBL", "UklWQVRFIEtF", "SVZBVEUgS0VZ", "client-key-data"},
		func(sign string) bool { return strings.Contains(word, sign) })
}

// start first ends the tries that this one replaces.
// A delayed one is stuck on the node until after its caller has given up.
func (e execution) start(
	ctx context.Context, n *Node, script invocation, abandoned []string, fault Fault,
) (p *process) {
	n.cluster.Do(func() {
		n.killProcesses(func(other *process) bool { return e.replaces(other.try, abandoned) })
		p = n.spawn(script, simetcd.ByRun, func(p *process) error {
			switch fault {
			case Fail:
				return errStruck
			case Delay:
				p.within(longestDelay, func() bool { return ctx.Err() != nil })
				p.sleep(lateness)
			}
			p.spend(n.cluster.latency.Exec + n.cluster.latency.Scripts[script.name])
			return runScript(p)
		})
		p.try, p.run = e.try, e.run
		if !n.up {
			p.kill()
		}
	})
	return p
}

// replaces reads marks of the form NODE.KIND.RUN.NUMBER, where "earlier" stands for the other runs of this kind.
func (e execution) replaces(try string, abandoned []string) bool {
	if try == "" || len(abandoned) == 0 {
		return false
	}
	ours, theirs := strings.Split(e.try, "."), strings.Split(try, ".")
	if ours[1] == theirs[1] && ours[2] != theirs[2] {
		try = "earlier"
	}
	return slices.Contains(abandoned, try)
}

// describe names a call without what is random in it.
func (i invocation) describe() string {
	switch {
	case i.name == "guard":
		return "guard " + i.args[0] + " " + i.args[1]
	case len(i.args) > 2 && slices.Contains([]string{"start", "follow", "output", "forget"}, i.args[0]):
		return i.name + " " + i.args[0]
	case i.name == "read-files":
		return i.name + " " + slices.Min(i.args[2:])
	}
	return i.name
}

// pause is a sleep that ends with the context.
func pause(ctx context.Context, wait time.Duration) error {
	timer := time.NewTimer(wait)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
