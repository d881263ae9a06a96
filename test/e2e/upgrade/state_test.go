//go:build e2e && linux

package upgrade

import (
	"maps"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// state maps the name of a thing, such as "n1 etcd", to something that changes when it does.
type state map[string]string

// collect runs a script on every node. Each line that it prints is a value, a space and a name.
func (r rig) collect(t *testing.T, script string) state {
	t.Helper()
	found := state{}
	for _, node := range r.Nodes() {
		for line := range strings.Lines(r.Shell(t, node, script)) {
			value, name, _ := strings.Cut(strings.TrimSpace(line), " ")
			found[r.Node(node).Name+" "+strings.TrimSpace(name)] += value + " "
		}
	}
	return found
}

// processes tells whether the kubelet or a control-plane component has been restarted.
func (r rig) processes(t *testing.T) state {
	t.Helper()
	return r.collect(t, "ps -o pid=,comm= -C kubelet,etcd,kube-apiserver,kube-controller,kube-scheduler")
}

// everything is all that a run which changes nothing must leave as it was.
func (r rig) everything(t *testing.T) state {
	t.Helper()
	all := r.collect(t, `
		find /etc/kubernetes /var/lib/kubelet/*.yaml /var/lib/kubelet/*.env -type f -exec sha256sum {} +
		stat -c '%s/%Y %n' /usr/bin/kubeadm /usr/bin/kubelet /usr/bin/kubectl`)
	maps.Copy(all, r.processes(t))
	all["ConfigMaps"] = r.Kubectl(t, "-n", "kube-system", "get", "configmaps",
		"--field-selector=metadata.name!=cpjoin-history",
		"-o", `jsonpath={range .items[*]}{.metadata.name} {.data}{"\n"}{end}`)
	all["add-ons"] = r.Kubectl(t, "-n", "kube-system", "get", "deployments,daemonsets",
		"-o", "jsonpath={.items[*].metadata.generation}")
	all["cordons"] = r.cordoned(t)
	return all
}

func (s state) expectSame(t *testing.T, after state) {
	t.Helper()
	if difference := cmp.Diff(s, after); difference != "" {
		t.Errorf("changed (-before +after):\n%s", difference)
	}
}

func (r rig) cordoned(t *testing.T) string {
	t.Helper()
	return r.Kubectl(t, "get", "nodes", "--field-selector=spec.unschedulable=true",
		"-o", "jsonpath={.items[*].metadata.name}")
}

// expectTidy checks that the run left nothing of its own, and no cordon but those named.
func (r rig) expectTidy(t *testing.T, cordoned ...string) {
	t.Helper()
	if got, want := r.cordoned(t), strings.Join(cordoned, " "); got != want {
		t.Errorf("the cordoned nodes are %q, want %q", got, want)
	}
	r.ExpectNoLeftovers(t, r.Nodes()...)
}
