package trial

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

// coreDNSTimeout bounds the trial, including the pull of a small image.
const coreDNSTimeout = 2 * time.Minute

// CoreDNS starts one pod of the new CoreDNS on the live Corefile, outside the Service, on a node that runs the old.
// Only CoreDNS knows every option, and the running one ignores a Corefile that it cannot reload.
// tried is false where no such pod can run beside the old one.
func CoreDNS(
	ctx context.Context, hosts *host.Pool, node string, spec corev1.PodSpec,
) (findings check.Findings, tried bool, err error) {
	if spec.HostNetwork || len(spec.InitContainers) > 0 || len(spec.Containers) != 1 {
		return nil, false, nil
	}
	waiting, cancel := retry.Within(ctx, coreDNSTimeout)
	defer cancel()
	outcome, err := hosts.TryPod(waiting, node, spec)
	switch _, refused := errors.AsType[*host.StartError](err); {
	case refused:
		return nil, false, nil
	case err != nil && waiting.Err() != nil && ctx.Err() == nil:
		return check.Corefile.Block(node, fmt.Sprintf("a pod of the new CoreDNS has not started in %s", coreDNSTimeout),
			"`kubectl -n kube-system get events` tells why; a ConfigMap or Secret that it mounts may be gone, "+
				"or the pod network may be down"), true, nil
	case err != nil:
		return nil, false, fmt.Errorf("trying CoreDNS: %w", err)
	case outcome.Unpulled != "":
		return check.PullFailures(node, map[string]string{spec.Containers[0].Image: outcome.Unpulled}), true, nil
	case outcome.Failure != "":
		return check.Corefile.Block("",
			fmt.Sprintf("%s does not start on the Corefile: %s", spec.Containers[0].Image, shorten(outcome.Failure)),
			"correct it "+editCoreDNS+", or the Deployment or its patch if the fault is there; or "+
				skipCoreDNS), true, nil
	}
	return nil, outcome.ID != "", nil
}
