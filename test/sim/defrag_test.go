package sim

import "github.com/cpjoin/cpjoin/pkg/defrag"

func init() { verbs["defrag"] = defragmentation }

// The database is small. A large one's window is that of a change of the configuration, with a command in between.
func defragmentation(topology Topology) Scenario {
	if topology != (Topology{ControlPlanes: 3}) {
		return Scenario{}
	}
	return Scenario{
		Command: command(defrag.Propose, func(snapshot string) defrag.Options {
			return defrag.Options{SnapshotPath: snapshot}
		}),
		Achieved: func(c *Cluster) error { return expect(c.Etcd.Defragmented() == 3, "every member is defragmented") },
	}
}
