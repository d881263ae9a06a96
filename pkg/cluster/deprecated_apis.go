package cluster

import (
	"context"
	_ "embed"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/host"
	"github.com/cpjoin/cpjoin/pkg/kubeadm"
)

//go:embed deprecated_apis.sh
var deprecatedAPIsScript string

var metricLabel = regexp.MustCompile(`(\w+)="([^"]*)"`)

// DeprecatedAPI is a resource that a client has asked for in a deprecated version.
type DeprecatedAPI struct {
	Group, Version, Resource string
	// RemovedIn is a minor such as "1.32", or empty if no removal is planned.
	RemovedIn string
}

func (a DeprecatedAPI) String() string { return path.Join(a.Group, a.Version) + " " + a.Resource }

// ReadDeprecatedAPIs returns what one API server has been asked for since it started. A load balancer would
// pick any server, so this runs kubectl, a path on that control-plane node, with the node's admin.conf.
func ReadDeprecatedAPIs(
	ctx context.Context, on *host.Host, kubectl string, server netip.AddrPort,
) ([]DeprecatedAPI, error) {
	output, err := on.Run(ctx, host.Script{
		Name: "read-deprecated-apis",
		Text: deprecatedAPIsScript,
		Args: []string{kubectl, kubeadm.AdminKubeconfig, "https://" + server.String()},
	})
	if err != nil {
		return nil, err
	}
	return parseDeprecatedAPIs(string(output)), nil
}

func parseDeprecatedAPIs(samples string) []DeprecatedAPI {
	var apis []DeprecatedAPI
	for sample := range strings.Lines(samples) {
		labels := map[string]string{}
		for _, match := range metricLabel.FindAllStringSubmatch(sample, -1) {
			labels[match[1]] = match[2]
		}
		api := DeprecatedAPI{
			Group: labels["group"], Version: labels["version"], Resource: labels["resource"],
			RemovedIn: labels["removed_release"],
		}
		// Each subresource has a sample of its own.
		if api.Resource != "" && !slices.Contains(apis, api) {
			apis = append(apis, api)
		}
	}
	return apis
}
