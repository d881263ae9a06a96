//go:build linux

package rescue

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	certutil "k8s.io/client-go/util/cert"

	"github.com/cpjoin/cpjoin/pkg/await"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/controlplane"
	"github.com/cpjoin/cpjoin/pkg/guard"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/kubeconfig"
	"github.com/cpjoin/cpjoin/pkg/renewal"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

const guardsDir = "/var/lib/cpjoin/guards"

// facts is what one look has found.
type facts struct {
	now  time.Time
	node string
	// config has only what the manifests tell.
	config    kubeadm.ClusterConfiguration
	files     host.Files
	manifests staticpod.Manifests
	// broken says why a component has no manifest to run from, and strays are further files that define one.
	broken map[string]string
	strays []string

	guards map[string]guard.State
	// backups maps a path to a guard's copy of it, if that differs.
	backups map[string]string

	// kubeletLog is set unless the kubelet runs. failing has the last words of each component that is not healthy.
	kubeletLog string
	failing    map[string]string
	// unasked lists the components that run, and whose health cannot be told.
	unasked []string

	// renewal covers the certificates that are due, and expired lists those that have ended, CAs too.
	renewal renewal.Plan
	expired []renewal.Credential

	etcd   etcdFacts
	source *source
	// stopped and restored are those of the state, if they still hold.
	stopped, restored *work
}

// look looks twice if an API server is ready although etcd has no quorum here: it remembers etcd's health for a moment.
func (r *Run) look(ctx context.Context) (*facts, error) {
	f, err := r.lookOnce(ctx)
	if err != nil || f.etcd.dataDir == "" || f.etcd.status != nil || !f.apiReady() && f.etcd.elsewhere == "" {
		return f, err
	}
	time.Sleep(probeTimeout + time.Second)
	return r.lookOnce(ctx)
}

func (r *Run) lookOnce(ctx context.Context) (f *facts, err error) {
	f = &facts{now: time.Now(), restored: r.state.Restored}
	if stopped := r.state.Stopped; stopped != nil && stopped.Announcement.holds() {
		f.stopped = stopped
	}
	if err := f.readFiles(ctx, r.host); err != nil {
		return nil, err
	}
	f.node = cmp.Or(f.nodeName(), r.options.NodeName, hostname())
	r.host.Node = f.node
	f.findExpired()
	if r.options.Snapshot != "" && !r.didRestore {
		if f.source, err = r.readSource(ctx, f); err != nil {
			return nil, err
		}
	}
	// Without a quorum, the API server would take two seconds to say the same.
	probing, needless := context.WithCancel(ctx)
	defer needless()
	return f, await.All(ctx,
		func(ctx context.Context) error { return f.lookAtGuards(ctx, r.host) },
		func(ctx context.Context) error { return f.lookAtKubelet(ctx, r.host) },
		func(context.Context) error { f.lookAtComponents(probing, r.host); return nil },
		func(ctx context.Context) error {
			err := f.lookAtEtcd(ctx)
			if e := &f.etcd; e.status == nil && !e.alone() && len(e.voters(peerAnswers)) == 0 {
				needless()
			}
			return err
		})
}

func (f *facts) readFiles(ctx context.Context, on *host.Host) (err error) {
	if f.files, err = on.Read(ctx, 1, kubeadm.KubernetesDir, kubeadm.ManifestsDir); err != nil {
		return err
	}
	f.manifests = staticpod.ReadableManifests(f.files, kubeadm.ClusterConfiguration{}.Components())
	f.config, f.broken = configOf(f.manifests, f.files), map[string]string{}
	for _, component := range f.config.Components() {
		if file, found := f.files[kubeadm.ManifestPath(component)]; !found {
			f.broken[component] = "is missing"
		} else if _, err := staticpod.ParsePod(file.Data); err != nil {
			f.broken[component] = "cannot be read: " + err.Error()
		}
	}
	for file, pod := range staticpod.In(f.files) {
		if staticpod.IsStray(file, pod) {
			f.strays = append(f.strays, file.Path)
		}
	}
	keys, err := on.Read(ctx, 2, f.config.CertificatesDir)
	maps.Copy(f.files, keys)
	return cmp.Or(err, renewal.Read(ctx, on, f.config, f.manifests, f.files))
}

// configOf stands in for the ClusterConfiguration, which is in the cluster.
func configOf(manifests staticpod.Manifests, files host.Files) kubeadm.ClusterConfiguration {
	config := kubeadm.ClusterConfiguration{CertificatesDir: kubeadm.KubernetesDir + "/pki"}
	flags := manifests.Flags(kubeadm.APIServer)
	if key, set := flags.Get("kubelet-client-key"); set {
		config.CertificatesDir = path.Dir(key)
	}
	if manifests[kubeadm.APIServer] != nil && !files.Has(kubeadm.ManifestPath(kubeadm.Etcd)) &&
		!exists(config.PKI("etcd/peer.key")) {
		config.Etcd.External = &kubeadm.ExternalEtcd{}
	}
	return config
}

// isControlPlane reports any manifest of a component, readable or not.
func (f *facts) isControlPlane() bool {
	for _, component := range f.config.Components() {
		if f.files.Has(kubeadm.ManifestPath(component)) {
			return true
		}
	}
	return false
}

// nodeName reads the kubelet's certificate, expired or not.
func (f *facts) nodeName() string {
	for _, credential := range renewal.Credentials(f.config, nil, f.files) {
		if name, isNode := strings.CutPrefix(credential.Old.Subject.CommonName, nodeUser); isNode {
			return name
		}
	}
	return ""
}

func hostname() string {
	name, _ := os.Hostname() // Linux always has one
	return strings.ToLower(name)
}

func (f *facts) endpoint() netip.AddrPort {
	endpoint, _ := (&cluster.Node{Pods: f.manifests}).APIEndpoint()
	return endpoint
}

func (f *facts) kubeconfig(name string) kubeconfig.Current {
	current, _ := kubeconfig.Read(f.files[name].Data) // one that cannot be read names nothing
	return current
}

func (f *facts) findExpired() {
	const soon = 30 * 24 * time.Hour
	credentials := renewal.Credentials(f.config, f.manifests, f.files)
	for _, authority := range f.config.Authorities() {
		if bundle, err := certutil.ParseCertsPEM(f.files[authority.Cert].Data); err == nil {
			credentials = append(credentials, renewal.Credential{Path: authority.Cert, Old: bundle[0]})
		}
	}
	for _, credential := range credentials {
		if f.now.After(credential.Old.NotAfter) {
			f.expired = append(f.expired, credential)
		}
	}
	all := renewal.Design(renewal.Node{
		Config: f.config, Manifests: f.manifests, Files: f.files, HasKey: f.files.Has, Now: f.now,
	})
	for _, credential := range all.Renew {
		if len(f.expired) > 0 && f.now.Add(soon).After(credential.Old.NotAfter) {
			f.renewal.Renew = append(f.renewal.Renew, credential)
		}
	}
}

func (f *facts) lookAtGuards(ctx context.Context, on *host.Host) (err error) {
	f.guards, err = guard.List(ctx, on)
	f.backups = map[string]string{}
	entries, _ := filepath.Glob(guardsDir + "/*/files/*") // the pattern is valid
	for _, entry := range entries {
		name, _ := os.ReadFile(entry + "/path")
		protected := strings.TrimSuffix(string(name), "\n")
		// Not programs, which are large and belong with others.
		if info, err := os.Stat(entry + "/backup"); err == nil && info.Size() < host.MaxFileSize {
			backup, _ := os.ReadFile(entry + "/backup")
			if now, _ := os.ReadFile(protected); !bytes.Equal(now, backup) {
				f.backups[protected] = entry + "/backup"
			}
		}
	}
	return err
}

// A kubelet that exits is restarted, and so is active for a moment every few seconds.
const kubeletLogScript = `
systemctl is-active --quiet kubelet && [ "$(systemctl show -p NRestarts --value kubelet)" = 0 ] && exit 0
pid=$(systemctl show -p MainPID --value kubelet)
[ "$pid" != 0 ] && sleep 2 && [ -d "/proc/$pid" ] && exit 0
echo "systemd has it as $(systemctl is-active kubelet); its last words:"
journalctl -u kubelet -n 400 -o cat --no-pager | grep -vE '^[IW][0-9]{4} |^Flag |^ *$' | tail -n 8 | cut -c 1-400`

func kubeletLog(ctx context.Context, on *host.Host) (string, error) {
	output, err := on.Run(ctx, host.Script{Name: "look-at-kubelet", Text: kubeletLogScript})
	return strings.TrimSpace(string(output)), err
}

func (f *facts) lookAtKubelet(ctx context.Context, on *host.Host) (err error) {
	f.kubeletLog, err = kubeletLog(ctx, on)
	return err
}

// lookAtComponents leaves etcd's health to lookAtEtcd, since one that waits for a quorum is not at fault.
func (f *facts) lookAtComponents(ctx context.Context, on *host.Host) {
	var (
		probing sync.WaitGroup
		mutex   sync.Mutex
	)
	f.failing = map[string]string{}
	for component, pod := range f.manifests {
		probing.Go(func() {
			if err := f.probe(ctx, pod); errors.Is(err, errUnasked) {
				mutex.Lock()
				defer mutex.Unlock()
				f.unasked = append(f.unasked, component)
			} else if err != nil {
				problem := "etcd has no quorum"
				if ctx.Err() == nil {
					problem = err.Error() + lastWords(ctx, on, pod)
				}
				mutex.Lock()
				defer mutex.Unlock()
				f.failing[component] = problem
			}
		})
	}
	probing.Wait()
	slices.Sort(f.unasked)
}

var routineLine = regexp.MustCompile(`^ *(I\d{4} |\{"level":"info")`)

// lastWords is the end of a pod's log, cut to what may show a cause. A rejected flag comes first, and a failure last.
func lastWords(ctx context.Context, on *host.Host, pod *corev1.Pod) (text string) {
	const head, tail, width = 4, 3, 320
	log := controlplane.StaticPod{Host: on, Manifest: pod}.LastLogLines(ctx)
	lines := slices.DeleteFunc(strings.Split(strings.TrimPrefix(log, "\n"), "\n"), routineLine.MatchString)
	if len(lines) < 2 { // only the heading
		return ""
	} else if len(lines) > head+tail {
		lines = slices.Delete(lines, head, len(lines)-tail)
	}
	for _, line := range lines {
		text += fmt.Sprintf("\n%.*s", width, line)
	}
	return text
}

func (f *facts) apiReady() bool {
	return f.manifests[kubeadm.APIServer] != nil && f.failing[kubeadm.APIServer] == "" &&
		!slices.Contains(f.unasked, kubeadm.APIServer)
}

func ago(now, then time.Time) string {
	return fmt.Sprintf("%s UTC, %s ago", then.UTC().Format(time.DateTime), now.Sub(then).Round(time.Second))
}

// strayComponent names the component that a stray file defines.
func (f *facts) strayComponent(stray string) string {
	pod, _ := staticpod.ParsePod(f.files[stray].Data) // it was read as one
	return pod.Name
}
