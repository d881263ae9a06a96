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

// Reach opens a helper pod on a node and inspects the machine. If that cannot be done, the host is nil
// and the findings say why.
func (s *Session) Reach(ctx context.Context, state *cluster.State, name string, routesTo ...netip.Addr) (*host.Host, cluster.Machine, check.Findings, error) {
	if findings := check.CannotEnter(state, name); len(findings) > 0 {
		return nil, cluster.Machine{}, findings, nil
	}
	node := state.Nodes[name].Node
	var (
		on      *host.Host
		machine cluster.Machine
	)
	enter := func(ctx context.Context) (err error) {
		on, err = s.Hosts.Open(ctx, node, state.PauseImage(node))
		if err == nil {
			machine, err = cluster.InspectMachineResolving(ctx, on, state.EndpointName(), routesTo...)
		}
		return err
	}
	err := enter(ctx)
	if kubeletIsAway(err) && s.lock != nil && s.Journal.mentions(name) {
		deadline := time.Now().Add(comebackPatience)
		err = s.Show(name+": wait for its kubelet, which an interrupted run may be restarting", func() error {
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
		return nil, machine, check.HelperFailure(failure, s.Hosts.Namespace()), nil
	}
	if findings := check.MissingTools(machine); err != nil || len(findings) > 0 {
		return nil, machine, findings, err
	}
	return on, machine, nil, nil
}

func kubeletIsAway(err error) bool {
	failure, failed := errors.AsType[*host.StartError](err)
	return failed && (failure.Reason == host.NotRunning || failure.Reason == host.ExecFails)
}
