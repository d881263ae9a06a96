//go:build e2e && linux

package lifecycle

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"github.com/cpjoin/cpjoin/pkg/kubeadm"
	"github.com/cpjoin/cpjoin/pkg/status"
	"github.com/cpjoin/cpjoin/test/harness"
)

type statusResult struct {
	status.Report
	exitCode int
}

// finds wants exactly these findings, each "SEVERITY CHECK:NODE", in the report's order.
func (s statusResult) finds(exitCode int, want ...string) error {
	var found []string
	for _, finding := range s.Findings {
		found = append(found, fmt.Sprintf("%s %s:%s", finding.Severity, finding.Check, finding.Node))
	}
	if s.exitCode != exitCode || !slices.Equal(found, want) {
		return fmt.Errorf("exit status %d and %q, want %d and %q", s.exitCode, found, exitCode, want)
	}
	return nil
}

// awaitStatus repeats the command, since pods' status lags, and since on a busy machine a node may answer too late.
func (r rig) awaitStatus(t *testing.T, accept func(statusResult) error, args ...string) (result statusResult) {
	t.Helper()
	reported := ""
	harness.Eventually(t, func() error {
		cmd := r.PluginCommand(t, append([]string{"status", "-o", "json"}, args...)...)
		output, _ := cmd.Output()
		result = statusResult{exitCode: cmd.ProcessState.ExitCode()}
		err := json.Unmarshal(output, &result.Report)
		if err == nil && len(result.Nodes) != 3 {
			err = errors.New("want three nodes")
		}
		if err == nil {
			err = accept(result)
		}
		if err == nil {
			return nil
		}
		if reported != err.Error() {
			reported = err.Error()
			t.Logf("not yet: %v; findings %v; unseen %v", err, result.Findings, result.Unseen)
		}
		return fmt.Errorf("%w in:\n%s", err, output)
	})
	return result
}

// wellAndSeen accepts a status with no finding, in which every node has answered.
func wellAndSeen(s statusResult) error {
	for _, unseen := range s.Unseen {
		if len(unseen.Nodes) > 0 {
			return fmt.Errorf("not seen: %v", unseen)
		}
	}
	return s.finds(0)
}

func (r rig) apiEndpointOf(node int) string {
	return netip.AddrPortFrom(r.Node(node).Address, kubeadm.DefaultAPIPort).String()
}
