package review

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cpjoin/cpjoin/pkg/admission"
	"github.com/cpjoin/cpjoin/webhook/internal/report"
)

var (
	podKind  = metav1.GroupVersionKind{Version: "v1", Kind: "Pod"}
	nodeKind = metav1.GroupVersionKind{Version: "v1", Kind: "Node"}
)

// rules sends each kind to its rule. Whatever has no rule is admitted.
type rules struct {
	policy  admission.Policy
	cluster func() admission.Cluster
}

func (r rules) mutate(request *request) finding {
	if request.Kind != nodeKind || !request.writes() {
		return judgePod(request, r.policy.MutatePod)
	}
	node, old := request.Object.node(), request.OldObject.node()
	if request.OldObject != nil {
		// The API server discards the status that an update brings, but only after mutation.
		node.KubeletVersion = old.KubeletVersion
	}
	return finding{
		Decision: r.policy.MutateNode(r.cluster(), old, node), object: report.Node(request.Object.Metadata.Name),
	}
}

func (r rules) validate(request *request) finding {
	return judgePod(request, r.policy.ValidatePod)
}

func judgePod(request *request, rule func(admission.PodRequest) admission.Decision) finding {
	if request.Kind != podKind || !request.writes() {
		return finding{}
	}
	pod, old := request.Object.pod(request.Namespace), request.OldObject.pod(request.Namespace)
	return finding{
		Decision: rule(admission.PodRequest{User: request.UserInfo, Pod: pod, Old: old}), object: report.Pod(pod),
	}
}
