package sim

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/cpjoin/cpjoin/pkg/cluster"
	"github.com/cpjoin/cpjoin/pkg/hook"
	"github.com/cpjoin/cpjoin/pkg/operation"
	"github.com/cpjoin/cpjoin/pkg/reboot"
	"github.com/cpjoin/cpjoin/test/sim/api"
)

func init() { verbs["reboot"] = rebootOfAll }

func rebootWith(script string, options reboot.Options, log func(string)) func(string) Command {
	return command(reboot.Propose, func(snapshot string) reboot.Options {
		options.SnapshotPath, options.Patience = snapshot, 5*time.Minute
		if script != "" {
			options.Script = &hook.Script{Name: "update.sh", Text: script, Timeout: time.Minute, Log: log}
		}
		return options
	})
}

func rebootOfAll(topology Topology) Scenario {
	if topology.ControlPlanes == 5 {
		return Scenario{}
	}
	return Scenario{
		Prepare: func(c *Cluster) { c.Do(c.addWorkloads) },
		Command: rebootWith("update", reboot.Options{}, func(string) {}),
		Achieved: eachNode(func(n *Node) error {
			_, undrained := api.Get[*corev1.Pod](n.cluster.API, "shop", "web")
			return expect(n.boots > 1 && n.exists("/root/script-runs") && !n.object().Spec.Unschedulable && !undrained,
				"%s was drained, ran the script, rebooted and is not cordoned", n.Name)
		}),
	}
}

func (c *Cluster) boots() (counts []int) {
	c.Do(func() {
		for _, n := range c.Nodes {
			counts = append(counts, n.boots)
		}
	})
	return counts
}

func TestAKilledRebootIsFinishedWithNoSecondOne(t *testing.T) {
	onCluster(t, Topology{ControlPlanes: 3}, func(t *testing.T, c *Cluster, run func(func(string) Command) error) {
		c.Do(func() {
			c.strikes = []Strike{{Fault: Kill, At: "exec n3 reboot#1"}}
			api.Edit(c.API, "", Worker, func(node *corev1.Node) { node.Spec.Unschedulable = true })
		})
		all := rebootWith("", reboot.Options{}, nil)
		expectError(t, run(all), errKilled.Error())
		expectError(t, run(all), "")
		if boots := c.boots(); !slices.Equal(boots, []int{2, 2, 2, 2}) {
			t.Errorf("the nodes have booted %v times", boots)
		}
		c.Do(func() {
			if c.Node("n3").object().Spec.Unschedulable || !c.Node(Worker).object().Spec.Unschedulable {
				t.Error("only the node that the admin had cordoned must stay so")
			}
			var outcomes []operation.RunOutcome
			var runs []operation.PastRun
			must(runs, json.Unmarshal([]byte(c.stored(operation.HistoryName, "runs")), &runs))
			for _, past := range runs {
				outcomes = append(outcomes, past.Outcome)
			}
			if fmt.Sprint(outcomes) != "[interrupted succeeded]" || runs[0].Snapshot == "" || len(runs[0].Nodes) != 4 {
				t.Errorf("the history has %+v", runs)
			}
		})
	})
}

func TestANodeThatWouldNotComeBackIsNotRebooted(t *testing.T) {
	onCluster(t, Topology{ControlPlanes: 1}, func(t *testing.T, c *Cluster, run func(func(string) Command) error) {
		var log []string
		asking := func(script string) func(string) Command {
			return rebootWith(script, reboot.Options{IfRequired: true}, func(line string) { log = append(log, line) })
		}
		worker := c.Node(Worker)
		worker.Write("/var/run/reboot-required", nil)
		expectError(t, run(asking("fail")), "status 7")
		expectError(t, run(asking("break")), "containerd runs, but would not start at boot")
		expectError(t, run(asking("")), "blocked by [boot]")
		c.Do(func() {
			if left := c.leftovers(); worker.boots != 1 || worker.object().Spec.Unschedulable || len(left) > 0 {
				t.Errorf("it has rebooted, or is cordoned, or %q is left", left)
			}
		})
		log = nil
		expectError(t, run(asking("mend")), "")
		if boots := c.boots(); !slices.Equal(boots, []int{1, 2}) ||
			!slices.Equal(log, []string{"w1 | began", "w1 | ended"}) {
			t.Errorf("the nodes have booted %v times, and the log is %q", boots, log)
		}
	})
}

func TestARebootThatRanAnotherScriptDoesNotCount(t *testing.T) {
	onCluster(t, Topology{ControlPlanes: 1}, func(t *testing.T, c *Cluster, run func(func(string) Command) error) {
		worker := reboot.Options{Selection: cluster.Selection{Nodes: []string{Worker}}}
		c.Do(func() { c.strikes = []Strike{{Fault: Kill, At: "exec w1 reboot#1"}} })
		expectError(t, run(rebootWith("", worker, nil)), errKilled.Error())
		expectError(t, run(rebootWith("update", worker, func(string) {})), "")
		if boots := c.boots(); !slices.Equal(boots, []int{1, 3}) || c.Node(Worker).Read("/root/script-runs") == nil {
			t.Errorf("the nodes have booted %v times, or the script has not run", boots)
		}
	})
}
