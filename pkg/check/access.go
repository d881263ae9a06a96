package check

import (
	"fmt"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/host"
)

// MissingPermissions reports the permissions that the user lacks.
func MissingPermissions(missing []cluster.Permission) Findings {
	var findings Findings
	for _, permission := range missing {
		what := permission.Resource
		if permission.Group != "" {
			what += "." + permission.Group
		}
		if permission.Name != "" {
			what += " named " + permission.Name
		}
		if permission.Namespace != "" {
			what += " in namespace " + permission.Namespace
		}
		findings = append(findings, Permissions.Block("",
			fmt.Sprintf("you may not %s %s", strings.Join(permission.Verbs, ", "), what),
			"use an administrator's kubeconfig, or have these verbs granted to you, "+
				"as cpjoin's deploy/rbac.yaml does")...)
	}
	return findings
}

// HelperFailure reports a helper pod that does not work.
func HelperFailure(failure *host.StartError, namespace string) Findings {
	node, detail := failure.Node, failure.Detail
	switch failure.Reason {
	case host.Refused:
		return HelperRefused.Block(node, "the cluster refused the privileged helper pod: "+detail, fmt.Sprintf(
			"allow it in namespace %[1]s (for Pod Security: "+
				"kubectl label --overwrite namespace %[1]s pod-security.kubernetes.io/enforce=privileged), "+
				"or pass --namespace with one that allows privileged pods", namespace))
	case host.ImageUnavailable:
		return HelperImage.Block(node, "the helper pod's image cannot be pulled: "+detail,
			"pass --image with a pause image that the node has or can pull, or with any image that holds nsenter")
	case host.Full:
		return NodeFull.Block(node, "there is no room for a helper pod: "+detail, host.FullCure)
	case host.UnderPressure:
		return NodeFull.Block(node,
			"the node admits only critical pods, and a critical helper pod could push a workload out: "+detail,
			"relieve the pressure, move some pods off the node, or pass --namespace with one where pods get no "+
				"default requests")
	case host.NotRunning:
		return HelperStart.Block(node, "the helper pod does not run: "+detail,
			"see with `kubectl cpjoin status` whether the machine is down, or look at the kubelet's log; "+
				"if the node keeps nsenter or its loader outside /usr and /lib*, "+
				"pass --image with an image that holds nsenter")
	}
	if strings.Contains(detail, "tls:") || strings.Contains(detail, "x509:") {
		return HelperExec.Block(node,
			"exec fails because the kubelet has no serving certificate that the API server accepts: "+detail,
			fmt.Sprintf("find the pending request of system:node:%s with `kubectl get csr`, "+
				"and approve it with `kubectl certificate approve`", node))
	}
	return HelperExec.Block(node, "exec into the helper pod fails: "+detail,
		"make `kubectl exec` work for pods on this node: the API servers must reach its kubelet on port 10250")
}

// TooFewPodSlots reports a node that has fewer free slots than a command needs at once. purpose says what they are for.
func TooFewPodSlots(node string, free, needed int, purpose string) Findings {
	if free >= needed {
		return nil
	}
	return NodeFull.Block(node,
		fmt.Sprintf("the node is too full: its kubelet's maxPods leaves room for %d more, and it takes %d pods for %s",
			max(free, 0), needed, purpose),
		host.FullCure)
}

// MissingTools reports what keeps cpjoin's scripts from working on a machine.
func MissingTools(machine cluster.Machine) Findings {
	if domain := machine.ConfinedTo; domain != "" {
		return NodeTools.Block(machine.Name,
			"SELinux confines the privileged helper pod to "+domain+", which may not manage the node's services",
			"have the node's policy leave that domain unconfined, for example with `semanage permissive -a "+domain+"`")
	}
	var findings Findings
	if len(machine.MissingTools) > 0 {
		findings = NodeTools.Block(machine.Name,
			"these binaries are missing: "+strings.Join(machine.MissingTools, ", "),
			"install them; they come with bash, coreutils, util-linux, iproute2 and systemd")
	}
	if len(machine.ReadOnlyDirs) > 0 {
		findings = append(findings, NodeTools.Block(machine.Name,
			"these directories are missing or read-only: "+strings.Join(machine.ReadOnlyDirs, ", "),
			"make them writable")...)
	}
	return findings
}
