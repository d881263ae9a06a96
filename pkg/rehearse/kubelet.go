package rehearse

import (
	"context"
	_ "embed"
	"errors"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/cpjoin/cpjoin/pkg/await"
	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/trial"
)

//go:embed kubelet_survey.sh
var kubeletSurveyScript string

// Kubelet is a restart of a node's kubelet that is about to be made.
type Kubelet struct {
	Client kubernetes.Interface
	Host   *host.Host
	Node   *corev1.Node
	// Binary is a staged kubelet that will replace the unit's. It is empty for the unit's own.
	Binary string
	// Files is what will be written before the restart, by path on the node. It may hold secrets. Paths that
	// the kubelet does not read are ignored.
	Files map[string][]byte
	// ServerComesLater means that the API server that kubelet.conf will name is not up, or lacks its certificate
	// for that address, until the change has run. The credentials are proved against the present server instead.
	ServerComesLater bool
	// Drained means that the node is drained before the restart.
	Drained bool
}

// kubeletCheck is a Kubelet, and what has been learnt about its node.
type kubeletCheck struct {
	Kubelet
	unit trial.Unit
	disk *kubeletDisk
	// running returns the settings of the kubelet that runs now.
	running func() (kubeletSettings, error)
	// pods returns that kubelet's pods.
	pods func() ([]corev1.Pod, error)
}

// Check reports what would keep the kubelet from starting, from being the same Node, from keeping its pods, or from
// reaching its API server. It changes nothing, on the node or in the cluster.
func (k Kubelet) Check(ctx context.Context) (check.Findings, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	c := kubeletCheck{Kubelet: k, running: await.OnceValues(func() (settings kubeletSettings, err error) {
		err = readRunningKubelet(ctx, k.Client, k.Node.Name, &settings)
		return settings, err
	})}
	c.pods = await.OnceValues(func() ([]corev1.Pod, error) { return cluster.KubeletPods(ctx, k.Client, k.Node.Name) })
	go c.running() //nolint:errcheck // the result is kept for whoever needs it
	var err error
	c.unit, err = trial.ReadUnit(ctx, k.Host, kubeletSurveyScript, usualKubeletFiles...)
	if err != nil {
		return nil, err
	}
	c.disk = newKubeletDisk(k.Host, c.unit.Facts)
	if findings := c.judgeLoading(); len(findings) > 0 {
		return findings, nil
	}
	onDisk := c.unit.Start(k.Files)
	findings, err := c.checkStart(ctx, onDisk)
	if err != nil || c.unit.Property("NeedDaemonReload") != "yes" {
		return findings, err
	}
	// Either may be the one that starts: anything may reload systemd first, and installing a package does.
	loaded := c.unit.Loaded().Start(k.Files)
	if findings.Blocking() > 0 || sameKubeletCommand(loaded, onDisk) {
		return findings, nil
	}
	stale, err := c.checkStart(ctx, loaded)
	for _, finding := range stale {
		if finding.Severity == check.Blocking {
			finding.Problem = "systemd still holds an older unit than the one on disk, and with that " + finding.Problem
			finding.Cure = "run `systemctl daemon-reload`"
			findings = append(findings, finding)
		}
	}
	return findings, err
}

func sameKubeletCommand(a, b trial.Start) bool {
	return maps.Equal(a.Environment, b.Environment) && slices.Equal(a.MissingFiles, b.MissingFiles) &&
		slices.Equal(mainCommand(a).Words, mainCommand(b).Words)
}

func (c kubeletCheck) checkStart(ctx context.Context, start trial.Start) (check.Findings, error) {
	if findings := c.judgeStart(start); len(findings) > 0 {
		return findings, nil
	}
	findings, err := c.checkLaunch(ctx, start, isWrapper(mainCommand(start)))
	if errors.Is(err, errKubeletIsScript) {
		findings, err = c.checkLaunch(ctx, start, true)
	}
	if exit, ok := errors.AsType[*host.ExitError](err); ok {
		return c.block("the kubelet's start could not be rehearsed: "+exit.Error(),
			"the rehearsal needs unshare, setpriv and overlayfs; or restart the kubelet by hand, "+
				"and ignore this check once it is back"), nil
	}
	return findings, err
}

func (c kubeletCheck) checkLaunch(ctx context.Context, start trial.Start, wrapped bool) (check.Findings, error) {
	launch, findings, err := c.prepareLaunch(ctx, start, wrapped)
	if err != nil || findings.Blocking() > 0 {
		return findings, err
	}
	settings, err := c.settingsOf(ctx, launch, c.Files)
	if err != nil {
		return nil, err
	}
	checks := []func(context.Context, kubeletLaunch, kubeletSettings) (check.Findings, error){
		c.rehearse, c.checkProcess,
	}
	if !settings.unreadable { // else the kubelet says why
		checks = append(checks, c.checkMachine, c.checkDrift, c.checkAdmission, c.checkServer)
	}
	found := make([]check.Findings, len(checks))
	group, ctx := errgroup.WithContext(ctx)
	for i, one := range checks {
		group.Go(func() (err error) {
			found[i], err = one(ctx, launch, settings)
			return err
		})
	}
	err = group.Wait()
	return append(findings, slices.Concat(found...)...), err
}

func (k Kubelet) block(problem, cure string) check.Findings {
	return check.KubeletStart.Block(k.Node.Name, problem, cure)
}

// wouldNotStart blocks with the reason why the kubelet would stay down.
func (k Kubelet) wouldNotStart(reason, cure string) check.Findings {
	return k.block("the kubelet would not start again: "+reason, cure)
}
