package check

import (
	"fmt"

	"github.com/cpjoin/cpjoin/pkg/cluster"
)

// RemovedAPIs reports the APIs that clients have called on a node's API server and that the target does not serve.
func RemovedAPIs(node string, called []cluster.DeprecatedAPI, target string) Findings {
	var findings Findings
	for _, api := range called {
		if !isVersion(api.RemovedIn) || newer(api.RemovedIn, target) {
			continue
		}
		findings = append(findings, RemovedAPIsCalled.Block(node,
			fmt.Sprintf("%s is removed in %s, and a client has called it since this API server started",
				api, api.RemovedIn),
			fmt.Sprintf("find the client in the audit log, by the annotation k8s.io/deprecated, and update it; "+
				"the API server remembers the call until it restarts, so then pass --ignore-checks=%s",
				RemovedAPIsCalled))...)
	}
	return findings
}
