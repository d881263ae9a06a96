package upgrade

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/cpjoin/cpjoin/pkg/check"
)

// storedDefaults are the values that kubeadm fills in before it stores a configuration,
// so leaving them out changes nothing.
var storedDefaults = map[string]string{
	"apiServer.timeoutForControlPlane": "4m0s",
	"caCertificateValidityPeriod":      "87600h0m0s",
	"certificateValidityPeriod":        "8760h0m0s",
	"certificatesDir":                  "/etc/kubernetes/pki",
	"clusterName":                      "kubernetes",
	"encryptionAlgorithm":              "RSA-2048",
	"etcd.local.dataDir":               "/var/lib/etcd",
	"imageRepository":                  "registry.k8s.io",
	"networking.dnsDomain":             "cluster.local",
	"networking.serviceSubnet":         "10.96.0.0/12",
}

// checkOmitted refuses a document that would reset a stored field by its silence.
// Both texts are in the target's format. The prefix names a kind other than ClusterConfiguration.
// A list that the file gives is taken as meant, and the entries that it drops are named.
func checkOmitted(source, prefix, storedText, nextText string) check.Findings {
	var stored, next map[string]any
	if yaml.Unmarshal([]byte(storedText), &stored) != nil || yaml.Unmarshal([]byte(nextText), &next) != nil {
		return check.ConfigOmits.Block("", source+" cannot be compared with the stored configuration",
			"correct the YAML")
	}
	var findings check.Findings
	omitted, dropped := omissions(prefix, stored, next)
	if len(omitted) > 0 {
		findings = check.ConfigOmits.Block("",
			source+" leaves out "+strings.Join(omitted, ", ")+
				", which the stored configuration sets, and would reset that",
			"start from `kubectl cpjoin config view`; "+
				`to reset a field, give it an empty value such as "" or [], or waive this check`)
	}
	if len(dropped) > 0 {
		findings = append(findings, check.ConfigOmits.Warn("", source+" takes out "+strings.Join(dropped, ", "),
			"nothing, if you mean that: a list replaces the stored one")...)
	}
	return findings
}

func omissions(prefix string, stored, next map[string]any) (omitted, dropped []string) {
	for _, key := range slices.Sorted(maps.Keys(stored)) {
		field := prefix + key
		section, isSection := stored[key].(map[string]any)
		switch {
		case isSection && key != "extraArgs":
			given, _ := next[key].(map[string]any)
			if key == "featureGates" && given != nil && len(given) == 0 {
				continue // an empty value, which is the only way to say "no gates"
			}
			innerOmitted, innerDropped := omissions(field+".", section, given)
			omitted, dropped = append(omitted, innerOmitted...), append(dropped, innerDropped...)
		case next[key] != nil:
			for _, name := range entryNames(stored[key]) {
				if !slices.Contains(entryNames(next[key]), name) {
					dropped = append(dropped, name+" from "+field)
				}
			}
		case !isDefault(field, stored[key]):
			omitted = append(omitted, field)
		}
	}
	return omitted, dropped
}

func isDefault(field string, value any) bool {
	text := fmt.Sprint(value) // 0 is a duration too
	if duration, err := time.ParseDuration(text); err == nil {
		text = duration.String()
	}
	return value == nil || slices.Contains([]string{"", "0s", "[]", "map[]", storedDefaults[field]}, text) ||
		value == false && !strings.Contains(field, "featureGates.") && !strings.HasPrefix(field, kubeletKind)
}

// entryNames names the entries of a list, or of v1beta3's map of extraArgs.
func entryNames(value any) (names []string) {
	if byName, isMap := value.(map[string]any); isMap {
		return slices.Sorted(maps.Keys(byName))
	}
	list, _ := value.([]any)
	for _, entry := range list {
		names = append(names, entryName(entry))
	}
	return names
}

func entryName(entry any) string {
	if fields, isMap := entry.(map[string]any); isMap {
		entry = fields["name"]
	}
	return fmt.Sprint(entry)
}
