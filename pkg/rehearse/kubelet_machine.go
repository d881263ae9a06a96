package rehearse

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/cpuset"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/host"
)

// kernelDefaults are the values that the kubelet insists on.
var kernelDefaults = map[string]string{
	"vm/overcommit_memory": "1", "vm/panic_on_oom": "0", "kernel/panic": "10", "kernel/panic_on_oops": "1",
	"kernel/keys/root_maxkeys": "1000000", "kernel/keys/root_maxbytes": "25000000",
}

// checkMachine makes the checks of the kubelet's container manager, which starts only once the kubelet is at work.
func (c kubeletCheck) checkMachine(
	ctx context.Context, launch kubeletLaunch, s kubeletSettings,
) (check.Findings, error) {
	files, err := c.disk.read(ctx, c.Files, s.rootDir+cpuCheckpoint, s.rootDir+memoryCheckpoint)
	for _, name := range launch.removed {
		delete(files, name)
	}
	return slices.Concat(c.judgeSysctls(s), c.judgeCheckpoints(s, files), c.judgeReservations(s, files)), err
}

func (c kubeletCheck) judgeSysctls(s kubeletSettings) (findings check.Findings) {
	for line := range strings.Lines(c.unit.Facts["sysctls"]) {
		fields := strings.Fields(line)
		if len(fields) != 2 || fields[1] == kernelDefaults[fields[0]] || !s.ProtectKernelDefaults {
			continue
		}
		name, wanted := strings.ReplaceAll(fields[0], "/", "."), kernelDefaults[fields[0]]
		findings = append(findings, c.wouldNotStart(
			fmt.Sprintf("with protectKernelDefaults it needs the sysctl %s to be %s, and that is %s", name,
				wanted, fields[1]),
			fmt.Sprintf("run `sysctl -w %s=%s`, and set it in /etc/sysctl.d", name, wanted))...)
	}
	return findings
}

// managerCheckpoint is the state of the CPU or the memory manager.
type managerCheckpoint struct {
	PolicyName    string                    `json:"policyName"`
	DefaultCPUSet string                    `json:"defaultCpuSet"`
	Entries       map[string]map[string]any `json:"entries"`
	PodEntries    map[string]any            `json:"podEntries"`
}

func (c kubeletCheck) judgeCheckpoints(s kubeletSettings, files host.Files) (findings check.Findings) {
	for _, manager := range []struct{ file, field, policy string }{
		{s.rootDir + cpuCheckpoint, "cpuManagerPolicy", cmp.Or(s.CPUManagerPolicy, "none")},
		{s.rootDir + memoryCheckpoint, "memoryManagerPolicy", cmp.Or(s.MemoryManagerPolicy, "None")},
	} {
		var state managerCheckpoint
		var problem string
		switch {
		case !files.Has(manager.file):
		case json.Unmarshal(files[manager.file].Data, &state) != nil:
			problem = "is corrupt"
		case state.PolicyName != "" && state.PolicyName != manager.policy:
			problem = fmt.Sprintf("is of the policy %q, and %s is now %q", state.PolicyName,
				manager.field, manager.policy)
		case state.PolicyName == "static":
			problem = staticCPUProblem(state, s, string(files[onlineCPUs].Data))
		}
		if problem != "" {
			findings = append(findings, c.wouldNotStart("its checkpoint "+manager.file+" "+problem,
				"undo that change; or drain the node, delete the checkpoint and restart the kubelet")...)
		}
	}
	return findings
}

func staticCPUProblem(state managerCheckpoint, s kubeletSettings, online string) string {
	parse := func(list string) cpuset.CPUSet {
		set, _ := cpuset.Parse(strings.TrimSpace(list))
		return set
	}
	shared, reserved, present := parse(state.DefaultCPUSet), parse(s.ReservedSystemCPUs), parse(online)
	known := shared
	for _, pod := range state.Entries {
		for _, list := range pod {
			known = known.Union(parse(fmt.Sprint(list)))
		}
	}
	strict := s.CPUManagerPolicyOptions["strict-cpu-reservation"] == "true"
	switch {
	case shared.IsEmpty() || present.IsEmpty() || len(state.PodEntries) > 0:
	case strict && reserved.IsEmpty(): // the kubelet chooses the reserved CPUs
	case strict && !known.Equals(present.Difference(reserved)), !strict && !known.Equals(present):
		return fmt.Sprintf("is for the CPUs %s, and the machine has %s", known, present)
	case !strict && !reserved.IsSubsetOf(shared):
		return fmt.Sprintf("has given away some of reservedSystemCPUs (%s)", reserved)
	}
	return ""
}

func (c kubeletCheck) judgeReservations(s kubeletSettings, files host.Files) (findings check.Findings) {
	capacity := corev1.ResourceList{}
	if storage, known := c.Node.Status.Capacity[corev1.ResourceEphemeralStorage]; known {
		capacity[corev1.ResourceEphemeralStorage] = storage
	}
	// The Node has the memory and the CPUs that the kubelet found when it started.
	var kibibytes int64
	if _, err := fmt.Sscanf(string(files[memoryInfo].Data), "MemTotal: %d", &kibibytes); err == nil {
		capacity[corev1.ResourceMemory] = *resource.NewQuantity(kibibytes<<10, resource.BinarySI)
	}
	if cpus, err := cpuset.Parse(strings.TrimSpace(string(files[onlineCPUs].Data))); err == nil && !cpus.IsEmpty() &&
		s.ReservedSystemCPUs == "" {
		capacity[corev1.ResourceCPU] = *resource.NewQuantity(int64(cpus.Size()), resource.DecimalSI)
	}
	for name, has := range capacity {
		if reserved := s.withheld(name, c.Node); reserved.Cmp(has) > 0 {
			findings = append(findings, c.wouldNotStart(
				fmt.Sprintf("it reserves %s of %s, and the machine's capacity is %s", &reserved, name, &has),
				"lower kubeReserved, systemReserved or evictionHard in the kubelet's configuration")...)
		}
	}
	return findings
}
