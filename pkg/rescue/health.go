//go:build linux

package rescue

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/etcd"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/outage"
)

const (
	// An API server waits 2 s for etcd before it says that etcd has failed.
	probeTimeout = 2500 * time.Millisecond
	pollPause    = 100 * time.Millisecond
	// leastPatience is for a start that neither a startup probe nor a large database says may take longer.
	leastPatience = 10 * time.Minute
	// The kubelet starts a container again at once, and then after ten seconds.
	fatalRuns = 3
)

// errUnasked is for a component that runs, and has no way to say more. No restart or wait would change that.
var errUnasked = errors.New("it runs, but has neither an HTTP probe nor a secure port at which to ask for its health")

// probe asks a component once whether it is healthy. For etcd that means only that it runs.
func (f *facts) probe(ctx context.Context, pod *corev1.Pod) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	if pod.Name == kubeadm.Etcd {
		return listens(ctx, f.manifests.EtcdPeerURL())
	}
	address, found := controlplane.HealthURL(pod)
	if !found {
		return cmp.Or(hasProcess(pod.Name), errUnasked)
	}
	var pair tls.Certificate
	if admin := f.kubeconfig(kubeadm.AdminKubeconfig).User; pod.Name == kubeadm.APIServer {
		// It may answer no anonymous request.
		pair, _ = tls.X509KeyPair(admin.ClientCertificateData, admin.ClientKeyData)
	}
	status, body, err := get(ctx, address, nil, pair) // as for the kubelet's probes, the server is not verified
	if status != 0 && status != http.StatusOK {
		answer := fmt.Sprintf("%s answers %d %s", address, status, http.StatusText(status))
		if failed := outage.FailedChecks(string(body)); len(failed) > 0 {
			answer += ": " + strings.Join(failed, ", ") + " failed"
		}
		return errors.New(answer)
	}
	return err
}

func hasProcess(program string) error {
	files, _ := filepath.Glob("/proc/[0-9]*/comm") // the pattern is valid
	for _, file := range files {
		// The kernel keeps only so much of a name.
		if name, _ := os.ReadFile(file); string(name) == fmt.Sprintf("%.15s\n", program) {
			return nil
		}
	}
	return errors.New("it has no process")
}

func listens(ctx context.Context, address string) error {
	parsed, err := url.Parse(address)
	if err != nil {
		return err
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", parsed.Host)
	if err != nil {
		return err
	}
	return conn.Close()
}

// awaitComponents waits for each in the order of their start, and fails with the log of one that keeps exiting.
// With mayLackQuorum, it ends after etcd if that has no quorum.
func (r *Run) awaitComponents(ctx context.Context, mayLackQuorum bool) error {
	f := &facts{}
	if err := f.readFiles(ctx, r.host); err != nil {
		return err
	}
	for _, component := range f.config.Components() {
		pod := f.manifests[component]
		if pod == nil {
			continue
		}
		probe := func(ctx context.Context) error { return f.probe(ctx, pod) }
		if err := r.awaitPod(ctx, pod, f.startPatience(), probe); err != nil {
			return err
		}
		if component != kubeadm.Etcd {
			continue
		}
		if mayLackQuorum && !f.hasQuorum(ctx, electionPatience) {
			return nil
		}
		if err := r.awaitPod(ctx, pod, f.startPatience(), f.readEtcd); err != nil {
			return err
		}
		if r.alarmed = f.hasAlarm(ctx); r.alarmed {
			return nil
		}
	}
	// A kubelet that started without its API server backs off for many seconds; a new one connects at once.
	return r.startKubelet(ctx)
}

// startPatience is how long a component may take to start on this node.
func (f *facts) startPatience() time.Duration {
	var database int64
	if l := layoutOf(f.manifests); l.dataDir != "" {
		database = sizeOf(databaseIn(l.memberDir()))
	}
	return max(leastPatience, f.manifests.LongestStartup(), etcd.StartAllowance(database))
}

func (r *Run) awaitPod(
	ctx context.Context, pod *corev1.Pod, patience time.Duration, healthy func(context.Context) error,
) error {
	runs, lookedAtKubelet := sets.New(controlplane.LocalRuns(r.host.Node, pod)...), time.Now()
	before := runs.Len()
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("gave up after %s", patience))
	defer cancel()
	for {
		err := healthy(ctx)
		if err == nil || errors.Is(err, errUnasked) {
			return nil
		}
		if runs.Insert(controlplane.LocalRuns(r.host.Node, pod)...).Len() >= before+fatalRuns {
			return fmt.Errorf("%s keeps exiting; fix the cause, and run the command again%s", pod.Name,
				lastWords(ctx, r.host, pod))
		}
		if time.Since(lookedAtKubelet) > 3*time.Second {
			if log, _ := kubeletLog(ctx, r.host); log != "" {
				return errors.New("the kubelet does not stay up; fix the cause, and run the command again: " + log)
			}
			lookedAtKubelet = time.Now()
		}
		if time.Sleep(pollPause); ctx.Err() != nil {
			return fmt.Errorf("%s is not healthy: %w (%w)%s", pod.Name, err, context.Cause(ctx),
				lastWords(ctx, r.host, pod))
		}
	}
}
