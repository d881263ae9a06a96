//go:build e2e && linux

package recovery

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/status"
	"github.com/cpjoin/cpjoin/test/harness"
	"github.com/cpjoin/cpjoin/test/lab"
)

type rig struct{ *harness.Rig }

func up(t *testing.T, options lab.Options) rig {
	r := rig{harness.Up(t, options)}
	r.DiagnoseOnFailure(t)
	r.InstallPlugin(t, r.Nodes()...)
	t.Cleanup(func() {
		if t.Failed() {
			for _, node := range r.Nodes() {
				output, _ := r.Node(node).Run(context.Background(), "sh",
					"-c", "tail -n 8 /var/log/pods/kube-system_etcd-*/*/*.log")
				t.Log(output)
			}
		}
	})
	return r
}

// awaitHealth waits until `status --deep` sees just these nodes, each a healthy voter,
// and finds nothing but that their number is even.
func (r rig) awaitHealth(t *testing.T, names ...string) {
	t.Helper()
	for _, args := range [][]string{{"status", "-o", "json"}, {"status", "-o", "json", "--deep"}} {
		reported := ""
		harness.Eventually(t, func() error {
			output, err := r.PluginCommand(t, args...).Output()
			var report status.Report
			err = errors.Join(err, json.Unmarshal(output, &report), healthy(report, names))
			if err != nil &&
				err.Error() != reported {
				reported = err.Error()
				t.Logf("not yet: %.400v", err)
			}
			return err
		})
	}
	first, _ := strconv.Atoi(names[0][1:])
	r.ExpectVoters(t, first, names...)
}

func healthy(report status.Report, names []string) error {
	var seen []string
	for _, node := range report.Nodes {
		seen = append(seen, node.Name)
	}
	if len(names)%2 == 0 {
		report.Findings = slices.DeleteFunc(report.Findings, func(finding check.Finding) bool {
			return finding.Check == check.EtcdEvenMembers
		})
	}
	if !slices.Equal(seen, names) || len(report.Findings) > 0 || report.Operation.State != "none" {
		return fmt.Errorf("nodes %v, operation %v, findings %v", seen, report.Operation.State, report.Findings)
	}
	return nil
}

// tryKubectl is for the times when the API may not answer.
func (r rig) tryKubectl(t *testing.T, args ...string) (string, error) {
	output, err := r.Command(t.Context(), "kubectl", append(args, "--request-timeout=3s")...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%w: %s", err, output)
	}
	return string(output), nil
}

func (r rig) expectNoWrites(t *testing.T) {
	t.Helper()
	if _, err := r.tryKubectl(t, "create", "configmap", "during-the-outage"); err == nil {
		t.Fatal("the cluster still takes writes")
	}
}

// expectConfigMaps wants just these, in order of name, beside the one that Kubernetes puts in every namespace.
func (r rig) expectConfigMaps(t *testing.T, want string) {
	t.Helper()
	got := r.Kubectl(t, "get", "configmaps", "--field-selector=metadata.name!=kube-root-ca.crt",
		"-o", "jsonpath={.items[*].metadata.name}")
	if got != want {
		t.Errorf("the ConfigMaps are %q, want %q", got, want)
	}
}

// rebuild runs the commands that a rescue has printed, as they stand, once the stopped machines are Ready.
func (r rig) rebuild(t *testing.T, rescued *harness.Run, workers ...string) {
	t.Helper()
	commands := regexp.MustCompile(`(?m)^  kubectl cpjoin (.*)$`).FindAllStringSubmatch(rescued.Stdout, -1)
	if len(commands) == 0 {
		t.Fatal("it names no command")
	}
	r.awaitEndpoint(t)
	for _, command := range commands {
		args := strings.Fields(command[1])
		for i := range args {
			if args[i] == "WORKER" {
				args[i], workers = workers[0], workers[1:]
			}
		}
		if slices.Contains(args, "--delete-node") {
			r.Kubectl(t, "wait", "node/"+args[1], "--for=condition=Ready=Unknown", "--timeout=4m")
		}
		r.Plugin(t, append(args, "--yes")...).Exits(0)
	}
}

// awaitEndpoint waits for the load balancer's health check.
func (r rig) awaitEndpoint(t *testing.T) {
	t.Helper()
	harness.Eventually(t, func() error {
		_, err := r.tryKubectl(t, "get", "nodes")
		return err
	})
}
