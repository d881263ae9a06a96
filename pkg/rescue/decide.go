//go:build linux

package rescue

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/guard"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/renewal"
)

// remedy is what one round does. The names are in -o json, and in the state.
type remedy string

const (
	none            remedy = ""
	settleGuards    remedy = "guards"
	mendFiles       remedy = "files"
	goOnAlone       remedy = "quorum"
	restoreSnapshot remedy = "snapshot"
	restart         remedy = "restart"
	clearNoSpace    remedy = "nospace"
	tidy            remedy = "tidy"
	stopMachine     remedy = "stop"
	putBack         remedy = "put-back"
)

// decision is all that is wrong, and the one remedy that comes first. What a remedy mends is a warning.
type decision struct {
	remedy   remedy
	findings check.Findings
	// putBack lists the files that get a guard's backup, and restart the components that do.
	putBack, restart []string
}

func (d *decision) report(findings check.Findings) { d.findings = append(d.findings, findings...) }

// decide is pure. tried lists the remedies of this run so far.
func decide(f *facts, options Options, tried []remedy) (d decision) {
	switch {
	case options.Stop:
		return decideStop(f)
	case f.stopped != nil:
		return decidePutBack(f)
	case f.source != nil:
		if d.report(f.source.check(f)); options.Waivers.Apply(d.findings).Blocking() > 0 {
			return d
		}
	case !f.isControlPlane() && len(f.guards) == 0:
		d.report(check.BeyondRescue.Block("", "this machine has no control plane in "+kubeadm.ManifestsDir,
			"run rescue on a control-plane machine; to make this one such, give --snapshot, with its .pki.tar"))
		return d
	}
	var due []remedy
	add := func(wanted bool, next remedy) {
		if wanted {
			due = append(due, next)
		}
	}
	if f.source == nil || f.source.machine == nil {
		add(d.judgeGuards(f), settleGuards)
		// A restore takes the files along, so that nothing starts in between. But it needs the manifests.
		add(d.judgeFiles(f) && (f.source == nil || len(f.broken) > 0), mendFiles)
	}
	if slices.Contains(due, settleGuards) {
		d.findings = d.findings.AsWarnings() // the guard's files may mend it all
	}
	data, findings := judgeEtcd(f)
	waitsForQuorum := findings.Blocking() > 0 || data != none
	// No round may start an etcd that has lost its data: it would begin a new, empty cluster.
	if len(due) > 0 && (f.etcd.dataProblem == "" || f.source != nil) {
		findings = findings.AsWarnings() // it is judged again once those are mended
	}
	d.report(findings)
	add(data != none, data)
	// First, since an API server that starts under the alarm cannot make its first writes.
	add(d.judgeAlarms(f), clearNoSpace)
	add(d.judgeProcesses(f, waitsForQuorum), restart)
	add(f.restored != nil, tidy)
	if len(due) == 0 {
		return d
	}
	// A remedy may be needed again after another, as a restart may once etcd has a quorum.
	const mostRounds = 10
	if d.remedy = due[0]; len(tried) > 0 && tried[len(tried)-1] == d.remedy || len(tried) >= mostRounds {
		d.report(check.BeyondRescue.Block("", "the last round has not repaired it", "see docs/recovery.md"))
	}
	return d
}

func (f *facts) isWell() bool { return f.kubeletLog == "" && len(f.failing) == 0 && len(f.broken) == 0 }

// judgeGuards puts an armed guard's files back, as its timer would. A held guard is the workstation's to settle: to
// put all its files back could stop an etcd voter.
func (d *decision) judgeGuards(f *facts) (due bool) {
	for _, name := range slices.Sorted(maps.Keys(f.guards)) {
		cure := "once the API answers, run the command that `kubectl cpjoin status` names"
		if f.guards[name] == guard.Armed && !f.isWell() {
			due, cure = true, "rescue restores the files from before that change"
		}
		d.report(check.InterruptedOperation.Warn(f.node,
			fmt.Sprintf("a run has left the guard %q %s", name, f.guards[name]), cure))
	}
	return due
}

func (d *decision) judgeFiles(f *facts) (due bool) {
	for _, component := range f.config.Components() {
		path, problem := kubeadm.ManifestPath(component), f.broken[component]
		// An older etcd may not read the data, and an API server may only be waiting for its etcd.
		fails := f.failing[component] != "" && component != kubeadm.Etcd && f.etcdServes() && f.kubeletLog == ""
		switch backup := f.backups[path]; {
		case backup != "" && (problem != "" || fails):
			d.putBack, d.restart = append(d.putBack, path), append(d.restart, component)
			d.report(check.StaticPodManifest.Warn(f.node,
				path+" "+cmp.Or(problem, "does not work"),
				"rescue restores the copy that cpjoin made before it changed that file, "+backup))
		case problem != "":
			d.report(check.StaticPodManifest.Block(f.node, path+" "+problem,
				"correct it, or copy another control-plane node's and change its addresses; "+
					"kubeadm keeps those from before an upgrade in "+
					kubeadm.KubernetesDir+"/tmp. Then run rescue again"))
		}
	}
	for _, stray := range f.strays {
		component := f.strayComponent(stray)
		d.restart = append(d.restart, component)
		d.report(check.StaticPodManifest.Warn(f.node,
			fmt.Sprintf("%s defines %s too, and the kubelet may run it in place of the real one", stray, component),
			"rescue moves it aside"))
	}
	for _, path := range []string{
		kubeadm.KubeletKubeconfig, kubeadm.KubeletConfig, kubeadm.KubeletInstanceConfig, kubeadm.KubeletFlags,
	} {
		if f.kubeletLog != "" && f.backups[path] != "" {
			d.putBack = append(d.putBack, path)
			d.report(check.KubeletFiles.Warn(f.node, path+" differs from cpjoin's copy, and the kubelet does not run",
				"rescue restores that copy, "+f.backups[path]))
		}
	}
	return d.judgeCertificates(f) || len(d.putBack)+len(f.strays) > 0
}

func (d *decision) judgeCertificates(f *facts) (due bool) {
	var renewed []string
	for _, credential := range f.expired {
		what := fmt.Sprintf("%s (%s, on %s)", credential.Path, credential.Old.Subject.CommonName,
			credential.Old.NotAfter.UTC().Format(time.DateOnly))
		switch {
		case credential.Old.IsCA:
			d.report(check.BeyondRescue.Block(f.node, "the CA has expired: "+what,
				"see that the clock is right; if so, the cluster needs a new CA"))
		case f.renewal.Covers(credential.Old), isKubeletPair(credential) && f.files.Has(f.config.PKI("ca.key")):
			renewed = append(renewed, what)
		default:
			d.report(check.CertificatesExpire.Block(f.node, "no CA key on this machine can renew the expired "+what,
				"get a new one from its issuer, and run rescue again"))
		}
	}
	if len(renewed) == 0 {
		return false
	}
	d.report(check.CertificatesExpire.Warn(f.node, "these have expired:\n"+strings.Join(renewed, "\n"),
		"rescue renews them; if the clock is wrong, set that instead"))
	if slices.ContainsFunc(f.renewal.Renew, func(c renewal.Credential) bool {
		return !slices.Contains(
			[]string{kubeadm.AdminKubeconfig, kubeadm.SuperAdminKubeconfig, kubeadm.KubeletKubeconfig}, c.Path)
	}) {
		d.restart = append(d.restart, f.config.Components()...)
	}
	return true
}

// judgeProcesses starts what does not run. What only waits for etcd is left out.
func (d *decision) judgeProcesses(f *facts, waitsForQuorum bool) (due bool) {
	const cure = "if that shows a cause, fix it first; rescue starts it at once, where the kubelet may wait minutes"
	if f.kubeletLog != "" && f.isControlPlane() {
		due = true
		d.report(check.KubeletStart.Warn(f.node, "the kubelet does not run: "+f.kubeletLog, cure))
	}
	for _, component := range f.config.Components() {
		if problem := f.failing[component]; problem != "" && (!waitsForQuorum || component == kubeadm.Etcd) {
			due, d.restart = true, append(d.restart, component)
			d.report(check.ComponentNotReady.Warn(f.node, component+" is not healthy: "+problem, cure))
		}
	}
	for _, component := range f.unasked {
		d.report(check.ComponentNotReady.Warn(f.node, component+" may not be healthy: "+errUnasked.Error(),
			"read its log, or give it one of those"))
	}
	return due
}

func (d *decision) judgeAlarms(f *facts) (due bool) {
	if f.etcd.status == nil || f.source != nil {
		return false
	}
	for _, member := range f.etcd.status.Members {
		if member.Problem != "" {
			d.report(check.EtcdHealth.Warn(member.Name,
				fmt.Sprintf("etcd member %s is not healthy, and is left as it is: %s", member, member.Problem),
				"run rescue there, or `kubectl cpjoin remove` it"))
		}
	}
	for _, alarm := range f.etcd.status.Alarms {
		if !strings.Contains(alarm, "NOSPACE") {
			d.report(check.Alarm(alarm))
			continue
		}
		due = true
		d.report(check.EtcdAlarm.Warn("", "etcd has raised the alarm "+alarm+", and takes no writes",
			"rescue compacts its history, defragments each member, and disarms it"))
	}
	if due {
		// The snapshot, and the new file of the defragmentation.
		d.report(f.etcd.checkRoom(f.etcd.databaseBytes, f.etcd.databaseBytes))
	}
	return due
}
