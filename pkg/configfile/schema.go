package configfile

import (
	"maps"
	"slices"
	"strings"

	"github.com/cpjoin/cpjoin/pkg/yamledit"
)

// schema is the outline of a v1beta4 type: enough to tell which fields exist, and where.
type schema struct {
	// fields is set for an object, and item for a list. With neither, the value is a scalar.
	fields fieldSet
	item   *schema
	// open marks a map whose keys are not checked.
	open bool
}

type fieldSet map[string]*schema

var (
	// scalar is a string, and bare a number or a boolean.
	scalar  = &schema{}
	bare    = &schema{}
	scalars = listOf(scalar)
	openMap = &schema{open: true}
)

var bareFields = strings.Fields(
	`allowExperimentalUpgrades allowRCUpgrades bindPort certificateRenewal cleanupTmpDir contextLines
	disabled dryRun etcdUpgrade force forceUpgrade imagePullSerial printConfig readOnly unsafeSkipCAVerification`)

// object has the scalar fields named in a space-separated list, and the fields of each set.
func object(scalarFields string, sets ...fieldSet) *schema {
	fields := fieldSet{}
	for name := range strings.FieldsSeq(scalarFields) {
		fields[name] = scalar
		if slices.Contains(bareFields, name) {
			fields[name] = bare
		}
	}
	for _, set := range sets {
		maps.Copy(fields, set)
	}
	return &schema{fields: fields}
}

func listOf(item *schema) *schema { return &schema{item: item} }

// schemas holds each kind of kubeadm.k8s.io/v1beta4, as of Kubernetes 1.37.
var schemas = newSchemas()

func newSchemas() map[string]*schema {
	arguments := listOf(object("name value"))
	process := fieldSet{
		"extraArgs": arguments, "extraEnvs": listOf(object("name value", fieldSet{"valueFrom": openMap})),
	}
	volumes := fieldSet{"extraVolumes": listOf(object("name hostPath mountPath readOnly pathType"))}
	endpoint := fieldSet{"localAPIEndpoint": object("advertiseAddress bindPort")}
	phases := fieldSet{"skipPhases": scalars, "patches": object("directory")}
	preflight := fieldSet{"ignorePreflightErrors": scalars}
	timeouts := fieldSet{"timeouts": object("controlPlaneComponentHealthCheck kubeletHealthCheck kubernetesAPICall " +
		"etcdAPICall tlsBootstrap discovery upgradeManifests")}
	node := fieldSet{"nodeRegistration": object("name criSocket imagePullPolicy imagePullSerial", preflight, fieldSet{
		"taints":           listOf(object("key value effect timeAdded")),
		"kubeletExtraArgs": arguments,
	})}
	const (
		upgradeNode = "certificateRenewal dryRun etcdUpgrade imagePullPolicy imagePullSerial "
		upgradePlan = "kubernetesVersion allowExperimentalUpgrades allowRCUpgrades dryRun etcdUpgrade printConfig "
	)

	return map[string]*schema{
		initKind: object("apiVersion kind certificateKey dryRun", node, endpoint, phases, timeouts, fieldSet{
			"bootstrapTokens": listOf(object("token description ttl expires", fieldSet{
				"usages": scalars, "groups": scalars,
			})),
		}),
		joinKind: object("apiVersion kind caCertPath dryRun", node, phases, timeouts, fieldSet{
			"controlPlane": object("certificateKey", endpoint),
			"discovery": object("tlsBootstrapToken", fieldSet{
				"bootstrapToken": object("token apiServerEndpoint unsafeSkipCAVerification",
					fieldSet{"caCertHashes": scalars}),
				"file": object("kubeConfigPath"),
			}),
		}),
		clusterKind: object(
			"apiVersion kind kubernetesVersion controlPlaneEndpoint certificatesDir imageRepository clusterName "+
				"encryptionAlgorithm certificateValidityPeriod caCertificateValidityPeriod", fieldSet{
				"etcd": object("", fieldSet{
					"local": object("imageRepository imageTag dataDir", process, fieldSet{
						"serverCertSANs": scalars, "peerCertSANs": scalars,
					}),
					"external": object("caFile certFile keyFile", fieldSet{
						"endpoints": scalars, "httpEndpoints": scalars,
					}),
				}),
				"networking":        object("serviceSubnet podSubnet dnsDomain"),
				"apiServer":         object("", process, volumes, fieldSet{"certSANs": scalars}),
				"controllerManager": object("", process, volumes),
				"scheduler":         object("", process, volumes),
				"dns":               object("imageRepository imageTag disabled"),
				"proxy":             object("disabled"),
				"featureGates":      openMap,
			}),
		"ResetConfiguration": object("apiVersion kind cleanupTmpDir certificatesDir criSocket dryRun force", preflight,
			timeouts,
			fieldSet{"skipPhases": scalars, "unmountFlags": scalars}),
		"UpgradeConfiguration": object("apiVersion kind", timeouts, fieldSet{
			"apply": object(upgradeNode+upgradePlan+"forceUpgrade", preflight, phases),
			"diff":  object("kubernetesVersion contextLines"),
			"node":  object(upgradeNode, preflight, phases),
			"plan":  object(upgradePlan, preflight),
		}),
	}
}

func (s *schema) describe() string {
	switch {
	case s.item != nil:
		return "a list"
	case s.fields != nil || s.open:
		return "a map"
	}
	return "a single value"
}

func (s *schema) accepts(v *value) bool {
	switch {
	case v.IsUnset():
		return true
	case s.item != nil:
		return v.Is(yamledit.List)
	case s.fields != nil || s.open:
		return v.Is(yamledit.Map)
	}
	return v.IsScalar()
}
