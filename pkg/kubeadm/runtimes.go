package kubeadm

// Container runtimes, as a Node's containerRuntimeVersion names them.
const (
	containerd = "containerd"
	CRIO       = "cri-o"
)

// RuntimeNeed is something that kubelets ask of a container runtime.
type RuntimeNeed struct {
	Feature string
	// Since is the runtime's first version with the feature.
	Since string
	// DeprecatedFrom and RefusedFrom are Kubernetes minors.
	DeprecatedFrom, RefusedFrom uint
}

// RuntimeNeeds lists what kubelets ask of a runtime, oldest first. It is empty for one that cpjoin does not know.
func RuntimeNeeds(runtime string) []RuntimeNeed {
	runtimeConfig := func(since string) RuntimeNeed {
		return RuntimeNeed{
			Feature: "the CRI call RuntimeConfig", Since: since,
			DeprecatedFrom: uint(runtimeConfigExpected), RefusedFrom: uint(runtimeConfigRequired),
		}
	}
	switch runtime {
	case containerd:
		return []RuntimeNeed{
			{Feature: "CRI v1", Since: "1.6", DeprecatedFrom: uint(criV1Required), RefusedFrom: uint(criV1Required)},
			runtimeConfig("2.0"),
		}
	case CRIO:
		return []RuntimeNeed{runtimeConfig("1.28")}
	}
	return nil
}

// KubeletRefusesCgroupV1 reports whether that minor's kubelet exits on cgroup v1, given its failCgroupV1.
func KubeletRefusesCgroupV1(minor uint, setting *bool) bool {
	if setting == nil {
		return failCgroupV1ByDefault.In(minor)
	}
	return *setting && failCgroupV1.In(minor)
}
