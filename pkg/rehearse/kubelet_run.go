package rehearse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/trial"
)

// lastSysctl is what stops a rehearsed kubelet. It judges its allowed sysctls as one of the last steps of putting
// itself together: after its configuration, certificates, runtime, cgroups and plugins, and before it starts the
// garbage collectors, its servers or any pod. This one is in no namespace, so it exits there, and names it.
const lastSysctl = "cpjoin.end-of-rehearsal"

const kubeletSeconds = 40

var errKubeletIsScript = errors.New("the unit's kubelet is a script")

// actingFlags lists the flags that a rehearsal leaves out, since they would have an effect before the stop.
// The running kubelet may exit when another opens its lock file, and a pod CIDR is sent to the runtime.
var actingFlags = []string{"lock-file", "exit-on-lock-contention", "pod-cidr"}

// rehearsalArgs returns the arguments of a rehearsed kubelet.
// It puts its own flags first, where no unfinished flag of the unit's can take them for its value.
func rehearsalArgs(launch kubeletLaunch, settings kubeletSettings) []string {
	args := []string{
		"--allowed-unsafe-sysctls=" +
			strings.Join(append(slices.Clone(settings.AllowedUnsafeSysctls), lastSysctl), ","),
	}
	if settings.PodCIDR != "" {
		args = append(args, "--pod-cidr=")
	}
	operands, _ := kubeadm.ParseFlags(launch.args)
	args = append(args, operands...)
	for _, flag := range launch.flags {
		if !slices.Contains(actingFlags, flag.Name) && (!launch.swapOff || flag.Name != "fail-swap-on") {
			args = append(args, flag.Words...)
		}
	}
	if launch.swapOff {
		args = slices.Insert(args, 1, "--fail-swap-on=false")
	}
	return args
}

// rehearse runs the real kubelet in a sandbox.
func (c kubeletCheck) rehearse(
	ctx context.Context, launch kubeletLaunch, settings kubeletSettings,
) (check.Findings, error) {
	var orders sandboxOrders
	// A script might not pass on the flag that stops the kubelet.
	orders.add("compiled", launch.binary)
	orders.add("writable", settings.rootDir, settings.certDir)
	files := maps.Clone(c.Files)
	maps.DeleteFunc(files, func(name string, _ []byte) bool { return path.Dir(name) == kubeadm.ManifestsDir })
	orders.stage(files, launch.environment, launch.start.Directory)
	// Nothing is writable in the sandbox.
	conditions := slices.DeleteFunc(slices.Clone(launch.start.Conditions), func(line string) bool {
		return strings.Contains(line, "IsReadWrite=")
	})
	if len(conditions) > 0 {
		orders.add("word", conditions...)
		orders.add("conditions", "-")
	}
	if settings.resolvConf() != "" {
		orders.add("exists", settings.resolvConf())
	}
	reserved := settings.reservedCgroups()
	for _, name := range reserved {
		orders.add("exists", cgroupPlaces(name)...)
	}
	orders.run(kubeletSeconds, append([]string{cmp.Or(c.Binary, launch.binary)}, rehearsalArgs(launch, settings)...))
	report, err := orders.carryOut(ctx, c.Host, "kubelet")
	switch {
	case err != nil:
		return nil, err
	case report.script:
		return nil, errKubeletIsScript
	case len(report.runs) != 1:
		return nil, fmt.Errorf("the rehearsal of the kubelet on %s reported nothing", c.Node.Name)
	}
	findings := c.judgeRehearsal(report.runs[0], launch)
	if slices.Contains(report.readOnly, settings.rootDir) {
		findings = append(findings, c.wouldNotStart(settings.rootDir+" is on a read-only file system",
			"repair the file system, and mount it writable")...)
	}
	findings = append(findings, c.judgeConditions(report.unmet)...)
	if slices.Contains(report.absent, settings.resolvConf()) {
		findings = append(findings, c.block(
			"after a restart the kubelet could start no pod: its resolvConf, "+settings.resolvConf()+", is missing",
			"put the file back, or set resolvConf in the kubelet's configuration to one that exists")...)
	}
	for _, name := range reserved {
		exists := slices.ContainsFunc(cgroupPlaces(name), func(place string) bool {
			return !slices.Contains(report.absent, place)
		})
		if !exists && len(launch.start.Commands) == 1 { // an ExecStartPre often makes it
			findings = append(findings,
				c.wouldNotStart("it enforces a reservation on the cgroup "+name+", which does not exist",
					"create the cgroup, or correct enforceNodeAllocatable in the kubelet's configuration")...)
		}
	}
	if findings.Blocking() > 0 { // it may not have got as far as the runtime
		return findings, nil
	}
	driver, err := c.checkDriver(ctx, report.runs[0].output, launch, settings)
	return append(findings, driver...), err
}

// cgroupPlaces lists where either cgroup version and either driver would have a cgroup.
func cgroupPlaces(name string) (places []string) {
	slice := ""
	for part := range strings.SplitSeq(strings.TrimSuffix(path.Base(name), ".slice"), "-") {
		slice = path.Join(slice,
			strings.TrimPrefix(strings.TrimSuffix(path.Base("/"+slice), ".slice")+"-", "/-")+part+".slice")
	}
	for _, root := range []string{"/sys/fs/cgroup", "/sys/fs/cgroup/memory"} {
		places = append(places, path.Join(root, name), path.Join(root, slice))
	}
	return places
}

func (c kubeletCheck) judgeRehearsal(run sandboxRun, launch kubeletLaunch) check.Findings {
	reason := trial.Complaint(run.output, launch.flags)
	switch {
	case strings.Contains(run.output, lastSysctl+`\" are not known`),
		strings.Contains(run.output, lastSysctl+`" are not known`):
		return nil
	case run.status == statusTimedOut:
		return c.block(fmt.Sprintf(
			"a rehearsed start of the kubelet was killed, or did not finish in time. Its last words: %s", reason),
			"correct what they name, or try again when the node is less busy")
	case run.status == statusNotFound || run.status == statusNotExecutable:
		return c.wouldNotStart(cmp.Or(c.Binary, launch.binary)+" cannot be executed: "+reason,
			"install the kubelet of this node's version again")
	}
	if _, panicked, found := strings.Cut("\n"+run.output, "\npanic: "); found {
		line, _, _ := strings.Cut(panicked, "\n")
		reason = trial.Complaint(line, launch.flags)
	}
	return c.wouldNotStart(reason, strings.ReplaceAll(kubeletCure(reason), "NAME", c.Node.Name))
}

// kubeletCure picks a cure by the words with which the kubelet failed. An unknown cause still blocks.
func kubeletCure(reason string) string {
	for _, known := range []struct{ words, cure string }{
		{
			"swap on",
			"run `swapoff -a` and take swap out of /etc/fstab, or set failSwapOn: false in the kubelet's configuration",
		},
		{"cgroup v1", "boot the node with cgroup v2, or set failCgroupV1: false in the kubelet's configuration"},
		{"bootstrap", credentialsCure},
		{"kubeconfig", credentialsCure},
		{"CRI v1", "start the container runtime, or correct the kubelet's containerRuntimeEndpoint"},
		{"flag", "correct the flag in the files that `systemctl cat kubelet` shows or names"},
		{
			"no such file",
			"put the file back, or take the setting that names it out of the kubelet's configuration or flags",
		},
	} {
		if strings.Contains(reason, known.words) {
			return known.cure
		}
	}
	return "correct that on the node; `systemctl cat kubelet` shows or names the kubelet's flags and " +
		"configuration files"
}
