//go:build linux

package controlplane

import (
	"strings"
	"testing"
)

func TestOnlyTheLeaseOfTheEndedControllerManagerIsFreed(t *testing.T) {
	const script = `input="kubectl kubectl
api-peer https://192.0.2.2:6443"
uname() { echo host_1; }
kubectl() { case $* in *" get "*) cat lease ;; *) echo "$*" ;; esac; }
free_lease "$1"`
	for name, test := range map[string]struct {
		lease, pid string
		freed      bool
	}{
		"its own":                {"host_1_4e7d 17", "999", true},
		"another node's":         {"host_4e7d 17", "999", false},
		"of one that still runs": {"host_1_4e7d 17", "1002", false},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			m.write("lease", test.lease)
			output, succeeded := m.shell(underRoot.Replace(processesScript+leaseScript)+script, test.pid)
			freed := strings.Contains(output, `{"metadata": {"resourceVersion": "17"}, "spec": {"holderIdentity": ""}}`)
			if !succeeded || freed != test.freed {
				t.Errorf("it printed %q", output)
			}
		})
	}
}
