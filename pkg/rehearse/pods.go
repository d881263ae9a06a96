package rehearse

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/etcd"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/staticpod"
)

const (
	// A kubelet reads its manifests every 20 s at the latest, and an API server may take as long again to stop.
	manifestPatience = 45 * time.Second
	// Each round follows one more link, or one more file that a file names.
	maxPodRounds = 24
)

// StaticPods is a start of control-plane components that is about to happen on one node.
type StaticPods struct {
	Host *host.Host
	// Current holds the manifests on disk now. It is nil on a node that is being promoted.
	Current staticpod.Manifests
	// Next holds only the components that will start, as they will be.
	Next staticpod.Manifests
	// Files is what will be written first, by path on the node. A nil value is a file whose content is not known yet.
	Files map[string][]byte
	// Etcd is the stacked etcd's live membership. It is nil if etcd is external, or was not asked.
	Etcd *etcd.Status
}

// Check reports what would keep a component from starting, or make it start as something else.
func (s StaticPods) Check(ctx context.Context) (check.Findings, error) {
	findings, err := s.CheckStart(ctx)
	if err != nil || findings.Blocking() > 0 {
		return findings, err
	}
	unreadable, err := s.CheckEncryption(ctx)
	return append(findings, unreadable...), err
}

// CheckStart is Check without CheckEncryption, for a start that follows a rewriting of the stored objects.
func (s StaticPods) CheckStart(ctx context.Context) (check.Findings, error) {
	if len(s.Next) == 0 {
		return nil, nil
	}
	for began := time.Now(); ; {
		findings, lagging, err := s.examine(ctx, s.Host.Node, s.Host.Run)
		if err != nil || !lagging || time.Since(began) > manifestPatience {
			return findings, err
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(3 * time.Second):
		}
	}
}

// scriptRunner is a Host's Run.
type scriptRunner func(context.Context, host.Script) ([]byte, error)

// examine checks the start once, and returns its findings.
// The bool reports that all that is wrong may be that the kubelet has yet to act on a manifest.
func (s StaticPods) examine(ctx context.Context, node string, run scriptRunner) (check.Findings, bool, error) {
	start, err := s.learn(ctx, node, run, (*podStart).judge)
	if err != nil {
		return nil, false, err
	}
	return check.Waivers{}.Apply(start.findings), start.lagging > 0 && start.lagging == start.findings.Blocking(), nil
}

// learn repeats a judgement until every question that it asks of the node has been answered,
// and returns that last pass.
func (s StaticPods) learn(
	ctx context.Context, node string, run scriptRunner, judge func(*podStart),
) (*podStart, error) {
	facts := &podFacts{answers: map[podQuestion]podAnswer{}}
	for range maxPodRounds {
		start := &podStart{StaticPods: s, node: node, facts: facts}
		judge(start)
		if len(facts.open) == 0 {
			return start, nil
		}
		if err := facts.fetch(ctx, run); err != nil {
			return nil, err
		}
	}
	return nil, fmt.Errorf("the files of the static pods on %s name one another without end", node)
}

// podStart is one pass of judgement over the facts that are known so far.
type podStart struct {
	StaticPods
	node       string
	facts      *podFacts
	components map[string]*podComponent
	findings   check.Findings
	// lagging counts the components whose process differs from their manifest.
	lagging int
}

// podComponent is a component as it will be after the change, whether or not it restarts.
type podComponent struct {
	*podStart
	name     string
	pod      *corev1.Pod
	settings kubeadm.Flags
}

func (s *podStart) judge() {
	after := staticpod.Manifests{}
	maps.Copy(after, s.Current)
	maps.Copy(after, s.Next)
	s.components = map[string]*podComponent{}
	for name, pod := range after {
		if pod != nil && len(pod.Spec.Containers) > 0 {
			s.components[name] = s.component(name, pod)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.Next)) {
		c := s.components[name]
		if c == nil {
			continue
		}
		c.judgeManifest()
		c.judgeRivals()
		c.judgeProcess()
		c.judgeVolumes()
		c.judgeFiles()
		c.judgeCertificates()
		c.judgeAddresses()
		c.judgeEtcdServers()
		if name == kubeadm.Etcd {
			c.judgeEtcd()
		}
	}
}

func (s *podStart) component(name string, pod *corev1.Pod) *podComponent {
	c := &podComponent{podStart: s, name: name, pod: pod, settings: podSettings(pod, name)}
	if file := c.value("config-file"); name == kubeadm.Etcd && file != "" {
		c.settings = etcdFileSettings(file, c.open(file).data)
	}
	return c
}

// current is the component as its manifest on disk has it, or nil.
func (c *podComponent) current() *podComponent {
	if pod := c.Current[c.name]; pod != nil && len(pod.Spec.Containers) > 0 {
		return c.component(c.name, pod)
	}
	return nil
}

func (c *podComponent) value(name string) string {
	if c == nil {
		return ""
	}
	value, _ := c.settings.Get(name)
	return value
}

func (c *podComponent) block(name check.Name, cure, format string, args ...any) {
	c.findings = append(c.findings, name.Block(c.node, fmt.Sprintf(format, args...), cure)...)
}
