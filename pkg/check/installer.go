package check

import (
	"fmt"
	"slices"

	"github.com/cpjoin/cpjoin/pkg/cluster"
)

// installerWays has, for each installer, where it describes the cluster, and how it changes the control plane.
var installerWays = map[string]struct{ record, commands string }{
	cluster.Kubespray: {"inventory", "cluster.yml or remove-node.yml"},
	cluster.KubeOne:   {"KubeOneCluster manifest", "`kubeone apply`"},
	cluster.KubeKey:   {"configuration file", "`kk add nodes` or `kk delete node`"},
	cluster.Sealos:    {"Clusterfile", "`sealos add --masters` or `sealos delete --masters`"},
}

// LayoutManagedElsewhere is ManagedElsewhere for a change of the control plane's nodes or of its endpoint. An installer
// has written those into each node's balancer or /etc/hosts, or puts them back at its next run, so here it blocks.
func LayoutManagedElsewhere(state *cluster.State) Findings {
	name, mark := state.Installer()
	if name == "" {
		return ManagedElsewhere(state)
	}
	way := installerWays[name]
	return append(clusterAPI(state), Installer.Block("",
		fmt.Sprintf("%s manages this cluster (%s): what it set up on the nodes would not follow this change, "+
			"and its next run may undo it", name, mark),
		fmt.Sprintf("make the change with %s, through its %s (%s); if it is no longer used, "+
			"or you will bring it up to date, pass --ignore-checks=%s",
			name, way.record, way.commands, Installer))...)
}

func installerNotice(state *cluster.State) Findings {
	name, mark := state.Installer()
	if name == "" {
		return nil
	}
	return Installer.Warn("",
		fmt.Sprintf("%s manages this cluster (%s), and does not learn of what cpjoin changes", name, mark),
		fmt.Sprintf("put a new version or setting in its %s before you run it again", installerWays[name].record))
}

const (
	installerEndpoint = "set the endpoint through the installer, which also gives each node its own way to " +
		"the API servers"
	installerSetting = "change that through the installer, which would put its own value back"
)

// installerCures replace those that would break what an installer has set up, or that it would undo.
var installerCures = map[Name]string{
	Ports: "add the node through the installer; what listens there may be its etcd, " +
		"or the balancer by which the kubelet " +
		"reaches the API, and must keep running",
	EndpointMissing:      installerEndpoint,
	EndpointIsNode:       installerEndpoint,
	EndpointMismatch:     installerEndpoint,
	EndpointOtherAddress: "nothing, if that is the installer's balancer on each node",
	NodeIsEndpoint:       "remove the node through the installer, which sets up each node's way to the API servers",
	SharedNodeAddress:    installerSetting,
	CertificateNames:     installerSetting,
	PeersDiffer:          "add the node through the installer, which gives each node files and settings of its own",
	LeftoverFiles:        "reset the node and add it again through the installer",
}

// withInstallerCures applies those cures to a list that says that an installer manages the cluster.
func withInstallerCures(findings Findings) {
	if !slices.ContainsFunc(findings, func(f Finding) bool { return f.Check == Installer }) {
		return
	}
	for i, finding := range findings {
		if cure, differs := installerCures[finding.Check]; differs {
			findings[i].Cure = cure
		}
		if finding.Check == HandEdits && finding.Severity != Warning {
			findings[i].Cure = "pass --keep-edits, or the same settings as --patches; do not drop them, " +
				"since the installer may have made them"
		}
	}
}
