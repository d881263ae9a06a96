package sim

import (
	"slices"
	"strings"
	"testing"

	"github.com/cpjoin/cpjoin/pkg/upgrade"
)

const preparedDir = homeDir + "/prepared"

// uploads runs a command, and counts the programs that it sends.
func (f *fleet) uploads(verb upgradeVerb, readOnly bool) (count int) {
	f.Helper()
	options := upgradeOptions(f.dir, 1, 1)
	options.ReadOnly = readOnly
	var before int
	f.Do(func() { before = len(f.calls) })
	if err := f.run(upgradeCommand(verb, options), "", nil); err != nil {
		f.Error(err)
	}
	f.Do(func() { count = f.countCalls(before, " upload") })
	return count
}

func TestWhatIsPreparedIsNotSentAgain(t *testing.T) {
	withFleet(t, 3, nil, func(f *fleet) {
		before, starts := f.files(), f.Node("w3").KubeletStarts()
		if sent := f.uploads(upgrade.Prepare, false); sent != 4*len(programs) {
			t.Errorf("prepare sent %d programs to 4 nodes", sent)
		}
		prepared := f.files()
		others := slices.DeleteFunc(slices.Clone(prepared), func(file string) bool {
			return strings.Contains(file, ":"+preparedDir) || strings.Contains(file, ":"+homeDir+" ")
		})
		if !slices.Equal(others, before) || f.Node("w3").KubeletStarts() != starts {
			t.Error("prepare has changed more than its own directory")
		}
		if sent := f.uploads(upgrade.Prepare, false) + f.uploads(upgrade.Propose, true); sent > 0 {
			t.Errorf("a second prepare and a plan sent %d programs", sent)
		}
		if !slices.Equal(prepared, f.files()) {
			t.Error("a second prepare or a plan has changed the nodes' files")
		}
		f.Node("w2").Write(preparedDir+"/"+nextVersion+"/bin/kubelet", []byte("another kubelet "+nextVersion))
		if sent := f.uploads(upgrade.Propose, false); sent != 1 {
			t.Errorf("apply sent %d programs, and only one was damaged", sent)
		}
		f.expectDone(nil)
	})
}

func TestAnUpgradeWithVarMountedNoexec(t *testing.T) {
	for name, preparedBefore := range map[string]bool{"prepared there": false, "prepared before the remount": true} {
		t.Run(name, func(t *testing.T) {
			withFleet(t, 1, nil, func(f *fleet) {
				if preparedBefore {
					f.uploads(upgrade.Prepare, false)
				}
				f.Do(func() {
					for _, n := range f.Nodes {
						n.noexecVar = true
					}
				})
				if !preparedBefore {
					f.uploads(upgrade.Prepare, false)
				}
				if sent := f.uploads(upgrade.Propose, true) + f.uploads(upgrade.Propose, false); sent > 0 {
					t.Errorf("a plan and the upgrade sent %d programs", sent)
				}
				f.expectDone(nil)
			})
		})
	}
}

func TestANewerPreparedFormatIsLeftAlone(t *testing.T) {
	withFleet(t, 1, nil, func(f *fleet) {
		f.uploads(upgrade.Prepare, false)
		f.Node(Worker).Write(preparedDir+"/format", []byte("2\n"))
		err := f.run(upgradeCommand(upgrade.Prepare, upgradeOptions(f.dir, 1, 1)), "", nil)
		if err == nil || !strings.Contains(err.Error(), "only a newer cpjoin") {
			t.Errorf("prepare: %v", err)
		}
		if sent := f.uploads(upgrade.Propose, false); sent != len(programs) ||
			f.Node(Worker).Read(preparedDir+"/"+nextVersion+"/bin/kubelet") == nil {
			t.Errorf("apply sent %d programs, or deleted what it cannot read", sent)
		}
	})
}
