package operation

import (
	"context"
	"errors"
	"net/netip"
	"time"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/guard"
	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/retry"
)

// By then, a node that an interrupted run has cut off has put itself back.
const comebackPatience = guard.Timeout + time.Minute

// Enter starts a helper pod on a node, and sets the node's Host and Machine.
// If that cannot be done, Host stays nil and the findings say why.
func (s *Session) Enter(
	ctx context.Context, state *cluster.State, node *cluster.Node, routesTo ...netip.Addr,
) (check.Findings, error) {
	if findings := check.CannotEnter(node.Name, node); len(findings) > 0 {
		return findings, nil
	}
	var on *host.Host
	enter := func(ctx context.Context) (err error) {
		on, err = s.Hosts.Open(ctx, node.Object, state.PauseImage(ctx, s.Client, node.Object))
		if err == nil {
			node.Machine, err = cluster.InspectMachineResolving(ctx, on, state.EndpointName(), routesTo...)
		}
		return err
	}
	err := enter(ctx)
	if kubeletIsAway(err) && s.lock != nil && s.Journal.mentions(node.Name) {
		deadline := time.Now().Add(retry.Stretch(ctx, comebackPatience))
		what := node.Name + ": wait for its kubelet, which an interrupted run may be restarting"
		err = s.Show(ctx, what, func(ctx context.Context) error {
			return retry.Until(ctx, func(ctx context.Context) error {
				err := enter(ctx)
				if !kubeletIsAway(err) || time.Now().After(deadline) {
					return retry.Permanent(err)
				}
				return err
			})
		})
	}
	if failure, failed := errors.AsType[*host.StartError](err); failed && ctx.Err() == nil {
		return check.HelperFailure(failure, s.Hosts.Namespace()), nil
	}
	if findings := check.MissingTools(node.Machine); err != nil || len(findings) > 0 {
		return findings, err
	}
	node.Host = on
	return nil, nil
}

func kubeletIsAway(err error) bool {
	failure, failed := errors.AsType[*host.StartError](err)
	return failed && (failure.Reason == host.NotRunning || failure.Reason == host.ExecFails)
}
