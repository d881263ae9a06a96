//go:build e2e && linux

package recovery

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cpjoin/cpjoin/pkg/check"
	"github.com/cpjoin/cpjoin/pkg/status"
	"github.com/cpjoin/cpjoin/test/harness"
	"github.com/cpjoin/cpjoin/test/lab"
)

var etcdImageVersion = regexp.MustCompile(`image: \S+/etcd:(\d+\.\d+\.\d+)`)

type rig struct{ *harness.Rig }

func up(t *testing.T, options lab.Options) rig {
	r := rig{harness.Up(t, options)}
	r.DiagnoseOnFailure(t)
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

// change runs a changing command, and returns the path of the snapshot that it took.
func (r rig) change(t *testing.T, args ...string) string {
	t.Helper()
	var result struct{ Details struct{ Snapshot string } }
	r.Plugin(t, append(args, "--yes", "-o", "json")...).Exits(0).Decode(&result)
	return result.Details.Snapshot
}

// restoreSnapshot carries a snapshot from the workstation to the chosen machines, and restores it there.
func (r rig) restoreSnapshot(t *testing.T, path, word string, chosen ...int) {
	t.Helper()
	snapshot, err := os.ReadFile(path)
	harness.Must(t, err)
	for _, node := range chosen {
		r.Write(t, node, "/root/snapshot.db", string(snapshot))
	}
	r.restore(t, chosen, r.Nodes(), "SNAPSHOT=/root/snapshot.db", "RESTORE="+word)
}

func (r rig) restore(t *testing.T, chosen, running []int, variables ...string) {
	t.Helper()
	var members []string
	for _, number := range chosen {
		node := r.Node(number)
		version := etcdImageVersion.FindStringSubmatch(r.Shell(t, number, "cat /etc/kubernetes/manifests/etcd.yaml"))[1]
		harness.Must(t, node.InstallEtcdutl(t.Context(), version))
		members = append(members, fmt.Sprintf("%s=https://%s", node.Name, netip.AddrPortFrom(node.Address, 2380)))
	}
	where := places{
		"On every chosen machine": chosen, "On every node, workers too": running, "On the workstation": {workstation},
	}
	r.follow(t, "Restore a snapshot", where, append(variables, "MEMBERS="+strings.Join(members, ","))...)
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
	r.ExpectVoters(t, 1, names...)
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
