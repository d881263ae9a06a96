package operation

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestTheHistoryKeepsTheLastRunsThatFit(t *testing.T) {
	long := strings.Repeat("<", 5000) // JSON spells it in six bytes
	for name, test := range map[string]struct {
		run  PastRun
		full bool
	}{
		"usual runs": {PastRun{Command: "kubectl cpjoin reboot --all", Nodes: make([]string, 5000)}, true},
		"huge runs":  {PastRun{Command: long, Nodes: slices.Repeat([]string{long[:253]}, 60)}, false},
	} {
		var data map[string]string
		for i := range 103 {
			var err error
			test.run.Holder, test.run.Outcome = fmt.Sprint(i), RunRunning
			if data, err = withRun(data, test.run); err != nil {
				t.Fatal(err)
			}
			if !test.full && i == 20 {
				break
			}
		}
		runs, err := parseHistory(data)
		if err != nil || len(data[runsKey]) > 1<<20 || test.full != (len(runs) == 100) {
			t.Fatalf("%s: %d runs in %d bytes: %v", name, len(runs), len(data[runsKey]), err)
		}
		last := runs[len(runs)-1]
		if last.Holder != test.run.Holder || len(last.Nodes)+last.MoreNodes != len(test.run.Nodes) ||
			last.Outcome != RunRunning || runs[len(runs)-2].Outcome != RunInterrupted {
			t.Errorf("%s: the last run is %s, %s, after one that is %s", name, last.Holder, last.Outcome,
				runs[len(runs)-2].Outcome)
		}
	}
}

func TestAHistoryThatCannotBeReadIsNotOverwritten(t *testing.T) {
	for want, data := range map[string]map[string]string{
		"newer cpjoin": {"format": "2", "runs": "[]"}, "damaged": {"format": "1", "runs": "[{"},
	} {
		if _, err := withRun(data, PastRun{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAHistoryOfFormat1Opens(t *testing.T) {
	runs, err := parseHistory(map[string]string{"format": "1", "runs": `[{"started":"2027-01-01T10:00:00Z",
		"ended":"2027-01-01T10:02:00Z","user":"alice","holder":"a@b (process 1)","command":"kubectl cpjoin node n2",
		"nodes":["n2"],"moreNodes":1,"outcome":"succeeded","snapshot":"/s.db"}]`})
	const want = "[{2027-01-01 10:00:00 +0000 UTC 2027-01-01 10:02:00 +0000 UTC alice a@b (process 1) " +
		"kubectl cpjoin node n2 [n2] 1 succeeded /s.db}]"
	if got := fmt.Sprint(runs); err != nil || got != want {
		t.Errorf("got %s, %v", got, err)
	}
}
